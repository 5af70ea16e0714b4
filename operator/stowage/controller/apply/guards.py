"""Creating and deleting the disruption budget that guards a workload's pods. `scheduler/budgets.py` says why."""

from functools import partial

from stowage.controller.writer import Writer
from stowage.kube.client import ApiError
from stowage.kube.resources import BUDGETS
from stowage.scheduler.budgets import guard_manifest, guard_name, needs_guard
from stowage.scheduler.plan import Plan


async def sync_guard(writer: Writer, plan: Plan) -> list[str]:
    """Return a warning if the API server refuses. That must not keep the rest of the plan from being written."""
    workload, snapshot, client = plan.workload, writer.cache.snapshot, writer.client
    namespace, name = workload.namespace, guard_name(workload)
    wanted = needs_guard(snapshot, plan)
    if wanted == any(budget.name == name for budget in snapshot.budgets(namespace)):
        return []
    create = partial(client.create, BUDGETS.path(namespace), guard_manifest(workload))
    try:
        await writer.within(namespace).write(
            create if wanted else partial(client.delete, BUDGETS.path(namespace, name))
        )
    except ApiError as error:
        if error.code != 409:
            return [f"the disruption budget {name} cannot be {'created' if wanted else 'deleted'}: {error}"]
    return []
