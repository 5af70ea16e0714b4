"""The keys of the JSON that Stowage keeps in annotations. Running clusters hold them, so none may ever change.

Each table maps the Python name of a field to its stored key. To rename a field, change only the left side.
The records that a deploy writes are subclasses of `traffic.transitions.Stored`, whose field names are their keys.
"""

from pydantic import ConfigDict

# Record, in stowage.dev/record on a pod.
RECORD = {
    "group": "group",
    "index": "index",
    "node": "node",
    "template": "template",
    "run": "run",
    "attempt": "attempt",
    "replaces": "replaces",
    "copied_rules": "carried",  # A list of [key, operator, values].
    "retries": "retries",
    "failures_in_a_row": "streak",
    "disruptions_in_a_row": "setbacks",
    "avoid": "avoid",
    "exits_seen": "exitsSeen",
    "exits_before_interval": "exitsBefore",
    "interval_started": "exitsSince",
    "failed_at": "failedAt",
    "healthy_since": "watchedSince",
    "run_id": "tick",
    "cause": "cause",
    "healthy_in_version": "proven",
}
# Rollout, in stowage.dev/rollout on a ControllerRevision.
ROLLOUT = {
    "state": "state",
    "message": "message",
    "stable": "stable",
    "started": "started",
    "canary_groups": "canaryGroups",
    "promoted": "promoted",
    "paused_by_user": "pausedByHand",
    "failed_by_user": "byHand",
    "revert": "revert",
    "pauses": "pauses",
    "most_placed": "mostPlaced",
    "progress_at": "progressAt",
    "failures": "failures",
    "healthy_slots": "proven",
    "settings": "settings",
    "steps": "steps",
    "approved_step": "approvedStep",
    "analysis": "analysis",
    "zones": "zones",
    "zone_slots": "zoneSlots",
    "series": "series",
}
# These are left out while they are empty, so a rollout that uses none of them is stored as it always was.
OPTIONAL_IN_ROLLOUT = ("steps", "approvedStep", "analysis", "zones", "zoneSlots", "series")
# Settings, inside a Rollout. The schedule is [expression or list of crons, time zone, allow overlap].
SETTINGS = {"counts": "counts", "stop": "stop", "schedule": "schedule", "auto_rebalance": "rebalance"}
# SchedulerConfig, in stowage.dev/tuning on the operator's Lease.
SCHEDULER_CONFIG = {
    "max_waiting_pods": "max_waiting_pods",
    "preemption": "preemption",
    "preemption_gap": "preemption_gap",
    "kept_pods": "kept_pods",
    "kept_versions": "kept_versions",
    "sticky_disks": "sticky_disks",
    "disk_namespace": "disk_namespace",
    "helper_image": "helper_image",
}


def stored_under(keys: dict[str, str]) -> ConfigDict:
    """Make pydantic read and write a dataclass under these keys. The fields of a nested tuple need none."""
    return ConfigDict(alias_generator=lambda name: keys.get(name, name), serialize_by_alias=True, defer_build=True)
