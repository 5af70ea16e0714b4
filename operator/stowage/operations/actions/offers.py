"""Says which changes make sense for a workload or a node as it is now."""

from stowage.api.names import Json
from stowage.model.node import Node
from stowage.model.workloads.revision import ACTIVE_STATES, Revision
from stowage.operations.views import View
from stowage.operations.workloads.changes import runs_per_node
from stowage.operations.workloads.deployments import DeploymentView, failed_version, why_not_promote
from stowage.operations.workloads.progress import awaited_step


class Offer(View):
    action: str
    refusal: str | None = None  # Why it cannot be done just now.


def workload_offers(workload: Json, deployment: Json | None, revisions: list[Revision]) -> list[Offer]:
    spec = workload["spec"]
    offers = _rollout_offers(DeploymentView.of(deployment)) if deployment else []
    if deployment and revisions and failed_version(revisions[-1]) is not None:
        offers.append(Offer(action="retry"))
    if len(revisions) > 1:
        offers.append(Offer(action="revert"))
    if not runs_per_node(spec):
        offers.append(Offer(action="scale"))
    return [*offers, Offer(action="start" if spec.get("stop") else "stop")]


def node_offers(node: Node) -> list[Offer]:
    return [Offer(action="undrain" if node.drain else "drain")]


def _rollout_offers(view: DeploymentView) -> list[Offer]:
    spec, offers = view.document["spec"], []
    if view.state not in ACTIVE_STATES or spec.get("fail"):
        return []
    if awaited_step(view.document):
        offers.append(Offer(action="approve"))
    if view.awaiting_promotion and not spec.get("promote"):
        offers.append(Offer(action="promote", refusal=why_not_promote(view) or None))
    return [*offers, Offer(action="resume" if spec.get("paused") else "pause"), Offer(action="fail")]
