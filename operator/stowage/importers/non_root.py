"""Fits the containers that an import adds as root to a pod that a patch has given `runAsNonRoot`.

The kubelet would not start such a pod, although its tasks are fine.
"""

import copy
from dataclasses import replace

from stowage.api.names import Json
from stowage.helper.rendering.spec import Template

COPIER = "nomad-templates-copy"
LOGS_SIDECAR = "stowage-logs"
POD_LOGS_VOLUME = "stowage-pod-logs"
_IMAGE_USER = 65532  # Of the operator's image.


def without_root(job: Json) -> Json:
    """Return a Job in whose non-root pods fixed files are copied as the tasks' user, and no output is copied."""
    job = copy.deepcopy(job)
    for group in job["spec"].get("groups") or ():
        pod = (group.get("template") or {}).get("spec") or {}
        for container in [each for each in pod.get("initContainers") or () if _is_denied_root(each, pod)]:
            if container["name"] == COPIER:
                _copy_as_user(container, pod)
            elif container["name"] == LOGS_SIDECAR:  # Only root can read the kubelet's files.
                pod["initContainers"].remove(container)
                pod["volumes"] = [each for each in pod.get("volumes") or () if each["name"] != POD_LOGS_VOLUME]
    return job


def _is_denied_root(container: Json, pod: Json) -> bool:
    """A patch that names only the tasks means the whole pod, unless it exempts this container."""
    tasks_are_denied = all(_context(each, pod).get("runAsNonRoot") for each in pod["containers"])
    context = _context(container, pod)
    return context.get("runAsUser") == 0 and bool(context.get("runAsNonRoot", tasks_are_denied))


def _copy_as_user(copier: Json, pod: Json) -> None:
    user = _context(pod["containers"][0], pod).get("runAsUser") or _IMAGE_USER
    context = {key: value for key, value in copier["securityContext"].items() if key != "runAsGroup"}
    copier["securityContext"] = context | {"runAsUser": user, "runAsNonRoot": True, "capabilities": {"drop": ["ALL"]}}
    # Only root can give a file away.
    copier["args"] = [replace(Template.from_argument(each), uid=-1, gid=-1).as_argument() for each in copier["args"]]


def _context(container: Json, pod: Json) -> Json:
    return (pod.get("securityContext") or {}) | (container.get("securityContext") or {})
