"""Decides the next writes to a workload's core Services and routes.

Ports are added before routes turn to them, and routes leave a port before it goes. The caller makes one step's writes,
reads the objects again, and asks for the next.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from stowage.api import names
from stowage.api.names import Json
from stowage.model.traffic.routes import Backend, backends_of, is_route, with_backends
from stowage.model.traffic.transitions import Pending, Transition, owners_of, transition_of, workload_labelled
from stowage.model.workloads.workload import Workload
from stowage.scheduler.traffic import node_ports, services
from stowage.scheduler.traffic.servers import Server, Serving
from stowage.scheduler.traffic.services import Ports

Endpoint = tuple[str, str]  # The names of a Service and of one of its ports.
_ENDED: Json = {"annotations": {names.TRANSITION_ANNOTATION: None}}
# The API server lets a Service gain or lose its cluster IP only by way of this type.
_WITHOUT_ADDRESS = {"type": "ExternalName", "externalName": "changing.invalid"} | dict.fromkeys(
    ("clusterIP", "clusterIPs", "ipFamilies", "ipFamilyPolicy", "ports")
)


class Write(NamedTuple):
    document: Json
    patches: Sequence[Json] = ()  # Merge patches, to be sent in order. Without any, the object is deleted.


class Step(NamedTuple):
    writes: Sequence[Write]
    needs: frozenset[Endpoint] = frozenset()  # These ports must have endpoints first.
    after_pause: bool = False  # It takes something away, so proxies and routers must have caught up first.
    may_be_early: bool = False  # It takes a node port, which a Service that is being pruned may still have.


def in_transition(workload: Workload, pending: Pending, documents: Iterable[Json]) -> list[tuple[Json, Transition]]:
    """Return the objects of this deploy that are unfinished. Only those labelled and owned as the workload's count.

    One that another workload owns too is never removed.
    """
    return [
        (document, transition)
        for document in documents
        if document["metadata"].get("namespace") == workload.namespace
        and "deletionTimestamp" not in document["metadata"]
        and workload_labelled(document) == (workload.kind, workload.name)
        and any(owner["uid"] == workload.uid for owner in owners_of(document))
        and (transition := transition_of(document))
        and transition.deploy == pending.deploy
        and not (transition.remove and len(owners_of(document)) > 1)
    ]


def next_step(workload: Workload, pending: Pending, state: Serving, documents: Sequence[Json]) -> Step | None:
    """Return None if nothing is to be done until the pods or the rollout change."""
    open_items = in_transition(workload, pending, documents)
    kept = [(document, each) for document, each in open_items if not each.remove]
    changing = [(document, each) for document, each in kept if document["kind"] == "Service"]
    routes = [(document, each) for document, each in kept if is_route(document)]
    leaving = [document for document, each in open_items if each.remove]
    reach = _Reach(documents, changing, state.servers)
    if not state.succeeded:
        return _follow_pods(open_items, reach) or _take_node_ports(changing, documents)

    # 1. Give every port name that is about to be used its endpoints.
    wanted = [(document, services.with_new_names(document["spec"], each.spec_after)) for document, each in changing]
    if state.has_traffic and (step := _update(wanted)):
        return step
    # 2. Turn the routes to their new ports, and remove the old routes.
    writes = [Write(route, [_turned(route, each.backends_after) | {"metadata": _ENDED}]) for route, each in routes]
    writes += [Write(document) for document in leaving if is_route(document)]
    if writes:
        needs = reach.endpoints(backend for _, each in routes for backend in each.backends_after)
        return Step(writes, needs, state.has_traffic)
    named = (Backend(_name(d), name) for d, each in changing for name in Ports(each.spec_after).by_name)
    needs = reach.endpoints(named)
    # 3. Move the new names to the numbers that stay.
    wanted = [(d, services.with_swapped_names(d["spec"], each.spec_after)) for d, each in changing]
    if state.has_traffic and (step := _update(wanted)):
        return Step(step.writes, needs, after_pause=True)
    # 4. Remove the old ports and Services, and what only the old routes used.
    order = node_ports.handover_order([(document["spec"], each.spec_after) for document, each in changing])
    changing = [changing[at] for at in dict.fromkeys([*order, *range(len(changing))])]
    writes = [Write(document) for document in leaving] + [_finished(*each) for each in changing]
    return Step(writes, needs, state.has_traffic) if writes else None


class _Reach:
    """Says which pods a backend leads to."""

    def __init__(
        self, documents: Iterable[Json], changing: Iterable[tuple[Json, Transition]], servers: Sequence[Server]
    ) -> None:
        self.servers = servers
        self._specs = {_name(each): each["spec"] for each in documents if each["kind"] == "Service"}
        self._ports = {name: Ports(spec) for name, spec in self._specs.items()}
        self._new = {_name(document): Ports(each.spec_after) for document, each in changing}

    def live(self, backend: Backend) -> Backend | None:
        """Return a deployed backend as the Service has it now, or None if its number still means another port."""
        new, port = self._new.get(backend.service), self._port(backend)
        if new is None:
            return backend
        if isinstance(backend.port, int):
            successor = port and new.counterpart(port)
            return backend if successor and successor["port"] == backend.port else None
        if port is None and backend.port in new.by_name:
            port = self._ports[backend.service].counterpart(new.by_name[backend.port])
        return backend._replace(port=port["name"]) if port else None

    def rating(self, backend: Backend) -> tuple[bool, bool, bool, services.Fit]:
        """Rate a backend. Another workload's Service is taken to answer, so it is better than one without pods."""
        fit = self._fit(backend)
        return fit.answers, backend.service not in self._specs, self._port(backend) is not None, fit

    def endpoints(self, backends: Iterable[Backend]) -> frozenset[Endpoint]:
        served = (each for each in backends if self._fit(each).answers)
        return frozenset((each.service, port["name"]) for each in served if (port := self._port(each)))

    def _fit(self, backend: Backend) -> services.Fit:
        selector, port = self._specs.get(backend.service, {}).get("selector") or {}, self._port(backend)
        return services.fit(services.reached(self.servers, selector, port) if port else ())

    def _port(self, backend: Backend) -> Json | None:
        return self._ports[backend.service].find(backend.port) if backend.service in self._ports else None


def _follow_pods(open_items: list[tuple[Json, Transition]], reach: _Reach) -> Step | None:
    """Point each Service and route to where the most pods answer. This also turns them back in a revert."""
    wanted = [
        (document, services.during_rollout(document["spec"], each.spec_before, each.spec_after, reach.servers))
        for document, each in open_items
        if document["kind"] == "Service" and each.spec_before
    ]
    if step := _update(wanted):
        return step
    writes, used = [], list[Backend]()
    for route, each in (item for item in open_items if is_route(item[0])):
        choices = zip(map(reach.live, each.backends_after), backends_of(route), each.backends_before, strict=True)
        best = [max(filter(None, options), key=reach.rating) for options in choices]
        if best != backends_of(route):
            writes.append(Write(route, [_turned(route, best)]))
            used += best
    return Step(writes, reach.endpoints(used)) if writes else None


def _take_node_ports(changing: Iterable[tuple[Json, Transition]], documents: Iterable[Json]) -> Step | None:
    """Give Services the node ports that others have already let go, which would be dead until the rollout's end."""
    taken = {number for each in documents if each["kind"] == "Service" for number in services.node_ports(each["spec"])}
    writes = [
        Write(service, [{"spec": {"ports": ports}}])
        for service, each in changing
        if (ports := node_ports.with_free_ones(service["spec"], each.spec_before, each.spec_after, taken))
    ]
    return Step(writes, may_be_early=True) if writes else None


def _update(wanted: Iterable[tuple[Json, Json]]) -> Step | None:
    writes = [
        Write(service, [{"spec": services.patch_to(service["spec"], spec)}])
        for service, spec in wanted
        if service["spec"].get("type") != "ExternalName" and services.differs(service["spec"], spec)
    ]
    return Step(writes) if writes else None


def _turned(route: Json, backends: Sequence[Backend]) -> Json:
    """Return the patch that gives a route these backends. Lists are replaced whole, and other fields are left out."""
    spec = with_backends(route, backends)["spec"]
    return {"spec": {key: value for key, value in spec.items() if value != route["spec"][key]}}


def _finished(service: Json, transition: Transition) -> Write:
    live = service["spec"]
    spec = services.after_rollout(live, transition.spec_before, transition.spec_after)
    last = {"metadata": _ENDED, "spec": services.patch_to(live, spec) | {"externalName": None}}
    changes_address = services.is_headless(live) != services.is_headless(spec)
    return Write(service, [{"spec": _WITHOUT_ADDRESS}, last] if changes_address else [last])


def _name(document: Json) -> str:
    return str(document["metadata"]["name"])
