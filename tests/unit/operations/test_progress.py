"""When following a workload goes on, and how it ends."""

import pytest

from stowage.operations.workloads.progress import State, assess
from tests.support.objects import service


def workload(reason, *, generation=1, replicas=2, updated=2, complete=False):
    conditions = [{"type": "Ready", "reason": reason, "message": "why"}]
    conditions += [{"type": "Complete", "message": "0 of 2 completed"}] * complete
    groups = [{"placed": 2, "updated": updated}]
    status = {"observedGeneration": 1, "desired": 2, "replicas": replicas, "groups": groups, "conditions": conditions}
    return service() | {"metadata": {"name": "web", "generation": generation}, "status": status}


def deployment(state, healthy=2, **spec):
    return {"spec": spec, "status": {"state": state, "placed": 2, "healthy": healthy}}


@pytest.mark.parametrize(
    ("document", "rollout", "state"),
    [
        (workload("Ready", generation=2), deployment("successful"), State.UNOBSERVED),
        (workload("Ready"), deployment("successful"), State.READY),
        (workload("Ready", complete=True), None, State.RUNNING),
        (workload("Reverted"), deployment("running"), State.REVERTING),
        (workload("Reverted"), deployment("successful"), State.REVERTED),
        (workload("AwaitingPromotion"), deployment("running"), State.AWAITING_PROMOTION),
        (workload("AwaitingPromotion"), deployment("running", promote=True), State.DEPLOYING),
        (workload("Blocked"), deployment("successful"), State.BLOCKED),
        (workload("Blocked"), deployment("running", healthy=1), State.DEPLOYING),
        (workload("Blocked", updated=1), deployment("running"), State.DEPLOYING),
        (workload("Scheduled", complete=True), None, State.SCHEDULED),
        (workload("WaitingForDependencies"), None, State.WAITING),
        (workload("Stopped"), None, State.STOPPING),
        (workload("Stopped", replicas=0), None, State.STOPPED),
    ],
)
def test_the_status_says_how_a_workload_stands(document, rollout, state):
    assert assess(document, rollout).state is state


@pytest.mark.parametrize(("state", "message"), [("failed", "its last evaluation failed: no answer"), ("complete", "")])
def test_a_workload_that_the_operator_cannot_evaluate_says_why(state, message):
    document = workload("Ready", generation=2)
    document["status"]["evaluations"] = [{"state": state, "message": "no answer"}]
    assert assess(document, None)[1:3] == (State.UNOBSERVED, message)


@pytest.mark.parametrize("reason", ["AwaitingPromotion", "Deploying"])
@pytest.mark.parametrize(
    ("healthy", "stored", "shown"),
    [
        (2, "2 of 2 canaries healthy; waiting for promotion", "promoting the canaries"),
        (1, "promotion refused: only 1 of 2 canaries healthy", "promotion refused: only 1 of 2 canaries healthy"),
    ],
)
def test_a_promoted_deployment_is_not_said_to_wait_for_promotion(reason, healthy, stored, shown):
    rollout = deployment("running", healthy, promote=True)
    rollout["status"] |= {"awaitingPromotion": True, "desired": 2, "message": stored}
    assert assess(workload(reason), rollout)[1:3] == (State.DEPLOYING, shown)
