"""Judges a rollout by `update.analysis`: asks for measurements, turns them into verdicts, and holds or fails it.

A rollout is a series of stages: each step or the plain canaries, then each zone or the whole update. A group leaves a
stage only when each of its analyses has a recent pass that was measured at the end of that stage.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from math import inf

from stowage.model.workloads.analysis import (
    QUERY_SECONDS,
    Analysis,
    AnalysisState,
    Key,
    Request,
    Subject,
    Verdict,
    judge,
    queries_of,
    with_new_verdicts,
)
from stowage.model.workloads.revision import Revision, Rollout
from stowage.scheduler.rollout import analysis_pods, steps, zones
from stowage.scheduler.rollout.progress import Progress
from stowage.scheduler.state.group import GroupState
from stowage.scheduler.versions import History

# A pass counts until its successor is overdue by this much, as after a time without an operator.
_GRACE = 2 * QUERY_SECONDS


def begin(history: History, groups: list[GroupState]) -> dict[str, AnalysisState]:
    """Return a state for each group that has analyses and an old version. The others are not judged."""
    states, stable = {}, history.last_stable
    for group in (each for each in groups if each.spec.update.analysis):
        versions = _old_versions(group)
        is_changed = stable and stable.spec.by_name.get(group.name, group.spec).digest != group.spec.digest
        if stable and group.name in stable.spec.by_name and not is_changed and stable.number not in versions:
            continue  # A person goes back to the stable pods.
        if versions:
            old = stable.number if stable and stable.number in versions else versions.most_common(1)[0][0]
            states[group.name] = AnalysisState(old, old_time=history.current.rollout.started)
        elif stable and is_changed and group.expects_pods:
            # A version that did not succeed has replaced all pods already, as before a retry.
            successor = next(each for each in history.revisions if each.number > stable.number)
            states[group.name] = AnalysisState(stable.number, old_time=successor.rollout.started)
    return states


def advance(rollout: Rollout, groups: list[Progress]) -> Rollout:
    """Store the new verdicts, and hold each group that would otherwise leave its stage without a pass."""
    if not rollout.analysis:
        return rollout
    states = dict(rollout.analysis)
    for progress in _judged(rollout, groups):
        group = progress.group
        state = _follow_stage(rollout, progress, states[group.name])
        verdicts = {each.name: _fold(group, each, state) for each in group.spec.update.analysis}
        states[group.name] = state = state._replace(verdicts=verdicts)
        doubt = _doubt(progress, state)
        progress.halts_updates = bool(doubt)
        progress.held_by = progress.held_by or doubt or _why_held(rollout, progress, state)
    return replace(rollout, analysis=states, series=with_new_verdicts(rollout.series, states))


def failure(rollout: Rollout, group: GroupState) -> str:
    """Return the breach that fails the deployment, if there is one."""
    state = rollout.analysis.get(group.name)
    for analysis in group.spec.update.analysis:
        if state and (verdict := state.verdicts[analysis.name]).breaches >= analysis.failures:
            count = f" ({verdict.breaches} breaches)" if verdict.breaches > 1 else ""
            return f"analysis {analysis.name} of group {group.name} failed ({verdict.stage}): {verdict.message}{count}"
    return ""


def requests(current: Revision, groups: list[Progress]) -> tuple[list[Request], list[float]]:
    """Return what to measure now, and the times at which more will be due."""
    rollout, due, timers = current.rollout, [], []
    for progress in _judged(rollout, groups) if rollout.active else ():
        group = progress.group
        state, now = _follow_stage(rollout, progress, rollout.analysis[group.name]), group.context.now
        for analysis in _in_force(group):
            if group.context.snapshot.memory.assumes_passes:
                timers.append(_counts_from(rollout, progress, state, analysis))
            elif (time := _due_at(rollout, progress, state, analysis)) > now:
                timers.append(time)
            elif analysis.template:
                pod = analysis_pods.manifest(group.context.workload, current, _subject(group), analysis, state)
                due.append(Request(_key(group, analysis), state.stage, now, pod=pod))
            else:
                has_old_pods = state.old_version in _old_versions(group)
                queries = queries_of(analysis, _subject(group), state.old_version, has_old_pods, state.old_time)
                due.append(Request(_key(group, analysis), state.stage, now, tuple(queries)))
    return due, timers


def _judged(rollout: Rollout, groups: list[Progress]) -> Iterator[Progress]:
    return (progress for progress in groups if progress.group.name in rollout.analysis)


def _in_force(group: GroupState) -> list[Analysis]:
    """A pod may test the canaries through a Service that is empty after promotion, so it does not run then."""
    was_promoted = group.promoted and group.spec.update.has_canaries
    return [each for each in group.spec.update.analysis if not (each.template and was_promoted)]


def _old_versions(group: GroupState) -> Counter[int]:
    pods = (each for slot in group.slots + group.ineligible for each in (slot.previous, slot.current))
    return Counter(each.pod.version for each in pods if each and each.outdated and each.pod.node)


def _key(group: GroupState, analysis: Analysis) -> Key:
    return Key(group.factory.version, group.name, analysis.name)


def _subject(group: GroupState) -> Subject:
    workload, track = group.context.workload, "stable" if group.promoted else "canary"
    return Subject(workload.namespace, workload.name, group.name, group.factory.version, track)


def _follow_stage(rollout: Rollout, progress: Progress, state: AnalysisState) -> AnalysisState:
    group, now = progress.group, progress.group.context.now
    if group.step:
        step = rollout.steps[group.name]
        stage, since = f"step {step.number}", step.holding_since if progress.done else 0.0
    else:
        zone = f"zone {group.zone.opened[-1]}".rstrip() if group.zone else "update"
        stage = zone if group.promoted else "canaries"
        since = ((stage == state.stage and state.ready_since) or now) if _is_ready(progress) else 0.0
    return state._replace(started=state.started or now * bool(progress.healthy), stage=stage, ready_since=since)


def _is_ready(progress: Progress) -> bool:
    return progress.done or zones.finishes_at(progress) <= progress.group.context.now


def _fold(group: GroupState, analysis: Analysis, state: AnalysisState) -> Verdict:
    """Return the verdict after what has been measured since the stored one. The last breach allowed is final."""
    verdict, context = state.verdicts.get(analysis.name, Verdict()), group.context
    for measurement in context.snapshot.memory.measurements.get(context.workload.uid, {}).get(
        _key(group, analysis), ()
    ):
        is_superseded = analysis.template and verdict.result == "pass" and verdict.stage == measurement.stage
        if measurement.at > verdict.at and verdict.breaches < analysis.failures and not is_superseded:
            new = judge(analysis, measurement)
            verdict = new._replace(breaches=verdict.breaches + (new.result == "breach"))
    if analysis.template:
        return analysis_pods.observe(context, _subject(group), analysis, state.stage, verdict)
    return verdict


def _counts_from(rollout: Rollout, progress: Progress, state: AnalysisState, analysis: Analysis) -> float:
    """Return from when a query's pass counts: after the hold, and after one interval with all the stage's pods."""
    if not state.ready_since:
        return inf
    after_interval = state.ready_since + (0.0 if analysis.template else analysis.interval)
    return max(after_interval, steps.hold_ends(rollout, progress) if progress.group.step else 0.0)


def _due_at(rollout: Rollout, progress: Progress, state: AnalysisState, analysis: Analysis) -> float:
    verdict, group = state.verdicts.get(analysis.name, Verdict()), progress.group
    if not (progress.healthy and state.started):
        return inf
    if analysis.template:
        exists = analysis_pods.find(group.context, _subject(group), analysis, state.stage, verdict.breaches)
        if exists or not state.ready_since or (verdict.result == "pass" and verdict.stage == state.stage):
            return inf
        return verdict.at + analysis.interval if verdict.result in ("breach", "unknown") else 0.0
    regular = (verdict.at or state.started) + analysis.interval
    counts_from = _counts_from(rollout, progress, state, analysis)
    # After a breach a whole interval passes, so that one bad moment is not counted twice.
    return min(regular, counts_from) if verdict.at < counts_from and verdict.result != "breach" else regular


def _doubt(progress: Progress, state: AnalysisState) -> str:
    """Name a query that breached or gave no value. No further pod is replaced until it passes."""
    is_updating = progress.group.promoted and progress.healthy
    for analysis in progress.group.spec.update.analysis if is_updating else ():
        if analysis.query and (verdict := state.verdicts[analysis.name]).result in ("breach", "unknown"):
            is_assumed = progress.group.context.snapshot.memory.assumes_passes
            return "" if is_assumed else f"analysis {analysis.name}: {verdict.message}"
    return ""


def _why_held(rollout: Rollout, progress: Progress, state: AnalysisState) -> str:
    """Say which pass the group lacks, but only when nothing else keeps it: the progress deadline runs from then."""
    group, now = progress.group, progress.group.context.now
    has_no_pod_to_judge = not progress.healthy and (not progress.desired or (group.zone and not group.zone.slots))
    is_in_hold = group.step and group.step.hold and now < steps.hold_ends(rollout, progress)
    if has_no_pod_to_judge or is_in_hold or not _is_ready(progress):
        return ""
    lacking = []
    for analysis in _in_force(group):
        verdict, counts_from = state.verdicts[analysis.name], _counts_from(rollout, progress, state, analysis)
        if group.context.snapshot.memory.assumes_passes:
            verdict = Verdict("pass", stage=state.stage if now >= counts_from else "", at=now)
        is_recent = analysis.template or max(counts_from, now - analysis.interval - _GRACE) <= verdict.at
        if verdict.result != "pass":
            lacking.append((verdict.result == "pending", f"analysis {analysis.name}: {verdict.message}"))
        elif verdict.stage != state.stage or not is_recent:
            lacking.append((True, f"analysis {analysis.name}: waiting for a new measurement"))
    return min(lacking, key=lambda pair: pair[0])[1] if lacking else ""
