"""Says in words why pods are replaced, where the cause is in how Stowage converts a file and not in the file."""

from collections.abc import Iterator

from stowage.api.names import Json
from stowage.api.pod_annotations import annotations_of
from stowage.api.service_checks import SERVICE_CHECKS
from stowage.importers.nomad.discovery import is_discovery_label
from stowage.importers.non_root import COPIER, LOGS_SIDECAR
from stowage.model.redaction import fields_of
from stowage.model.traffic.transitions import container_ports
from stowage.model.workloads.workload import read_workload
from stowage.operations.deploying.identity import identity_changes
from stowage.operations.deploying.secrets import secret_names, stem_of

_ADDED_CONTAINERS = {
    COPIER: "an init container now copies their templates' files, so that tasks can write to them",
    LOGS_SIDECAR: "a sidecar now copies their tasks' output to /alloc/logs",
}


def replacement_reasons(stored: Json, manifest: Json) -> list[str]:
    specs = (read_workload(each).spec for each in (stored, manifest))
    before, after = ({group.name: group.template for group in spec.groups} if spec else {} for spec in specs)
    return list(dict.fromkeys(why for name in after if name in before for why in _reasons(before[name], after[name])))


def _reasons(old: Json, new: Json) -> Iterator[str]:
    if not _seccomp(old) and _seccomp(new):  # An earlier release converted the old one.
        if _seccomp(new) == "RuntimeDefault":
            yield "they get the runtime's default seccomp profile, which filters system calls as Docker did"
        if dropped := _values(new, "capabilities", "drop") - _values(old, "capabilities", "drop"):
            lost = "all others" if "ALL" in dropped else ", ".join(sorted(dropped))
            yield f"they get the capabilities that they had before Kubernetes, and lose {lost}"
        old_names, new_names = ({port.get("name") for port in container_ports(each)} for each in (old, new))
        if new_names - old_names - {None}:
            yield "their ports get names, by which Services and routes find each pod's own port during a rollout"
        if _values(new, "preStop", "sleep") and not _values(old, "preStop", "sleep"):
            yield "they serve a few seconds more when they are told to stop, until routers send them no more requests"
    old_ports, new_ports = ({port["containerPort"] for port in container_ports(each)} for each in (old, new))
    if old_ports == new_ports and _service_labels(new) - _service_labels(old):
        yield "they get a label for each of their services and tags, by which other jobs find them"
    if old_ports == new_ports and SERVICE_CHECKS in annotations_of(new).keys() - annotations_of(old).keys():
        yield "each of their services now follows only its own checks"
    added = _init_containers(new) - _init_containers(old)
    yield from (why for name, why in _ADDED_CONTAINERS.items() if name in added)
    yield from identity_changes(old, new)
    old_secrets, new_secrets = secret_names(old), secret_names(new)
    for name in sorted(new_secrets - old_secrets):
        stem = stem_of(name)
        if stem in old_secrets - new_secrets:
            yield f"the Secret {stem} is now named after its content, so that a change to it rolls out and reverts"
        elif stem != name and stem in map(stem_of, old_secrets - new_secrets):
            yield f"the value of the secret {stem} has changed"


def _init_containers(template: Json) -> set[str]:
    return {each["name"] for each in template["spec"].get("initContainers") or ()}


def _service_labels(template: Json) -> set[str]:
    return set(filter(is_discovery_label, (template.get("metadata") or {}).get("labels") or ()))


def _seccomp(template: Json) -> str | None:
    return ((template["spec"].get("securityContext") or {}).get("seccompProfile") or {}).get("type")


def _values(template: Json, *path: str) -> set[str]:
    """Return the items of every list whose path ends like this."""
    return {str(each.value) for each in fields_of(template) if each.path[-len(path) - 1 : -1] == path}
