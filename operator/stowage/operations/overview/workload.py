"""Describes one workload: its groups, rollout, allocations and versions, and why pods fit nowhere."""

import heapq
from collections import Counter
from dataclasses import dataclass

from stowage.api.names import Json
from stowage.model.pod import Pod
from stowage.model.workloads.revision import Revision
from stowage.model.workloads.workload import Workload
from stowage.operations.actions.offers import workload_offers
from stowage.operations.allocations.status import allocation_order, allocation_view
from stowage.operations.overview.cluster import Overview
from stowage.operations.overview.listing import has_words, summary_of
from stowage.operations.overview.rollouts import describe_rollout
from stowage.operations.planning.reasons import BlockedView
from stowage.operations.workloads.evaluations import evaluations_of
from stowage.operations.workloads.history import versions_of
from stowage.scheduler.evaluate import evaluate
from stowage.scheduler.status.pods import PodStatus

ALLOCATION_STATUSES = ("pending", "running", "complete", "failed", "lost")
_NODES_SHOWN = 20


@dataclass(frozen=True)
class Selection:
    """Says which of a workload's allocations to list."""

    offset: int = 0
    limit: int = 50
    status: str = ""
    group: str = ""
    query: str = ""


class WorkloadPage:
    """Describes a workload again and again, and compares its versions only when they have changed."""

    def __init__(self, overview: Overview, identifier: str, selection: Selection) -> None:
        self._overview, self._id, self._selection = overview, identifier, selection
        self._versions: tuple[object, list[Json]] = None, []

    def describe(self) -> Json:
        overview = self._overview
        document, workload = overview.find(self._id)
        status, revisions = workload.status, overview.revisions(workload)
        pods = list(overview.pod_statuses(workload))
        deployment = overview.current_deployment(document)
        current = next((each for each in revisions if each.number == status.get("version")), None)
        failed = current.revert.of if current and current.revert else None
        return {
            "summary": summary_of(overview, self._id),
            **{key: status.get(key) or [] for key in ("groups", "conditions", "warnings")},
            "schedule": status.get("schedule"),
            "rollout": self._rollout(workload, status.get("version"), revisions, pods),
            "failedRollout": self._rollout(workload, failed, revisions, pods),
            "allocations": self._allocations(pods),
            "blocked": self._blocked(workload),
            "versions": self._compared(document, revisions),
            "evaluations": [each.model_dump() for each in evaluations_of(document)],
            "actions": [each.model_dump() for each in workload_offers(document, deployment, revisions)],
        }

    def _rollout(
        self, workload: Workload, version: int | None, revisions: list[Revision], pods: list[tuple[Pod, PodStatus]]
    ) -> Json | None:
        key = workload.namespace, workload.version_name(version or 0)
        if (deployment := self._overview.deployment_documents.get(key)) is None:
            return None
        live = [
            (pod, _is_ready(pod, status))
            for pod, status in pods
            if status.state in ("pending", "running") and not pod.deleting
        ]
        return describe_rollout(deployment, next((each for each in revisions if each.number == version), None), live)

    def _allocations(self, pods: list[tuple[Pod, PodStatus]]) -> Json:
        overview, selection, words = self._overview, self._selection, self._selection.query.lower().split()
        counts = Counter(status.state for _, status in pods)
        found = [
            (pod, status)
            for pod, status in pods
            if selection.status in ("", status.state)
            and selection.group in ("", pod.record.group)
            and (not words or has_words(f"{pod.name} {pod.node} {status.state}", words))
        ]
        page = heapq.nsmallest(selection.offset + selection.limit, found, key=_troubled_first)[selection.offset :]
        views = (
            allocation_view(overview.pod_document(pod.key), pod, status, overview.nodes.get(pod.node))
            for pod, status in page
        )
        return {
            "total": len(found),
            "offset": selection.offset,
            "counts": {state: counts[state] for state in ALLOCATION_STATUSES},
            "items": [view.model_dump() for view in views],
        }

    def _blocked(self, workload: Workload) -> list[Json]:
        """Run the filters now, if the operator says that pods fit nowhere."""
        overview, groups = self._overview, workload.status.get("groups") or ()
        if not (overview.nodes_known and any(group.get("blocked") for group in groups)):
            return []
        return [_abridged(BlockedView.of(each)) for each in evaluate(overview, workload, overview.now()).blocked]

    def _compared(self, document: Json, revisions: list[Revision]) -> list[Json]:
        key = [(each.uid, each.number, each.rollout.state, each.rollout.stable) for each in revisions]
        if key != self._versions[0]:
            self._versions = key, [each.model_dump() for each in versions_of(document, revisions, None, diffs=True)]
        return self._versions[1]


def _is_ready(pod: Pod, status: PodStatus) -> bool:
    return pod.ready and status.state == "running" and not status.node_down


def _troubled_first(pair: tuple[Pod, PodStatus]) -> tuple[object, ...]:
    pod, status = pair
    return status.state == "complete", _is_ready(pod, status), allocation_order(pod)


def _abridged(blocked: BlockedView) -> Json:
    filters = [
        each.model_dump(exclude={"nodes"}) | {"nodes": each.nodes[:_NODES_SHOWN], "count": len(each.nodes)}
        for each in blocked.filters
    ]
    return {"group": blocked.group, "count": blocked.count, "message": blocked.message, "filters": filters}
