"""Renamed groups. The new group takes over the old one's slots, so its pods are replaced as in any other update."""

from stowage.model.workloads.spec import Group, Spec


def renamed_groups(old: Spec, new: Spec) -> dict[str, Group]:
    """Map each removed group's name to the added group that succeeds it: one with its template, or else the next."""
    if new.to_completion:
        return {}
    removed = [group for group in old.groups if group.name not in new.by_name]
    added = [group for group in new.groups if group.name not in old.by_name]
    successors = {}
    for group in removed:
        if twin := next((other for other in added if other.digest == group.digest), None):
            successors[group.name] = twin
            added.remove(twin)
    unmatched = [group.name for group in removed if group.name not in successors]
    return successors | dict(zip(unmatched, added, strict=False))
