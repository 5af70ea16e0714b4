"""What every step of one evaluation shares."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

from stowage.model.confidential import confidential_values, without_values
from stowage.model.manifests import Recipe, pod_spec
from stowage.model.requests import with_defaults
from stowage.model.shape import Shape, read_shape
from stowage.model.snapshot import Admission, Snapshot
from stowage.model.workload import Workload
from stowage.scheduler.plan import Plan


def unlimited() -> float:
    return math.inf


@dataclass
class Context:
    snapshot: Snapshot
    workload: Workload
    now: float
    plan: Plan
    time_left: Callable[[], float] = unlimited  # In seconds, for this evaluation.
    _admitted: dict[tuple[str, int], tuple[Recipe, Shape, str, str]] = field(default_factory=dict)

    @property
    def stopped(self) -> bool:
        return self.plan.stopped

    def reached(self, time: float) -> bool:
        """Whether that time has come. If not, the workload is looked at again when it does."""
        if time > self.now:
            self.plan.wake(time)
        return time <= self.now

    def shape(self, recipe: Recipe) -> Shape:
        """As admission makes it; without a dry run, as the template and the namespace's LimitRanges say."""
        return self._admission(recipe)[1]

    def refusal(self, recipe: Recipe) -> str:
        return self._admission(recipe)[2]

    def outage(self, recipe: Recipe) -> str:
        return self._admission(recipe)[3]

    def obstacle(self, recipe: Recipe) -> str:
        """Why no pod can be created from this recipe now, or nothing."""
        return self.refusal(recipe) or self.outage(recipe)

    def _admission(self, recipe: Recipe) -> tuple[Recipe, Shape, str, str]:
        key = recipe.group.name, recipe.version
        if key not in self._admitted or self._admitted[key][0].group is not recipe.group:
            namespace, known = self.workload.namespace, self.snapshot.admissions.get(self.workload.uid)
            shape, refusal, outage = (known and known.get(recipe.fingerprint())) or Admission()
            if shape is None:
                shape = read_shape(
                    with_defaults(pod_spec(recipe), self.snapshot.limit_ranges(namespace)), {}, namespace
                )
            if shape.uses_devices:
                refusal = f"{recipe.group.path}.template.spec.resourceClaims: added by admission, and not supported"
            elif shape.gang_field:
                refusal = f"{recipe.group.path}.template.spec.{shape.gang_field}: gang scheduling is not supported"
            elif shape.inline_disks:
                where, kind = f"{recipe.group.path}.template.spec.volumes", shape.inline_disks[0].kind
                refusal = f"{where}: an inline {kind} disk is added by admission, and not supported"
            if refusal:
                # A policy may quote what it refuses, and the refusal goes into the status, events and plans.
                refusal = without_values(refusal, confidential_values(recipe.group.template))
            self._admitted[key] = recipe, shape, refusal, outage
        return self._admitted[key]
