"""Decides how a pod that is not ready stays in those core Services whose own checks pass.

Kubernetes takes such a pod out of every Service. It is put back with an EndpointSlice of its own, so a check that
fails while the operator is down still takes it out. kube-proxy picks at random between two entries for one address, so
meanwhile the pod's label gets a value that the Service does not select.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from stowage.api import names
from stowage.api.names import Json
from stowage.model.pod import Pod
from stowage.model.selectors import Labels
from stowage.model.service_checks import ServiceChecks
from stowage.model.workloads.spec import digest_of

MANAGED_BY = {"endpointslice.kubernetes.io/managed-by": f"checks.{names.GROUP}"}
SERVICE_NAME_LABEL = "kubernetes.io/service-name"
PASSING = "checks-pass"  # In place of "true".


class EndpointChanges(NamedTuple):
    """The writes for one pod, in their order."""

    create: list[Json]
    labels: dict[str, str]
    delete: list[Json]


def passing_labels(pod: Pod, node_is_ready: bool, now: float) -> set[str]:
    """Return the labels of the services that should lead to the pod although it is not ready."""
    if not (pod.checks and node_is_ready and pod.phase == "Running") or pod.deleting:
        return set()
    labels = _usual_labels(pod)
    return {key for key, since in pod.checks.passes_from.items() if since <= now and labels.get(key) == "true"}


def endpoint_changes(
    pod: Pod, passing: set[str], services: Sequence[Json], own: Sequence[Json], served: set[tuple[str, str]]
) -> EndpointChanges:
    """`own` are the slices made for this pod. `served` is what `ready_endpoints` finds in those of Kubernetes."""
    usual = _usual_labels(pod)
    selecting = [each for each in services if _selector(each) and _selector(each).items() <= usual.items()]
    wanted = {each["metadata"]["name"]: each for each in _slices(pod, passing, selecting)}
    # A pod that is ready again keeps its slices until Kubernetes lists it.
    awaited = {each["metadata"]["name"] for each in selecting} if pod.ready and not pod.deleting else set()
    awaited -= {service for service in awaited if (service, pod.uid) in served}
    existing = {each["metadata"]["name"]: each for each in own}
    return EndpointChanges(
        [each for name, each in wanted.items() if name not in existing],
        dict(sorted((usual | dict.fromkeys(passing, PASSING)).items() - pod.labels.items())),
        [each for name, each in existing.items() if name not in wanted and service_of(each) not in awaited],
    )


def ready_endpoints(slices: Iterable[Json]) -> set[tuple[str, str]]:
    """Return each Service's name, paired with the UID of each pod that Kubernetes lists as ready."""
    return {
        (service_of(each), endpoint.get("targetRef", {}).get("uid", ""))
        for each in slices
        if not MANAGED_BY.items() <= each["metadata"]["labels"].items()
        for endpoint in each.get("endpoints") or ()
        if endpoint.get("conditions", {}).get("ready", True)
    }


def service_of(endpoint_slice: Json) -> str:
    return str(endpoint_slice["metadata"]["labels"].get(SERVICE_NAME_LABEL, ""))


def _usual_labels(pod: Pod) -> dict[str, str]:
    return {key: "true" if value == PASSING else value for key, value in pod.labels.items()}


def _selector(service: Json) -> Labels:
    return {} if service["spec"].get("type") == "ExternalName" else service["spec"].get("selector") or {}


def _slices(pod: Pod, passing: set[str], services: Sequence[Json]) -> Iterator[Json]:
    """Yield a slice for each address and each Service that selects a passing service, and no failing one."""
    checks = pod.checks or ServiceChecks()
    for service in services:
        selected = _selector(service).keys() & checks.passes_from.keys()
        for address in checks.addresses if selected and selected <= passing else ():
            if (family := "IPv6" if ":" in address else "IPv4") in service["spec"].get("ipFamilies", ()):
                yield _slice(pod, checks, service, address, family)


def _slice(pod: Pod, checks: ServiceChecks, service: Json, address: str, family: str) -> Json:
    """Build a slice as Kubernetes would. It is named after its content, so it never has to be changed."""
    name, spec = service["metadata"]["name"], service["spec"]
    labels = service["metadata"].get("labels", {}) | MANAGED_BY | {SERVICE_NAME_LABEL: name}
    if spec.get("clusterIP") == "None":
        labels["service.kubernetes.io/headless"] = ""
    identity = {"kind": "Pod", "name": pod.name, "uid": pod.uid}
    endpoint = {
        "addresses": [address],
        "conditions": {"ready": True, "serving": True, "terminating": False},
        "nodeName": pod.node,
        "targetRef": identity | {"namespace": pod.namespace},
    } | ({"hostname": checks.hostname} if checks.hostname and checks.subdomain == name else {})
    ports = []
    for port in spec.get("ports") or ():
        target = port["targetPort"]
        if number := target if isinstance(target, int) else checks.ports.get((target, port["protocol"])):
            ports.append({key: port[key] for key in ("name", "protocol", "appProtocol") if key in port})
            ports[-1]["port"] = number
    content = {"addressType": family, "endpoints": [endpoint], "ports": ports}
    metadata = {
        "name": f"{name}-{digest_of([labels, content], 12)}",
        "labels": labels,
        "ownerReferences": [identity | {"apiVersion": "v1"}],
    }
    return {"apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice", "metadata": metadata, **content}
