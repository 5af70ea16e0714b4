"""Finds renamed groups. The new group takes over the old one's slots, so its pods are replaced as in any update."""

import re

from stowage.model.workloads.spec import Group, Spec


def renamed_groups(old: Spec, new: Spec) -> dict[str, Group]:
    """Map each removed group's name to the added group that has its template, or else its images in any version."""
    removed = [group for group in old.groups if group.name not in new.by_name and not new.to_completion]
    added = [group for group in new.groups if group.name not in old.by_name] if removed else []
    successors: dict[str, Group] = {}
    for key in (lambda group: group.digest, _repositories):
        by_key: dict[object, list[Group]] = {}
        for group in added:
            by_key.setdefault(key(group), []).append(group)
        for group in removed:
            if group.name not in successors and (alike := by_key.get(key(group))):
                successors[group.name] = alike.pop(0)
        added = [group for unused in by_key.values() for group in unused]
    return successors


def _repositories(group: Group) -> frozenset[str]:
    images = (str(container.get("image")) for container in group.template["spec"]["containers"])
    return frozenset(re.sub(r":[^/:]*$", "", image.partition("@")[0]) for image in images)
