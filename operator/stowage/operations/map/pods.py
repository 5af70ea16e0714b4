"""What the map shows of a pod, whichever scheduler placed it."""

from typing import NamedTuple

from stowage.api import names
from stowage.api.names import Json
from stowage.model.pod import Pod
from stowage.scheduler.status.pods import PodStatus


class PodEntry(NamedTuple):
    pod: Pod
    owner: str  # As in default/job/web.
    ready: bool
    waiting_message: str
    scheduler: str
    explanation: str  # The annotation, not validated.

    def to_json(self, status: PodStatus) -> Json:
        pod = self.pod
        return {
            "namespace": pod.namespace,
            "name": pod.name,
            "workload": self.owner,
            "state": _state(self, status),
            "canary": pod.canary,
            "stowage": pod.ours,
        }


def read_entry(document: Json, pod: Pod) -> PodEntry:
    conditions = {each["type"]: each for each in (document.get("status") or {}).get("conditions") or ()}
    scheduled = conditions.get("PodScheduled", {})
    return PodEntry(
        pod=pod,
        owner=f"{pod.namespace}/{owner_name(document, pod)}",
        ready=conditions.get("Ready", {}).get("status") == "True",
        waiting_message=str(scheduled.get("message") or "") if scheduled.get("status") == "False" else "",
        scheduler=str(document["spec"].get("schedulerName") or "default-scheduler"),
        explanation=(document["metadata"].get("annotations") or {}).get(names.EXPLANATION_ANNOTATION, ""),
    )


def owner_name(document: Json, pod: Pod) -> str:
    """Name the workload or controller that made the pod, as in `job/web` or `deployment/dns`."""
    if pod.ours and pod.workload_name and names.KIND_LABEL in pod.labels:
        return f"{pod.labels[names.KIND_LABEL].lower()}/{pod.workload_name}"
    references = document["metadata"].get("ownerReferences") or ()
    controller = next((each for each in references if each.get("controller") and each["kind"] != "Node"), None)
    if controller is None:
        return f"pod/{pod.name}"
    kind, name, suffix = controller["kind"].lower(), controller["name"], f"-{pod.labels.get('pod-template-hash')}"
    if kind == "replicaset" and name.endswith(suffix):
        return f"deployment/{name.removesuffix(suffix)}"
    return f"{'job.batch' if controller.get('apiVersion') == 'batch/v1' else kind}/{name}"


def _state(entry: PodEntry, status: PodStatus) -> str:
    """Returns the map's word for the status: waiting, starting, unready, ready, stopping or ended."""
    pod = entry.pod
    if status.state in ("complete", "failed"):
        return "ended" if pod.finished else "stopping"
    if pod.deleting:
        return "stopping"
    # The word must not change when the pod turns lost, as no event would have the node drawn again.
    if status.node_down:
        return "unready"
    if status.state == "pending":
        return "starting" if pod.node else "waiting"
    return "ready" if entry.ready else "unready"
