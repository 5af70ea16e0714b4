"""The blocks of a spec that say how pods are updated, restarted, rescheduled and moved.

No field has a schema default: a stored default would override what a group inherits from its job.
"""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PlainValidator, WithJsonSchema, model_validator

from stowage.api.analysis import Analyses
from stowage.api.base import MAX_COUNT, Count, Duration, FieldError, Model, Text, cel_config, parsed_by, schema
from stowage.api.placement.attributes import parse_attribute
from stowage.api.units import parse_quantity, pod_count

Attempts = Annotated[int, Field(ge=0, le=1000)]
MAX_STEPS = 20
_PERCENT = r"^([1-9][0-9]?|100)%$"


def _check_canaries(value: Any) -> Any:
    if re.fullmatch(_PERCENT, value) if isinstance(value, str) else type(value) is int and 1 <= value <= MAX_COUNT:
        return value
    raise ValueError(f'must be a number from 1 to {MAX_COUNT}, or a share from "1%" to "100%"')


Canaries = Annotated[
    int | str,
    PlainValidator(_check_canaries),
    WithJsonSchema({**schema(int_or_string=True), "pattern": _PERCENT, "minimum": 1, "maximum": MAX_COUNT}),
]


class Step(Model):
    """One stage of a rollout before promotion."""

    canary: Canaries
    """How many canaries run: a number, or a share of the group's pods such as "25%", rounded up."""
    weight: Annotated[int, Field(ge=0, le=100)] | None = None
    """The percentage of routeTemplate's requests that the canaries get. Default: as in the step before, or 0."""
    hold: Duration | None = None
    """How long the step lasts once its canaries are healthy. Default 0s."""
    approve: bool | None = None
    """After the hold, wait until the Deployment's approvedStep reaches this step, counted from 1. Default false."""


class Update(Model):
    """How a new version replaces the old."""

    model_config = cel_config(("!has(self.steps) || !has(self.canary)", "give either canary or steps"))

    max_parallel: Count | None = None
    """How many pods are replaced at a time; 0 replaces all at once. Default 1."""
    canary: Count | None = None
    """How many new pods to try beside the old before promotion. Equal to the count, it is blue/green. Default 0."""
    steps: Annotated[list[Step], Field(min_length=1, max_length=MAX_STEPS)] | None = None
    """In place of canary: growing numbers of canaries. After the last step, the version is promoted."""
    by: Annotated[Text, parsed_by(parse_attribute)] | None = None
    """A node attribute, such as ${node.datacenter}. The pods of one value are updated before those of the next."""
    analysis: Analyses | None = None
    """Tests of the new version, from its first healthy pod to the rollout's end. A group's list replaces its job's."""
    auto_promote: bool | None = None
    """Promote as soon as all canaries are healthy. Default false."""
    auto_revert: bool | None = None
    """Go back to the last stable version when the deployment fails. Default false."""
    health_check: Literal["checks", "task_states"] | None = None
    """checks (the default): a healthy pod is ready. task_states: its containers run, whatever the probes say."""
    min_healthy_time: Duration | None = None
    """How long a pod must be ready, without a restart, to count as healthy. Default 10s."""
    healthy_deadline: Duration | None = None
    """A new pod that is not healthy by then has failed. Default 5m."""
    progress_deadline: Duration | None = None
    """The deployment fails if no further pod turns healthy for this long; 0 turns that off. Default 10m."""
    order: Literal["stop-first", "start-first"] | None = None
    """Whether the old pod stops before its replacement starts (the default), or after that is healthy."""
    delay: Duration | None = None
    """A pause between one pod turning healthy and the next being replaced. Default 0s."""
    max_failure_ratio: Annotated[float, Field(ge=0, le=1)] | None = None
    """The share of the group's pods that may fail without failing the deployment. Default 0."""
    max_restarts: Attempts | None = None
    """A new pod that needs more restarts than this to turn healthy has failed. Default: only `restart` limits them."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.steps and self.canary is not None:
            raise FieldError("steps", "give either canary or steps")
        if self.steps and self.auto_promote is False:
            raise FieldError("autoPromote", "steps end in promotion; to wait for a person, set approve on the last one")
        most: dict[type, int] = {}  # A number and a share can be compared only once the count is known.
        for position, step in enumerate(self.steps or ()):
            amount = pod_count(step.canary, 100)
            if amount < most.get(type(step.canary), 0):
                raise FieldError(f"steps[{position}].canary", "must not be less than in an earlier step")
            most[type(step.canary)] = amount
        return self


class Restart(Model):
    """How often the kubelet may restart a pod's containers in place before the pod has failed."""

    attempts: Attempts | None = None
    """Restarts allowed within the interval. Default 2, and 0 for work that runs to completion."""
    interval: Duration | None = None
    """Counted from the first exit; 0 means for ever. Default 30m, and 24h for work that runs to completion."""
    mode: Literal["fail", "delay"] | None = None
    """When the attempts are spent: fail the pod (the default), or keep restarting it with the kubelet's back-off."""


class Reschedule(Model):
    """How a failed pod is replaced, on another node if there is one."""

    unlimited: bool | None = None
    """Never give up. The default for services, unless attempts is set."""
    attempts: Attempts | None = None
    """Replacements allowed within the interval. Default 0."""
    interval: Duration | None = None
    """How far back attempts are counted; 0 (the default) counts them all."""
    delay: Duration | None = None
    """The wait before the first replacement. Default 30s, and 5s for work that runs to completion."""
    delay_function: Literal["constant", "exponential", "fibonacci"] | None = None
    """How the wait grows. Default exponential, and constant for work that runs to completion."""
    max_delay: Duration | None = None
    """The most that the wait grows to. Default 1h."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.unlimited and self.attempts:
            raise FieldError("attempts", "has no effect while unlimited is true")
        return self


class Migrate(Model):
    """How pods are moved, as off a draining node."""

    max_parallel: Annotated[Count, Field(ge=1)] | None = None
    """How many pods move at a time. Default 1."""
    min_healthy_time: Duration | None = None
    """How long the replacement must be ready before the old pod stops. Default 10s."""
    healthy_deadline: Duration | None = None
    """A replacement that is not healthy by then is reported, and no longer holds up the other moves. Default 5m."""
    order: Literal["stop-first", "start-first"] | None = None
    """Whether the old pod stops before its replacement starts, or after that is healthy.

    Default start-first, but stop-first for a pod that writes to a host path or an inline network volume. A pod with
    a single-writer claim or a sticky disk always stops first.
    """


class Disconnect(Model):
    """What happens to pods whose node stops answering."""

    lost_after: Duration | None = None
    """How long after its node is marked down a pod is lost. Default 30s."""
    replace: bool | None = None
    """Replace a lost pod although it may still run. Default true, but false for a pod with a writable claim."""


class EphemeralDisk(Model):
    """Scratch space: the volume `ephemeral-disk`, at /alloc/data in containers that do not mount it themselves."""

    size: Annotated[str, Field(max_length=32)] | None = None
    """Reserved on the node, and the most that the pod may write. Default 300Mi."""
    sticky: bool | None = None
    """A replacement prefers the same node, and finds the files there."""
    migrate: bool | None = None
    """The files follow a replacement to another node, if the old one can be reached. Implies sticky."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        try:
            if self.size is not None and parse_quantity("storage", self.size) < 1 << 20:
                raise ValueError(f"{self.size} is less than 1Mi; is its unit missing?")
        except ValueError as error:
            raise FieldError("size", str(error)) from None
        return self
