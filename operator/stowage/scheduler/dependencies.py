"""Start order: a workload gets its first version only when those that it depends on are Ready or Complete."""

from stowage.cluster.snapshot import Snapshot
from stowage.model.workloads.settings import Dependency
from stowage.model.workloads.workload import Workload
from stowage.scheduler.context import Context
from stowage.scheduler.plan import Wait

_Name = tuple[str, str]  # Kind and name.


def check_dependencies(context: Context) -> tuple[Wait | None, tuple[_Name, ...]]:
    """Return why the workload cannot have its first start yet, and the workloads whose changes could end that."""
    snapshot, workload = context.snapshot, context.workload
    if not workload.depends_on or _has_started(snapshot, workload):
        return None, ()
    if context.stopped:
        return Wait("Stopped", "spec.stop is set"), ()
    unmet = [problem for other in workload.depends_on if (problem := _unmet(snapshot, workload.namespace, other))]
    if not unmet:
        return None, ()
    reached, cycle = _follow(snapshot, workload)
    if cycle:
        path = " -> ".join(f"{kind} {name}" for kind, name in cycle)
        return Wait("DependencyCycle", f"these wait for each other, so none can start: {path}"), reached
    return Wait("WaitingForDependencies", f"waiting for {'; '.join(unmet)}"), reached


def _has_started(snapshot: Snapshot, workload: Workload) -> bool:
    return bool(snapshot.revisions(workload) or snapshot.pods_of(workload))


def _unmet(snapshot: Snapshot, namespace: str, dependency: Dependency) -> str:
    kind, name, wanted = dependency
    other, what = snapshot.workload(kind, namespace, name), f"{kind} {name} to be {wanted}"
    if other is None or other.deleting:
        return f"{what} (it does not exist)"
    if wanted == "Complete" and other.spec and not other.spec.to_completion:
        return f"{what} (it never completes: wait for Ready instead)"
    for condition in other.status.get("conditions") or ():
        if condition["type"] == wanted and condition.get("observedGeneration") == other.generation:
            return "" if condition["status"] == "True" else f"{what} (it is {condition['reason']})"
    return what


def _follow(snapshot: Snapshot, workload: Workload) -> tuple[tuple[_Name, ...], list[_Name]]:
    """Return all that the workload waits for, directly or not, and the shortest cycle back to it if there is one."""
    start = workload.kind, workload.name
    reached_from: dict[_Name, _Name] = {}
    queue = [workload]
    for dependent in queue:
        for kind, name, _ in dependent.depends_on:
            if (kind, name) not in reached_from:
                reached_from[kind, name] = dependent.kind, dependent.name
                other = snapshot.workload(kind, workload.namespace, name)
                if other and (kind, name) != start and not _has_started(snapshot, other):
                    queue.append(other)
    cycle = [start, reached_from[start]] if start in reached_from else []
    while cycle and cycle[-1] != start:
        cycle.append(reached_from[cycle[-1]])
    return tuple(reached_from), cycle[::-1]
