"""Places a run of like pods. The first has been through every check, so the others need only a node and a name."""

from collections import deque
from collections.abc import Iterator

from stowage.api.names import INDEX_LABEL
from stowage.model.pod import Pod
from stowage.scheduler.placement.placer import Placer
from stowage.scheduler.placement.quota import QuotaLeft
from stowage.scheduler.plan import Order, Placement, WantedPod

_NAME, _NODE, _LABELS, _RECORD = map(Pod._fields.index, ("name", "node", "labels", "record"))


def is_plain(want: WantedPod) -> bool:
    """Whether it is a new pod that replaces none, and has no node to go to or to avoid."""
    tied = want.pod or want.predecessors or want.prefer or want.record.node or want.record.avoid
    return not tied and want.order is not Order.STOP_FIRST


def place_series(placer: Placer, first: Placement, waiting: deque[WantedPod], quota: QuotaLeft) -> Iterator[Placement]:
    """Take pods from the front of `waiting` and place them, for as long as they are like the first, and fit."""
    factory, canary, shape, labels = first.want.factory, first.want.canary, first.pod.shape, first.pod.labels
    fields = list(first.pod)  # Changing these is three times as quick as `_replace`.
    while waiting:
        want = waiting[0]
        slot = want.record.index
        if want.factory is not factory or want.canary != canary or not is_plain(want) or placer.has_slot(slot):
            return
        if not (quota.allows(shape) and (explanation := placer.choose())):
            return
        fields[_NAME], fields[_RECORD], fields[_NODE] = want.name, want.record, explanation.ranking[0].node
        fields[_LABELS] = {**labels, INDEX_LABEL: str(slot)}
        pod = Pod._make(fields)
        quota.charge(shape)
        placer.add(pod, slot)
        yield Placement(waiting.popleft(), pod, explanation)
