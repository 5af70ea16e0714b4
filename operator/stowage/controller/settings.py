"""The operator's settings. Each is a flag of `stowage operator`, and a value of the chart under `operator`."""

from functools import partial
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from stowage.api.names import DNS_LABEL
from stowage.api.units import parse_duration
from stowage.controller.analysis.prometheus import check_url
from stowage.model.scheduler_config import SchedulerConfig


def _at_least(shortest: str, text: str) -> str:
    if parse_duration(text) < parse_duration(shortest):
        raise ValueError(f"must be at least {shortest}")
    return text


Period = Annotated[str, AfterValidator(partial(_at_least, "2s"))]


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True)

    http_port: Annotated[int, Field(ge=0, le=65535)] = 8080
    """The port for /metrics, /healthz and /readyz. 0 turns them off."""
    http_address: str = ""
    """The address to serve them on. Default: all addresses in a pod, else loopback."""
    lease_namespace: str = ""
    """Where the leader's Lease is. Default: the pod's or the context's namespace."""
    lease_duration: Period = "15s"
    """How long a standby waits for a silent leader."""
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    """The least severe messages to log."""
    log_format: Literal["json", "text"] = "json"
    """How to write the log."""
    max_waiting_pods: Annotated[int, Field(ge=0, le=20_000)] = SchedulerConfig.max_waiting_pods
    """The most Pending pods that a group keeps while they fit nowhere. The rest are only counted."""
    preemption: bool = SchedulerConfig.preemption
    """Let work that fits nowhere evict work of a lower priority."""
    preemption_gap: Annotated[int, Field(ge=1, le=99)] = SchedulerConfig.preemption_gap
    """How much lower a victim's priority must be."""
    kept_pods: Annotated[int, Field(ge=0, le=1000)] = SchedulerConfig.kept_pods
    """How many failed pods, and how many completed ones, each group keeps for their logs."""
    kept_versions: Annotated[int, Field(ge=1, le=1000)] = SchedulerConfig.kept_versions
    """How many versions each workload keeps, beside the last stable one and those still running."""
    sticky_disks: bool = SchedulerConfig.sticky_disks
    """Honour ephemeralDisk.sticky and migrate. They need `stowage disk-agent` on every node, which the chart adds."""
    disk_namespace: Annotated[str, Field(pattern=DNS_LABEL, max_length=63)] = SchedulerConfig.disk_namespace
    """Where the disk agents and the disks' Leases are."""
    helper_image: str = ""
    """The image of the helper that renders templates and fetches artifacts in pods. Default: the operator's own."""
    prometheus_url: Annotated[str, AfterValidator(check_url)] = ""
    """The Prometheus that answers the queries of update.analysis. Without it, none passes."""
    write_concurrency: Annotated[int, Field(ge=1, le=1000)] = 32
    """The most writes to the API server in flight."""
    direct_binding: bool = True
    """Create pods already bound, once an earlier pod has shown that admission leaves them as planned."""
    resync_period: Period = "1m"
    """How often Stowage's own kinds are checked against a full list."""
    evaluation_limit: Annotated[str, AfterValidator(partial(_at_least, "100ms"))] = "1s"
    """The most processor time that one evaluation may take. It never gets more than a third of the Lease's duration."""

    @property
    def evaluation_seconds(self) -> float:
        return min(parse_duration(self.evaluation_limit), parse_duration(self.lease_duration) / 3)

    @property
    def scheduler_config(self) -> SchedulerConfig:
        values = {name: getattr(self, name) for name in SchedulerConfig.__dataclass_fields__}
        values["helper_image"] = self.helper_image or SchedulerConfig.helper_image
        return SchedulerConfig(**values)
