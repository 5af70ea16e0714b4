"""Describes a rollout: its steps, its old and new pods, and each analysis with its earlier values."""

from collections import defaultdict
from collections.abc import Sequence
from math import inf

from stowage.api.names import Json
from stowage.model.pod import Pod
from stowage.model.redaction import without_credentials
from stowage.model.times import format_time
from stowage.model.workloads.analysis import Analysis, Point
from stowage.model.workloads.revision import Revision
from stowage.operations.workloads.deployments import DeploymentView
from stowage.scheduler.rollout.progress import deadline

_NO_VERDICT = dict.fromkeys(("value", "baseline", "stage", "time"))
_NO_ANALYSIS = Analysis("")


def describe_rollout(deployment: Json, revision: Revision | None, pods: Sequence[tuple[Pod, bool]]) -> Json:
    """Describe a Deployment. `pods` are its workload's live pods, each with whether it is ready.

    Without the revision, which the user may have no right to read, there are no steps, bounds or series.
    """
    view, revert = DeploymentView.of(deployment), revision and revision.revert
    by_group = _count_pods(pods, view.version)
    groups = [
        {"step": None, "weight": None, "zones": [], **group}
        | {"steps": _steps(revision, group["name"]) if revision else [], "pods": by_group.get(group["name"], [])}
        for group in view.groups
    ]
    return view.model_dump(exclude={"analysis"}) | {
        "revert": {"of": revert.of, "to": revert.to} if revert else None,
        "groups": groups,
        "analyses": [_analysis(verdict, revision) for verdict in view.analysis],
    }


def _count_pods(pods: Sequence[tuple[Pod, bool]], new_version: int) -> dict[str, list[Json]]:
    counts = defaultdict[tuple[str, int], list[int]](lambda: [0, 0, 0])
    for pod, ready in pods:
        row = counts[pod.record.group, pod.version]
        row[:] = row[0] + 1, row[1] + ready, row[2] + pod.canary
    by_group = defaultdict[str, list[Json]](list)
    for (group, version), (total, ready_pods, canaries) in sorted(counts.items(), reverse=True):
        numbers = {"total": total, "ready": ready_pods, "canaries": canaries}
        by_group[group].append({"version": version, "new": version == new_version, **numbers})
    return by_group


def _steps(revision: Revision, group: str) -> list[Json]:
    rollout = revision.rollout
    if (at := rollout.steps.get(group)) is None:
        return []
    update, steps = revision.spec.by_name[group].update, []
    for number, step in enumerate(update.steps, start=1):
        state = "done" if rollout.promoted or number < at.number else "current" if number == at.number else "ahead"
        is_held = state == "current" and rollout.active and step.hold and at.holding_since
        ends = deadline(rollout, at.holding_since, step.hold) if is_held else inf
        steps.append(
            {
                "number": number,
                "canary": str(step.canary),
                "weight": update.weight_at(number),
                "holdSeconds": step.hold,
                "approve": step.approve,
                "state": "skipped" if rollout.promoted and number > at.number else state,
                "holdEnds": format_time(ends) if ends < inf else None,
            }
        )
    return steps


def _analysis(verdict: Json, revision: Revision | None) -> Json:
    group = revision and revision.spec.by_name.get(verdict["group"])
    entries = group.update.analysis if group else ()
    analysis = next((each for each in entries if each.name == verdict["name"]), _NO_ANALYSIS)
    points = revision.rollout.series.get(f"{verdict['group']}/{verdict['name']}", ()) if revision else ()
    return {
        **_NO_VERDICT,
        **verdict,
        "kind": "pod" if analysis.template else "query",
        "query": without_credentials(analysis.query) or None,
        "max": analysis.max,
        "min": analysis.min,
        "maxRatio": analysis.max_ratio,
        "series": [_point(point, analysis) for point in points],
    }


def _point(point: Point, analysis: Analysis) -> Json:
    limit = None if analysis.max_ratio is None or point.baseline is None else analysis.max_ratio * point.baseline
    return {"time": format_time(point.at), "value": point.value, "limit": limit, "result": point.result}
