"""Stores all pods, and indexes them for the scheduler's queries."""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from typing import Any

from stowage.api import names
from stowage.model.pod import Key, Pod
from stowage.model.selectors import NOTHING, Selector
from stowage.model.shape import PodTerm, Port

# This is counted like a resource: the pods on a node, without those that every node has.
NON_DAEMON_PODS = "@non-daemon-pods"


class PodIndex:
    """Queries by node, namespace, claim, port or affinity term find only the pods that hold room on a node.

    A reservation is a pod that the leader has assigned a node. It hides the real pod until that is seen to be bound.
    """

    def __init__(self, on_use: Callable[[str, str], None], on_change: Callable[[Pod], None] = lambda pod: None) -> None:
        self.used: dict[str, dict[str, int]] = {}
        self._pods: dict[Key, Pod] = {}
        self._hidden_by_reservation: dict[Key, Pod | None] = {}
        self._indexes: dict[str, dict[Any, dict[Key, Pod]]] = defaultdict(dict)  # By name, then by the indexed value.
        self._label_keys: set[str] = set()  # A label key is indexed once a selector has used it.
        self._on_use, self._on_change = on_use, on_change

    def __iter__(self) -> Iterator[Pod]:
        return iter(self._pods.values())

    def get(self, key: Key) -> Pod | None:
        return self._pods.get(key)

    def observed(self, key: Key) -> Pod | None:
        """Return the pod as the API server last showed it, ignoring any reservation."""
        return self._hidden_by_reservation[key] if key in self._hidden_by_reservation else self._pods.get(key)

    def on_node(self, node: str) -> Collection[Pod]:
        return self._bucket("node", node)

    def in_namespace(self, namespace: str) -> Collection[Pod]:
        return self._bucket("namespace", namespace)

    def using_claim(self, namespace: str, claim: str) -> Collection[Pod]:
        return self._bucket("claim", (namespace, claim))

    def port_lists(self) -> Collection[tuple[Port, ...]]:
        """Return the distinct lists of host ports that pods hold."""
        return self._indexes["ports"].keys()

    def with_ports(self, ports: tuple[Port, ...]) -> Collection[Pod]:
        return self._bucket("ports", ports)

    def with_volumes(self) -> Collection[Pod]:
        return self._bucket("volumes")

    def terminating(self) -> Collection[Pod]:
        return self._bucket("terminating")

    def terms(self) -> Collection[PodTerm]:
        """Return the distinct affinity terms with which placed pods repel or attract new ones."""
        return self._indexes["term"].keys()

    def with_term(self, term: PodTerm) -> Collection[Pod]:
        return self._bucket("term", term)

    def candidates(self, selector: Selector, namespaces: Iterable[str] | None) -> list[Pod]:
        """Return a superset of the pods that the selector matches in these namespaces. None means all namespaces."""
        if NOTHING[0] in selector:
            return []
        ways = [self._labelled(rule.key, rule.values) for rule in selector if rule.operator == "In"]
        if namespaces is not None:
            ways.append([self.in_namespace(namespace) for namespace in dict.fromkeys(namespaces)])
        narrowest = min(ways, key=lambda buckets: sum(map(len, buckets)), default=[self._pods.values()])
        return [pod for bucket in narrowest for pod in bucket]

    def owned_by(self, namespace: str, uid: str) -> Collection[Pod]:
        """Return an owner's pods in one namespace. An owner reference forged in another namespace has no effect."""
        return self._bucket("owner", (namespace, uid))

    def owners(self) -> Collection[tuple[str, str]]:
        """Return the namespace and UID of each owner that has pods."""
        return self._indexes["owner"].keys()

    def owned_among(self, namespace: str, uid: str, keys: Iterable[Key]) -> list[Pod]:
        owned = self._indexes["owner"].get((namespace, uid), {})
        return [owned[key] for key in keys if key in owned]

    def orphans_of(self, namespace: str, kind: str, name: str) -> Collection[Pod]:
        return self._bucket("orphan", (namespace, kind, name))

    def has_finalizer(self) -> Collection[Pod]:
        return self._bucket("finalizer")

    def nominees(self) -> Collection[Pod]:
        return self._bucket("nominee")

    def put(self, pod: Pod) -> None:
        if pod.key in self._hidden_by_reservation and not (pod.node or pod.deleting):
            self._hidden_by_reservation[pod.key] = pod
        else:
            self._hidden_by_reservation.pop(pod.key, None)
            self._set(pod.key, pod)

    def remove(self, key: Key) -> None:
        if key in self._hidden_by_reservation and self._hidden_by_reservation[key] is None:
            return
        self._hidden_by_reservation.pop(key, None)
        self._set(key, None)

    def reserve(self, pod: Pod) -> None:
        self._hidden_by_reservation.setdefault(pod.key, self._pods.get(pod.key))
        self._set(pod.key, pod)

    def release(self, key: Key) -> None:
        if key in self._hidden_by_reservation:
            self._set(key, self._hidden_by_reservation.pop(key))

    def _bucket(self, index: str, value: Hashable = None) -> Collection[Pod]:
        bucket = self._indexes[index].get(value)
        return bucket.values() if bucket else ()

    def _labelled(self, key: str, values: Iterable[str]) -> list[Collection[Pod]]:
        if key not in self._label_keys:
            buckets: dict[Hashable, dict[Key, Pod]] = {}
            for pod in self._pods.values():
                if key in pod.labels and pod.holds_room:
                    buckets.setdefault((key, pod.labels[key]), {})[pod.key] = pod
            # The key is added last, so that an interrupted evaluation leaves no partial index in use.
            self._indexes["label"].update(buckets)
            self._label_keys.add(key)
        return [self._bucket("label", (key, value)) for value in dict.fromkeys(values)]

    def _set(self, key: Key, pod: Pod | None) -> None:
        if old := self._pods.pop(key, None):
            for index, value in _entries_of(old, self._label_keys):
                buckets = self._indexes[index]
                del buckets[value][key]
                if not buckets[value]:
                    del buckets[value]
            self._add_use(old, -1)
            self._on_change(old)
        if pod:
            self._pods[key] = pod
            for index, value in _entries_of(pod, self._label_keys):
                self._indexes[index].setdefault(value, {})[key] = pod
            self._add_use(pod, 1)
            self._on_change(pod)

    def _add_use(self, pod: Pod, sign: int) -> None:
        if not pod.holds_room:
            return
        used = self.used.setdefault(pod.node, {})
        amounts = pod.shape.requests if pod.daemon else {**pod.shape.requests, NON_DAEMON_PODS: 1}
        for resource, amount in amounts.items():
            used[resource] = used.get(resource, 0) + sign * amount
            self._on_use(pod.node, resource)
        if pod.node not in self._indexes["node"]:
            del self.used[pod.node]


def _entries_of(pod: Pod, label_keys: set[str]) -> Iterable[tuple[str, Hashable]]:
    """Return each index that lists this pod, with the value that it is listed under."""
    entries: list[tuple[str, Hashable]] = []
    if pod.controller and pod.ours:
        entries.append(("owner", (pod.namespace, pod.controller)))
    elif pod.ours:
        entries.append(("orphan", (pod.namespace, pod.labels.get(names.KIND_LABEL), pod.workload_name)))
    if pod.is_nominated:
        entries.append(("nominee", None))
    if pod.has_finalizer:
        entries.append(("finalizer", None))
    if pod.holds_room:
        shape = pod.shape
        entries += ("node", pod.node), ("namespace", pod.namespace)
        if shape.ports:
            entries.append(("ports", shape.ports))
        entries += (("claim", (pod.namespace, claim.name)) for claim in shape.claims)
        if shape.claims or shape.inline_disks:
            entries.append(("volumes", None))
        entries += (("term", term) for term in shape.terms_affecting_others(pod.labels))
        entries += (("label", label) for label in pod.labels.items() if label[0] in label_keys)
        if pod.deleting:
            entries.append(("terminating", None))
    return dict.fromkeys(entries)  # A pod may name a claim or a term twice.
