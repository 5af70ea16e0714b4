"""A plan, for people and as JSON."""

from collections import Counter
from collections.abc import Container, Iterator, Sequence

from stowage.api.names import Json
from stowage.cli.merging import is_workload, label_of
from stowage.cli.planning import Change
from stowage.cli.reasons import blocked_json, blocked_lines
from stowage.cli.text import plural, safe, table
from stowage.model.times import format_time
from stowage.scheduler.plan import Placement, Stop
from stowage.whatif.preview import Preview

_ROWS_SHOWN = 30
_SIGNS = {"create": "+", "update": "~", "none": "=", "unknown": "?"}
_ACTIONS = {"create": "will be created", "update": "will be changed", "none": "is unchanged", "unknown": "not compared"}


def plan_json(changes: Sequence[Change], warnings: Sequence[str]) -> Json:
    previews = [change.preview for change in changes if change.preview]
    return {
        "changes": any(change.has_effect for change in changes),
        "objects": [_object_json(change) for change in changes],
        "place": [_placement_json(each) for preview in previews for each in preview.place],
        "stop": [_stop_json(each) for preview in previews for each in preview.stop],
        "preempt": [_stop_json(each) for preview in previews for each in preview.preempt],
        "blocked": [blocked_json(each) for preview in previews for each in preview.blocked],
        "warnings": list(warnings),
    }


def _object_json(change: Change) -> Json:
    document, preview = change.after, change.preview
    entry = {
        "apiVersion": document["apiVersion"],
        "kind": document["kind"],
        "namespace": document["metadata"].get("namespace"),
        "name": document["metadata"]["name"],
        "action": change.action,
        "diff": [difference._asdict() for difference in change.differences],
    }
    if preview:
        version = preview.new_version
        entry |= {"newVersion": version and version.number, "replaces": preview.replaced}
    return entry


def _placement_json(placement: Placement) -> Json:
    pod = placement.pod
    return {
        "workload": pod.workload_name,
        "namespace": pod.namespace,
        "group": pod.record.group,
        "index": pod.record.index,
        "node": pod.node,
        "version": pod.version,
        "canary": placement.want.canary,
    }


def _stop_json(stop: Stop) -> Json:
    pod = stop.pod
    return {
        "workload": pod.workload_name,
        "namespace": pod.namespace,
        "group": pod.record.group,
        "index": pod.record.index,
        "node": pod.node,
        "pod": pod.name,
        "reason": stop.reason,
    }


def plan_lines(changes: Sequence[Change], simulated: Container[str], verbose: bool) -> Iterator[str]:
    for change in changes:
        document = change.after
        where = f" in {document['metadata']['namespace']}" if document["metadata"].get("namespace") else ""
        yield safe(f"{_SIGNS[change.action]} {label_of(document)}{where} {_ACTIONS[change.action]}")
        yield from (f"    {safe(difference)}" for difference in change.differences)
        if change.preview:
            yield from _preview_lines(change, change.preview, simulated, verbose)
        if change.differences or is_workload(document) or change is changes[-1]:
            yield ""
    yield _summary(changes)


def _preview_lines(change: Change, preview: Preview, simulated: Container[str], verbose: bool) -> Iterator[str]:
    if change.before and (version := preview.new_version):
        effect = (
            f"replaces {plural(preview.replaced, 'pod')}" if preview.replaced else "is in place: no pod is replaced"
        )
        yield f"  Version {version.number} {effect}."
    elif change.differences:
        yield "  No new version, and no pod is replaced."
    if preview.needs_promotion:
        yield "  The canaries come first; the rest follows once you promote them."
    if (calendar := preview.first.schedule) and calendar.next:
        yield f"  Its next run is at {format_time(calendar.next)}, and is placed then."
    rows = [(*row[:3], row[3] + " (simulated)" * (row[3] in simulated), row[4]) for row in _rows(preview)]
    if len(rows) > _ROWS_SHOWN and not verbose:
        tally = Counter((action, group, node, note) for action, group, _, node, note in rows)
        summed = [(action, group, count, node, note) for (action, group, node, note), count in sorted(tally.items())]
        yield table(("ACTION", "GROUP", "PODS", "NODE", "NOTE"), summed[:_ROWS_SHOWN], indent="  ")
        more = f"And {len(summed) - _ROWS_SHOWN} more rows. " if len(summed) > _ROWS_SHOWN else ""
        yield f"  {more}--verbose lists every pod."
    elif rows:
        yield table(("ACTION", "GROUP", "INDEX", "NODE", "NOTE"), rows, indent="  ")
    for blocked in preview.blocked:
        yield from (f"  {line}" for line in blocked_lines(blocked, verbose))


def _rows(preview: Preview) -> list[tuple[str, str, int, str, str]]:
    rows = [
        ("start", each.pod.record.group, each.pod.record.index, each.node, "canary" * each.want.canary)
        for each in preview.place
    ]
    rows += [("stop", pod.record.group, pod.record.index, pod.node, reason) for pod, _, reason, *_ in preview.stop]
    return rows + [
        ("evict", f"{pod.namespace}/{pod.workload_name}/{pod.record.group}", pod.record.index, pod.node, reason)
        for pod, _, reason, *_ in preview.preempt
    ]


def _summary(changes: Sequence[Change]) -> str:
    previews = [change.preview for change in changes if change.preview]
    blocked = sum(each.count for preview in previews for each in preview.blocked)
    if not any(change.has_effect for change in changes):
        return f"No changes. Still blocked: {plural(blocked, 'pod')}." if blocked else "No changes."
    start, stop, evict = (sum(len(getattr(each, key)) for each in previews) for key in ("place", "stop", "preempt"))
    return f"Plan: {start} to start, {stop} to stop, {evict} to evict, {blocked} blocked."
