"""Says in words why pods are replaced, where the cause is in how Stowage converts a file and not in the file."""

from collections.abc import Iterator

from stowage.api.names import Json
from stowage.model.redaction import fields_of
from stowage.model.traffic.transitions import container_ports
from stowage.operations.deploying.secrets import secret_names, stem_of


def replacement_reasons(stored: Json, manifest: Json) -> list[str]:
    before, after = (
        {group.get("name"): group["template"] for group in each["spec"].get("groups") or [each["spec"]]}
        for each in (stored, manifest)
    )
    return list(dict.fromkeys(why for name in after if name in before for why in _reasons(before[name], after[name])))


def _reasons(old: Json, new: Json) -> Iterator[str]:
    if _seccomp(new) == "RuntimeDefault" and not _seccomp(old):
        yield "they get the runtime's default seccomp profile, which filters system calls as Docker did"
    if (dropped := _values(new, "capabilities", "drop") - _values(old, "capabilities", "drop")) and not _seccomp(old):
        yield f"they get the capabilities that they had before Kubernetes, and so lose {', '.join(sorted(dropped))}"
    old_ports, new_ports = ({(p.get("name"), p["containerPort"]) for p in container_ports(t)} for t in (old, new))
    numbers, names = {number for _, number in old_ports}, {name for name, _ in old_ports}
    if any(name and name not in names and number in numbers for name, number in new_ports):
        yield "their ports get names, by which Services find each pod's own port number during a rollout"
    old_secrets, new_secrets = secret_names(old), secret_names(new)
    for name in sorted(new_secrets - old_secrets):
        stem = stem_of(name)
        if stem in old_secrets - new_secrets:
            yield f"the Secret {stem} is now named after its content, so that a change to it rolls out and reverts"
        elif stem != name and stem in map(stem_of, old_secrets - new_secrets):
            yield f"the value of the secret {stem} has changed"


def _seccomp(template: Json) -> str | None:
    return ((template["spec"].get("securityContext") or {}).get("seccompProfile") or {}).get("type")


def _values(template: Json, *path: str) -> set[str]:
    """Return the items of every list whose path ends like this."""
    return {str(each.value) for each in fields_of(template) if each.path[-len(path) - 1 : -1] == path}
