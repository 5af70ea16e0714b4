"""Derives the parts of a group's pod and claim names, and reads which workload owns a claim.

Names are joined with dashes, so two groups can derive the same claim name. A claim's labels say which of them has it.
"""

from typing import NamedTuple

from stowage.api import names
from stowage.api.names import Json
from stowage.model.workloads.slots import SlotId
from stowage.model.workloads.spec import digest_of

_OWNER_LABELS = (names.KIND_LABEL, names.WORKLOAD_LABEL, names.GROUP_LABEL)


class ClaimOwner(NamedTuple):
    """Identifies a claim's owner by name and not by UID, so a re-created or restored workload keeps its claims."""

    kind: str
    name: str
    group: str = ""  # Empty for a StatefulSet or a Pod.

    @property
    def labels(self) -> dict[str, str]:
        return dict(zip(_OWNER_LABELS, self, strict=True))

    def __str__(self) -> str:
        return f"group {self.group} of Job {self.name}" if self.kind == "Job" else f"{self.kind} {self.name}"


def name_stem(kind: str, workload: str, group: str) -> str:
    """Return the prefix of a group's pod names and hostnames. Stored claims depend on it, so it cannot change."""
    stem = workload if kind == "Service" else f"{workload}-{group}"
    if len(stem) > 48 or "." in stem:
        return f"{stem.replace('.', '-')[:42]}-{digest_of(stem, 5)}"
    return stem


def pod_suffix(workload_uid: str, group: str, slot: SlotId, version: int, attempt: int, run_id: int) -> str:
    """Return the end of a pod's name. Every leader derives it alike, so a repeated or late create finds it taken."""
    unique = digest_of([workload_uid, group, slot, version, attempt, *([run_id] if run_id else [])], 7)
    return f"{slot}-{unique}" if isinstance(slot, int) else digest_of([slot, unique], 12)


def read_claim_owner(metadata: Json) -> ClaimOwner | None:
    """Return a claim's owner, or None if any workload that derives the claim's name may adopt it."""
    for reference in metadata.get("ownerReferences") or ():
        if reference.get("controller") and reference.get("kind") in ("StatefulSet", "Pod"):
            return ClaimOwner(reference["kind"], reference["name"])
    owner = ClaimOwner(*((metadata.get("labels") or {}).get(key, "") for key in _OWNER_LABELS))
    # A claim that was copied to a new name may keep the labels of a workload that would never derive that name.
    derived = all(owner) and metadata["name"].rpartition("-")[0].endswith(f"-{name_stem(*owner)}")
    return owner if derived else None
