"""The reschedule policy: when a slot whose pod has ended gets the next one, and which history that pod inherits."""

from typing import NamedTuple

from stowage.model.record import Record
from stowage.model.workloads.policies import Reschedule
from stowage.scheduler.state.allocation import Allocation, State

_NODES_REMEMBERED = 5
_MAX_DISRUPTION_DELAY = 30.0


class Retry(NamedTuple):
    at: float | None  # None: never.
    record: Record
    exhausted: bool = False  # The attempts are used up; `at` is when the interval gives one back.


def inherit(record: Record, earlier: Record) -> Record:
    return record._replace(
        retries=earlier.retries,
        failures_in_a_row=earlier.failures_in_a_row,
        disruptions_in_a_row=earlier.disruptions_in_a_row,
        avoid=earlier.avoid,
    )


def retry_after(last: Allocation, policy: Reschedule, record: Record) -> Retry:
    """Return when `last` may be replaced, and the next pod's `record` with the slot's history added."""
    record = inherit(record, last.record)
    if last.state not in (State.FAILED, State.DISRUPTED):
        return Retry(0.0, record._replace(avoid=()) if last.pod.node else record)
    ended = last.ended_at
    lifetime = ended - (last.pod.bound_at or last.pod.created)
    avoid = (*(node for node in record.avoid if node != last.pod.node), last.pod.node)[-_NODES_REMEMBERED:]
    if last.state is State.DISRUPTED:
        disruptions = 0 if lifetime > 10 * _MAX_DISRUPTION_DELAY else record.disruptions_in_a_row
        delay = min(2.0 ** min(disruptions, 10), _MAX_DISRUPTION_DELAY)
        return Retry(ended + delay, record._replace(disruptions_in_a_row=disruptions + 1, avoid=avoid))

    failures = 0 if lifetime > policy.max_delay else record.failures_in_a_row
    at = ended + _delay(policy, failures)
    record = record._replace(failures_in_a_row=failures + 1, disruptions_in_a_row=0, avoid=avoid)
    if policy.unlimited:
        return Retry(at, record)
    recent = [time for time in record.retries if not policy.interval or time > ended - policy.interval]
    record = record._replace(retries=(*recent, ended)[-max(policy.attempts, 1) :])
    if len(recent) < policy.attempts:
        return Retry(at, record)
    freed = max(at, recent[-policy.attempts] + policy.interval) if policy.attempts and policy.interval else None
    return Retry(freed, record, exhausted=True)


def _delay(policy: Reschedule, failures: int) -> float:
    if policy.delay_function == "constant":
        return policy.delay
    factor, following = 1, 1 if policy.delay_function == "fibonacci" else 2
    for _ in range(min(failures, 64)):
        factor, following = following, factor + following if policy.delay_function == "fibonacci" else 2 * following
    return min(policy.delay * factor, max(policy.max_delay, policy.delay))
