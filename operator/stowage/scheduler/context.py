"""What every step of one evaluation shares."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

from stowage.cluster.snapshot import Admission, Snapshot
from stowage.model.redaction import confidential_values, without_values
from stowage.model.requests import with_defaults
from stowage.model.shape import Shape, read_shape
from stowage.model.workloads.manifests import PodFactory, pod_spec
from stowage.model.workloads.workload import Workload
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
    _admitted: dict[tuple[str, int], tuple[PodFactory, Shape, str, str]] = field(default_factory=dict)

    @property
    def stopped(self) -> bool:
        return self.plan.stopped

    def reached(self, time: float) -> bool:
        """Whether that time has come. If not, the workload is looked at again when it does."""
        if time > self.now:
            self.plan.wake(time)
        return time <= self.now

    def shape(self, factory: PodFactory) -> Shape:
        """As admission makes it; without a dry run, as the template and the namespace's LimitRanges say."""
        return self._admission(factory)[1]

    def refusal(self, factory: PodFactory) -> str:
        return self._admission(factory)[2]

    def outage(self, factory: PodFactory) -> str:
        return self._admission(factory)[3]

    def obstacle(self, factory: PodFactory) -> str:
        """Why no pod can be created from this recipe now, or nothing."""
        return self.refusal(factory) or self.outage(factory)

    def _admission(self, factory: PodFactory) -> tuple[PodFactory, Shape, str, str]:
        key = factory.group.name, factory.version
        if key not in self._admitted or self._admitted[key][0].group is not factory.group:
            namespace, known = self.workload.namespace, self.snapshot.admissions.get(self.workload.uid)
            shape, refusal, outage = (known and known.get(factory.fingerprint())) or Admission()
            if shape is None:
                shape = read_shape(
                    with_defaults(pod_spec(factory), self.snapshot.limit_ranges(namespace)), {}, namespace
                )
            if shape.uses_devices:
                refusal = f"{factory.group.path}.template.spec.resourceClaims: added by admission, and not supported"
            elif shape.gang_field:
                refusal = f"{factory.group.path}.template.spec.{shape.gang_field}: gang scheduling is not supported"
            elif shape.inline_disks:
                where, kind = f"{factory.group.path}.template.spec.volumes", shape.inline_disks[0].kind
                refusal = f"{where}: an inline {kind} disk is added by admission, and not supported"
            if refusal:
                # A policy may quote what it refuses, and the refusal goes into the status, events and plans.
                refusal = without_values(refusal, confidential_values(factory.group.template))
            self._admitted[key] = factory, shape, refusal, outage
        return self._admitted[key]
