"""What should happen to one fleet now. Each step leaves alone the seats that an earlier one has dealt with."""

from stowage.api import names
from stowage.scheduler.plan import PodPatch
from stowage.scheduler.reconcile import canaries, garbage, moves, stops, updates
from stowage.scheduler.reconcile.new_pods import Filler
from stowage.scheduler.rollout.progress import Progress
from stowage.scheduler.state.group import Fleet


def tend(fleet: Fleet, progress: Progress) -> Filler:
    filler = Filler(fleet)
    stops.clear_out(filler)
    canaries.tend(filler)
    filler.fill_empty_seats()
    updates.hand_over(filler)
    if fleet.rolling:
        updates.roll(filler, progress)
    moves.hand_over(filler)
    if fleet.spec.type == "service":
        moves.leave_draining_nodes(filler)
    _relabel(filler)
    for member in progress.to_mark if fleet.rollout.active else ():
        member.record = member.record._replace(proven=fleet.factory.version)
    garbage.tidy(fleet)
    return filler


def _relabel(filler: Filler) -> None:
    """Pods that a version leaves in place become that version's. Promoted canaries join the stable track."""
    fleet = filler.fleet
    adopting, version = fleet.promoted and not fleet.rollout.abandoned, fleet.factory.version
    # Selectors go by these, so any that was taken off is put back.
    selector = fleet.context.workload.selector
    for seat in fleet.seats + fleet.parked:
        for member in (seat.holder, seat.outgoing, seat.canary):
            if member is None or member.pod.name in filler.stopped:
                continue
            identity = selector | {names.GROUP_LABEL: member.record.group}
            labels = {key: value for key, value in identity.items() if member.pod.labels.get(key) != value}
            if member.pod.labels.get(names.TRACK_LABEL) != "stable" and member is not seat.canary:
                labels[names.TRACK_LABEL] = "stable"
            if (adopting or member is seat.canary) and not member.outdated and member.pod.version != version:
                labels[names.VERSION_LABEL] = str(version)
            if labels:
                fleet.context.plan.patches.append(PodPatch(member.pod, labels))
