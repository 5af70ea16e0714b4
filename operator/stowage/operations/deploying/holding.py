"""Works out the form in which a changed Service or route is applied, so that the pods that run keep their requests."""

from collections.abc import Container, Iterable, Mapping, Sequence
from typing import NamedTuple

from stowage.api import names
from stowage.api.names import Json
from stowage.model.traffic.routes import Backend, backends_of, with_backends
from stowage.model.traffic.transitions import Transition, applied_digest, held_fields, transition_of
from stowage.operations.deploying.route_rules import Rule, counterparts, former_taker, rules_of
from stowage.operations.manifests.merging import merged, patch_for
from stowage.scheduler.traffic import node_ports, services
from stowage.scheduler.traffic.services import Ports

PortNumber = tuple[int, str]  # With its protocol.


class Hold(NamedTuple):
    """What is applied in place of part of a manifest, and the record of what is to follow."""

    transition: Transition
    spec: Json = {}  # A Service's merge patch.
    backends: Sequence[Backend] = ()  # A route's.

    def applied_to(self, document: Json) -> Json:
        held = with_backends(document, self.backends) if self.backends else merged(document, {"spec": self.spec})
        record = self.transition.model_copy(update={"applied": applied_digest(document)}).encode()
        annotated: Json = merged(held, {"metadata": {"annotations": {names.TRANSITION_ANNOTATION: record}}})
        return annotated


def hold_service(manifest: Json, stored: Json, closed: Container[PortNumber], deploy: str) -> Hold | None:
    """Return None if the manifest takes nothing away, and so can be applied as it is.

    A port that is `closed` to the outside leaves an open Service at once.
    """
    # What others have set on the Service stays, as in any apply. What an unfinished deploy holds back does not.
    live, earlier, settled = stored["spec"], transition_of(stored), final_form(stored)
    if is_open(manifest["spec"]):
        live = live | {"ports": [port for number, port in Ports(live).by_number.items() if number not in closed]}
    result = merged(settled, patch_for(manifest, settled))["spec"]
    if not (live.get("selector") and result.get("selector")) or manifest["spec"].get("type") == "ExternalName":
        return None
    inherited = {key: result[key] for key in ("ports", "type") if key in result}
    after = inherited | held_fields(manifest["spec"]) | {"selector": result["selector"]}
    before = (earlier and earlier.spec_before) or held_fields(live)
    held = services.during_rollout(live, before, after, ())
    if not earlier and _ordered(held) == _ordered(services.after_rollout(live, before, after)):
        return None
    patch = dict.fromkeys(held_fields(manifest["spec"])) | services.patch_to(
        {"selector": live["selector"] | after["selector"]}, held
    )
    return Hold(Transition(deploy=deploy, spec_before=before, spec_after=after), spec=patch)


def hold_node_ports(manifest: Json, hold: Hold | None, taken: Container[int], deploy: str) -> Hold | None:
    """Let a Service do without the node ports that are `taken` by others until those have given them up."""
    spec = hold.spec if hold else held_fields(manifest["spec"])
    if not any(number in taken for number in services.node_ports(spec)):
        return hold
    ports = [{k: v for k, v in port.items() if k != "nodePort" or v not in taken} for port in spec["ports"]]
    transition = hold.transition if hold else Transition(deploy=deploy, spec_before=spec, spec_after=spec)
    return Hold(transition, spec=spec | {"ports": ports})


def node_ports_given_up(changes: Iterable[tuple[Json, Json | None]]) -> set[int]:
    """Return the node ports that stored Services lose to their manifests. One without a manifest is removed."""
    specs = [(stored["spec"], manifest["spec"] if manifest else {}) for stored, manifest in changes]
    return {number for at in node_ports.handover_order(specs) for number in node_ports.given_up(*specs[at])}


def hold_route(
    manifest: Json, old: Sequence[Rule], live: Mapping[str, Ports], changing: Container[str], deploy: str
) -> Hold | None:
    """Keep each rule at the backend that has had its requests. `live` and `changing` name the stored Services."""
    rules, after = rules_of([manifest]), backends_of(manifest)
    held, before = list(after), list(after)
    for at, (rule, earlier) in enumerate(zip(rules, counterparts(rules, old), strict=True)):
        if not earlier and not port_of(rule.backend, live):
            earlier = former_taker(rule, old)
        if earlier:
            held[at] = spelled_like(rule.backend, earlier.backend, live) or rule.backend
            before[at] = spelled_like(rule.backend, earlier.backend_before, live) or held[at]
    if held == before == after and not any(each.service in changing for each in after):
        return None
    return Hold(Transition(deploy=deploy, backends_before=before, backends_after=after), backends=held)


def removal(stored: Json, new: Sequence[Rule], ports: Mapping[str, Ports], deploy: str) -> Transition:
    """Return the record for an object that goes once the rollout has succeeded.

    Until then a route competes with the `new` rules for the same requests, so it has to follow them to their `ports`.
    """
    transition = Transition(deploy=deploy, applied=applied_digest(stored), remove=True)
    if stored["kind"] != "Service":
        rules = rules_of([stored])
        pairs = zip(rules, counterparts(rules, new), strict=True)
        after = [(other and spelled_like(rule.backend, other.backend, ports)) or rule.backend for rule, other in pairs]
        before = [rule.backend_before for rule in rules]
        return transition.model_copy(update={"backends_before": before, "backends_after": after})
    live, earlier = held_fields(stored["spec"]), transition_of(stored)
    spec = (earlier and earlier.spec_before) or live
    return transition.model_copy(update={"spec_before": spec, "spec_after": live | {"ports": []}})


def final_form(document: Json) -> Json:
    """Return a held object as it will be after the rollout."""
    if (transition := transition_of(document)) is None:
        return document
    if document["kind"] != "Service":
        return with_backends(document, transition.backends_after)
    live = document["spec"]
    spec = services.after_rollout(live, transition.spec_before, transition.spec_after)
    return document | {"spec": merged(live, {"clusterIP": None} | services.patch_to(live, spec))}


def is_open(spec: Json) -> bool:
    return spec.get("type") in ("NodePort", "LoadBalancer")


def closed_ports(objects: Iterable[Json]) -> set[PortNumber]:
    """Return the ports that these Services offer only inside the cluster."""
    inside, outside = set[PortNumber](), set[PortNumber]()
    for spec in (each["spec"] for each in objects if each["kind"] == "Service"):
        if not services.is_headless(spec):
            (outside if is_open(spec) else inside).update(Ports(spec).by_number)
    return inside - outside


def ports_by_service(documents: Iterable[Json]) -> dict[str, Ports]:
    core = (each for each in documents if (each["apiVersion"], each["kind"]) == ("v1", "Service"))
    return {each["metadata"]["name"]: Ports(each.get("spec") or {}) for each in core}


def port_of(backend: Backend, by_service: Mapping[str, Ports]) -> Json | None:
    return by_service[backend.service].find(backend.port) if backend.service in by_service else None


def spelled_like(model: Backend, backend: Backend, by_service: Mapping[str, Ports]) -> Backend | None:
    """Name a backend's port by name or by number, as `model` does. Return None if no Service has it."""
    if (port := port_of(backend, by_service)) is None:
        return None
    return backend._replace(port=(isinstance(model.port, str) and port["name"]) or port["port"])


def _ordered(spec: Json) -> Json:
    return spec | {"ports": sorted(spec["ports"], key=lambda port: (port["port"], port["protocol"]))}
