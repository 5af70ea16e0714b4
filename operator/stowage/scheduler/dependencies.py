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
    direct = [(each.kind, each.name) for each in workload.depends_on]
    others = (snapshot.workload(kind, workload.namespace, name) for kind, name in direct)
    unmet = list(filter(None, map(_unmet, workload.depends_on, others)))
    if not unmet:
        return None, ()
    _, cycle = _follow(snapshot, workload)
    waits_on = tuple(dict.fromkeys(direct + cycle))
    if cycle:
        path = " -> ".join(f"{kind} {name}" for kind, name in cycle)
        return Wait("DependencyCycle", f"these wait for each other, so none can start: {path}"), waits_on
    return Wait("WaitingForDependencies", f"waiting for {'; '.join(unmet)}"), waits_on


def could_change_wait(snapshot: Snapshot, waiter: Workload, old: Workload | None, new: Workload | None) -> bool:
    """Whether the change to a workload that the waiter's plan named could end its wait, or alter the reason."""
    if not (old and new) or old.depends_on != new.depends_on or _has_started(snapshot, waiter):
        return True
    direct = [each for each in waiter.depends_on if (each.kind, each.name) == (new.kind, new.name)]
    if not direct:
        return _has_started(snapshot, new)  # That breaks the cycle which they share.
    return any(_unmet(each, old) != _unmet(each, new) for each in direct)


def on_new_cycle(snapshot: Snapshot, old: Workload | None, new: Workload) -> list[Workload]:
    """Return at least the workloads on any cycle that this change to `dependsOn` has closed."""
    if (old and old.depends_on == new.depends_on) or not new.depends_on or _has_started(snapshot, new):
        return []
    waiting, cycle = _follow(snapshot, new)
    return waiting if cycle else []


def _has_started(snapshot: Snapshot, workload: Workload) -> bool:
    return bool(snapshot.revisions(workload) or snapshot.pods_of(workload))


def _unmet(dependency: Dependency, other: Workload | None) -> str:
    kind, name, wanted = dependency
    what = f"{kind} {name} to be {wanted}"
    if other is None or other.deleting:
        return f"{what} (it does not exist)"
    if wanted == "Complete" and other.spec and not other.spec.to_completion:
        return f"{what} (it never completes: wait for Ready instead)"
    for condition in other.status.get("conditions") or ():
        if condition["type"] == wanted and condition.get("observedGeneration") == other.generation:
            return "" if condition["status"] == "True" else f"{what} (it is {condition['reason']})"
    return what


def _follow(snapshot: Snapshot, workload: Workload) -> tuple[list[Workload], list[_Name]]:
    """Return the unstarted workloads that this one waits for, directly or not, and the shortest cycle back to it."""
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
    return queue[1:], cycle[::-1]
