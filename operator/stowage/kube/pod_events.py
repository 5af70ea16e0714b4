"""Reads why bound pods do not start where only the kubelet's events say it, as for a missing Secret."""

from stowage.kube.client import Client
from stowage.kube.resources import EVENTS
from stowage.model.failures import shorten
from stowage.model.pod import Pod

_REASONS = ("FailedMount", "FailedAttachVolume", "FailedMapVolume", "FailedCreatePodSandBox")


def is_starting(pod: Pod) -> bool:
    """Whether the pod has a node and has not started, and its status gives no cause."""
    return bool(pod.ours and pod.uid and pod.node and pod.phase == "Pending" and not (pod.failure or pod.deleting))


async def start_failures(client: Client, namespace: str) -> dict[str, str]:
    """Return the latest cause for each pod of the namespace that has one, by the pod's UID."""
    events = await client.items(EVENTS.path(namespace), {"fieldSelector": "type=Warning,involvedObject.kind=Pod"})
    # A volume's own error is followed by one that only says that the wait for it timed out.
    events.sort(key=lambda event: ("timed out" not in event.get("message", ""), event.get("lastTimestamp") or ""))
    failures = (event for event in events if event.get("reason") in _REASONS)
    return {event["involvedObject"].get("uid", ""): shorten(event.get("message", "")) for event in failures}
