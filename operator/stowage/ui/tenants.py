"""What the map tells of a pod, whichever scheduler it has."""

from typing import NamedTuple

from stowage.api import names
from stowage.api.names import Json
from stowage.model.pod import Pod
from stowage.scheduler.status.pods import PodStatus


class Tenant(NamedTuple):
    pod: Pod
    owner: str  # As in default/job/web.
    ready: bool
    waiting_message: str
    scheduler: str
    explanation: str  # The annotation, unchecked.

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


def read_tenant(document: Json, pod: Pod) -> Tenant:
    conditions = {each["type"]: each for each in (document.get("status") or {}).get("conditions") or ()}
    scheduled = conditions.get("PodScheduled", {})
    return Tenant(
        pod=pod,
        owner=f"{pod.namespace}/{_owner(document, pod)}",
        ready=conditions.get("Ready", {}).get("status") == "True",
        waiting_message=str(scheduled.get("message") or "") if scheduled.get("status") == "False" else "",
        scheduler=str(document["spec"].get("schedulerName") or "default-scheduler"),
        explanation=(document["metadata"].get("annotations") or {}).get(names.EXPLANATION_ANNOTATION, ""),
    )


def _owner(document: Json, pod: Pod) -> str:
    """What people call the thing that made the pod."""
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


def _state(tenant: Tenant, status: PodStatus) -> str:
    """Returns the map's word for the status: waiting, starting, unready, ready, stopping or ended."""
    pod = tenant.pod
    if status.state in ("complete", "failed"):
        return "ended" if pod.finished else "stopping"
    if pod.deleting:
        return "stopping"
    # The word must not change when the pod turns lost, as no event would have the node drawn again.
    if status.node_down:
        return "unready"
    if status.state == "pending":
        return "starting" if pod.node else "waiting"
    return "ready" if tenant.ready else "unready"
