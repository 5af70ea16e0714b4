"""Converts `depends_on`. Swarm ignores that key, so it must never block a stack that ran there."""

from collections.abc import Mapping
from graphlib import CycleError, TopologicalSorter

from stowage.importers.findings import Code, Place
from stowage.importers.swarm.compose.entry import Entry
from stowage.importers.swarm.draft import Draft, Stack

_COMPLETED = "service_completed_successfully"
_CONDITIONS = ("service_started", "service_healthy", _COMPLETED)

Dependencies = dict[str, dict[str, tuple[str, Place]]]
"""For each service, the services that it waits for, with the condition and where that is written."""


def read_dependencies(stack: Stack, services: Mapping[str, Entry]) -> Dependencies:
    found: Dependencies = {}
    for key, service in services.items():
        found[key] = {}
        for other, entry in service.mapping().get("depends_on", service.holding(None)).pairs().items():
            fields = entry.fields(stack.report, ("condition", "required", "restart"))
            condition = fields.get("condition", entry.holding(_CONDITIONS[0])).choice(*_CONDITIONS)
            if "restart" in fields and fields["restart"].boolean():
                stack.report.warn(
                    fields["restart"].place, f"an update of {other} does not restart {key}", code=Code.NOTE
                )
            if other not in services:
                stack.report.warn(
                    entry.place, f"{key} does not wait for {other}, which the stack does not run", code=Code.NOTE
                )
            elif "required" in fields and not fields["required"].boolean():
                stack.report.warn(
                    entry.place, f"{key} does not wait for {other}, which is not required", code=Code.NOTE
                )
            else:
                found[key][other] = (condition, entry.place)
    while cycle := _cycle(found):
        other, key = cycle[:2]
        stack.report.warn(
            found[key].pop(other)[1], f"{key} does not wait for {other}, which in turn waits for it", code=Code.NOTE
        )
    return found


def awaited_to_complete(dependencies: Dependencies) -> set[str]:
    return {key for awaited in dependencies.values() for key, (how, _) in awaited.items() if how == _COMPLETED}


def set_dependencies(stack: Stack, dependencies: Dependencies, drafts: Mapping[str, Draft]) -> None:
    for key, awaited in dependencies.items():
        for other_key, (condition, place) in awaited.items():
            other = drafts[other_key]
            if condition == _COMPLETED and not other.is_job:
                stack.report.refuse(place, f"{other_key} never completes", "give it the mode replicated-job")
            elif condition != _COMPLETED and not _keeps_running(other, condition):
                stack.report.warn(place, f"{key} does not wait for {other_key}, which need not stay up", code=Code.NOTE)
            else:
                state = "Complete" if condition == _COMPLETED else "Ready"
                rule = {"kind": "Service", "name": other.name, "condition": state}
                drafts[key].spec.setdefault("dependsOn", []).append(rule)


def _keeps_running(draft: Draft, condition: str) -> bool:
    may_exit = "restartPolicy" in draft.pod and condition != "service_healthy"
    return not (draft.is_job or may_exit or draft.spec.get("replicas") == 0)


def _cycle(dependencies: Dependencies) -> list[str]:
    try:
        TopologicalSorter(dependencies).prepare()
    except CycleError as error:
        return list(error.args[1])
    return []
