"""All pods, indexed for the questions that the scheduler asks."""

from collections.abc import Callable, Collection, Hashable, Iterable, Iterator

from stowage.api import names
from stowage.model.pod import Key, Pod
from stowage.model.requests import Resources
from stowage.model.selectors import NOTHING, Selector
from stowage.model.shape import PodTerm, Port

# Counted like a resource: the pods that keep a node from being empty.
OCCUPANTS = "@occupants"


def footprint(pod: Pod) -> Resources:
    return pod.shape.requests if pod.daemon else {**pod.shape.requests, OCCUPANTS: 1}


class PodIndex:
    """A reservation is a pod that the leader has promised a node. It hides the real one until that shows as bound."""

    def __init__(self, on_use: Callable[[str, str], None]) -> None:
        self.used: dict[str, dict[str, int]] = {}
        self._pods: dict[Key, Pod] = {}
        self._behind_reservation: dict[Key, Pod | None] = {}
        self._buckets: dict[Hashable, dict[Key, Pod]] = {}
        self._terms: dict[PodTerm, None] = {}
        self._port_lists: dict[tuple[Port, ...], None] = {}
        self._label_keys: set[str] = set()  # Only those that a rule has asked about are indexed.
        self._on_use = on_use

    def __iter__(self) -> Iterator[Pod]:
        return iter(self._pods.values())

    def get(self, key: Key) -> Pod | None:
        return self._pods.get(key)

    def observed(self, key: Key) -> Pod | None:
        """As the API server has shown it."""
        return self._behind_reservation[key] if key in self._behind_reservation else self._pods.get(key)

    def on_node(self, node: str) -> Collection[Pod]:
        """Only pods that hold room are found by node, namespace, claim, port or affinity."""
        return self._bucket("node", node)

    def in_namespace(self, namespace: str) -> Collection[Pod]:
        return self._bucket("namespace", namespace)

    def using_claim(self, namespace: str, claim: str) -> Collection[Pod]:
        return self._bucket("claim", namespace, claim)

    def port_lists(self) -> Collection[tuple[Port, ...]]:
        """Return the distinct lists of host ports that pods hold."""
        return self._port_lists.keys()

    def with_ports(self, ports: tuple[Port, ...]) -> Collection[Pod]:
        return self._bucket("ports", ports)

    def with_volumes(self) -> Collection[Pod]:
        return self._bucket("volumes")

    def terminating(self) -> Collection[Pod]:
        return self._bucket("terminating")

    def terms(self) -> Collection[PodTerm]:
        """The distinct terms with which pods repel or attract those that come later."""
        return self._terms.keys()

    def with_term(self, term: PodTerm) -> Collection[Pod]:
        return self._bucket("term", term)

    def candidates(self, selector: Selector, namespaces: Iterable[str] | None) -> list[Pod]:
        """At least the pods that the selector matches in these namespaces, or in any."""
        if NOTHING[0] in selector:
            return []
        ways = [self._labelled(rule.key, rule.values) for rule in selector if rule.operator == "In"]
        if namespaces is not None:
            ways.append([self.in_namespace(namespace) for namespace in dict.fromkeys(namespaces)])
        narrowest = min(ways, key=lambda buckets: sum(map(len, buckets)), default=[self._pods.values()])
        return [pod for bucket in narrowest for pod in bucket]

    def owned_by(self, namespace: str, uid: str) -> Collection[Pod]:
        """Within one namespace, so that an owner reference forged in another means nothing."""
        return self._bucket("owner", namespace, uid)

    def orphans_of(self, namespace: str, kind: str, name: str) -> Collection[Pod]:
        return self._bucket("orphan", namespace, kind, name)

    def has_finalizer(self) -> Collection[Pod]:
        return self._bucket("finalizer")

    def nominees(self) -> Collection[Pod]:
        return self._bucket("nominee")

    def put(self, pod: Pod) -> None:
        if pod.key in self._behind_reservation and not (pod.node or pod.deleting):
            self._behind_reservation[pod.key] = pod
        else:
            self._behind_reservation.pop(pod.key, None)
            self._set(pod.key, pod)

    def remove(self, key: Key) -> None:
        if key in self._behind_reservation and self._behind_reservation[key] is None:
            return
        self._behind_reservation.pop(key, None)
        self._set(key, None)

    def reserve(self, pod: Pod) -> None:
        self._behind_reservation.setdefault(pod.key, self._pods.get(pod.key))
        self._set(pod.key, pod)

    def release(self, key: Key) -> None:
        if key in self._behind_reservation:
            self._set(key, self._behind_reservation.pop(key))

    def _bucket(self, *name: Hashable) -> Collection[Pod]:
        return self._buckets[name].values() if name in self._buckets else ()

    def _labelled(self, key: str, values: Iterable[str]) -> list[Collection[Pod]]:
        if key not in self._label_keys:
            buckets: dict[Hashable, dict[Key, Pod]] = {}
            for pod in self._pods.values():
                if key in pod.labels and pod.holds_room:
                    buckets.setdefault(("label", key, pod.labels[key]), {})[pod.key] = pod
            # The key comes last, so that an evaluation which is interrupted leaves no partial index in use.
            self._buckets.update(buckets)
            self._label_keys.add(key)
        return [self._bucket("label", key, value) for value in dict.fromkeys(values)]

    def _set(self, key: Key, pod: Pod | None) -> None:
        if old := self._pods.pop(key, None):
            for name in _buckets_of(old, self._label_keys):
                del self._buckets[name][key]
                if not self._buckets[name]:
                    del self._buckets[name]
            self._account(old, -1)
        if pod:
            self._pods[key] = pod
            for name in _buckets_of(pod, self._label_keys):
                self._buckets.setdefault(name, {})[key] = pod
            self._account(pod, 1)

    def _account(self, pod: Pod, sign: int) -> None:
        if not pod.holds_room:
            return
        used = self.used.setdefault(pod.node, {})
        for resource, amount in footprint(pod).items():
            used[resource] = used.get(resource, 0) + sign * amount
            self._on_use(pod.node, resource)
        if ("node", pod.node) not in self._buckets:
            del self.used[pod.node]
        if ports := pod.shape.ports:
            if ("ports", ports) in self._buckets:
                self._port_lists[ports] = None
            else:
                self._port_lists.pop(ports, None)
        for term in pod.shape.terms_binding_others(pod.labels):
            if ("term", term) in self._buckets:
                self._terms[term] = None
            else:
                self._terms.pop(term, None)


def _buckets_of(pod: Pod, label_keys: set[str]) -> set[Hashable]:
    buckets: set[Hashable] = set()
    if pod.controller and pod.ours:
        buckets.add(("owner", pod.namespace, pod.controller))
    elif pod.ours:
        buckets.add(("orphan", pod.namespace, pod.labels.get(names.KIND_LABEL), pod.workload_name))
    if pod.is_nominee:
        buckets.add(("nominee",))
    if pod.has_finalizer:
        buckets.add(("finalizer",))
    if pod.holds_room:
        shape = pod.shape
        buckets.update((("node", pod.node), ("namespace", pod.namespace)))
        if shape.ports:
            buckets.add(("ports", shape.ports))
        buckets.update(("claim", pod.namespace, claim.name) for claim in shape.claims)
        if shape.claims or shape.inline_disks:
            buckets.add(("volumes",))
        buckets.update(("term", term) for term in shape.terms_binding_others(pod.labels))
        buckets.update(("label", key, value) for key, value in pod.labels.items() if key in label_keys)
        if pod.deleting:
            buckets.add(("terminating",))
    return buckets
