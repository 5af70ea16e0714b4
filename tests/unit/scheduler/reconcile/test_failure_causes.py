"""A failure is reported with its first real cause, and soon."""

import pytest

from stowage.model.failures import read_failure
from stowage.whatif import simulation
from tests.support.objects import template
from tests.unit.scheduler.cases import V2, release, state, web

CRASHED = {"terminated": {"exitCode": 3, "message": "one\ntwo\n\nthree\nno database\n"}}
KILLED = {"terminated": {"exitCode": 137, "reason": "ContainerStatusUnknown"}}
DEADLINE = {"phase": "Failed", "reason": "DeadlineExceeded", "message": "active longer than the deadline"}
EXITED = "container app exited with 3: two | three | no database"


def status(state, last=None, ready=False, **pod):
    container = {"name": "app", "image": "app:9", "ready": ready, "state": state, "lastState": last or {}}
    return {"phase": "Running", "containerStatuses": [container], **pod}


def waiting(reason, message=""):
    return {"waiting": {"reason": reason, "message": message}}


@pytest.mark.parametrize(
    ("reported", "cause"),
    [
        (status(CRASHED), EXITED),
        (status(waiting("CrashLoopBackOff"), CRASHED), EXITED),
        (status(KILLED, CRASHED, **DEADLINE), EXITED),
        (status(KILLED, **DEADLINE), "active longer than the deadline"),
        (status({"running": {}}, CRASHED, ready=True), ""),
        (status({"terminated": {"exitCode": 0}}, CRASHED), ""),
        (status(waiting("CrashLoopBackOff"), {"terminated": {"exitCode": 0}}), "container app exited with 0"),
        (
            status({"terminated": {"exitCode": 137, "reason": "OOMKilled"}}),
            "container app exited with 137 (out of memory)",
        ),
        (status(waiting("ContainerCreating")), ""),
        (status(waiting("ErrImagePull", "not found")), "image app:9 cannot be pulled: not found"),
        (
            status(waiting("ImagePullBackOff", 'Back-off pulling image "app:9": ErrImagePull: not found')),
            "image app:9 cannot be pulled: not found",
        ),
        (
            status(waiting("CreateContainerConfigError", 'secret "db" not found')),
            'container app cannot start: secret "db" not found',
        ),
    ],
)
def test_the_cause_is_read_from_a_pods_status(reported, cause):
    assert read_failure(reported) == cause


def test_a_long_log_keeps_its_end():
    cause = read_failure(status({"terminated": {"exitCode": 1, "message": "x" * 4000 + " the end"}}))
    assert (len(cause) <= 400, cause.endswith("the end")) == (True, True)


def test_the_cause_outlives_the_halt_and_reaches_the_deployment_the_status_and_the_event():
    world = web(1, restart={"attempts": 0}, reschedule={"delay": "1h"})
    release(world)
    world.run_until(lambda: any(pod.ready for pod in world.pods(image=V2)))
    [pod] = world.pods(image=V2)

    with world.operator_down():
        world.exit(pod, 3)
        simulation.change(world.snapshot, pod, failure=EXITED)
    simulation.change(world.snapshot, pod, failure=DEADLINE["message"])
    world.react()

    assert world.deployment()["message"] == f"{pod.name} failed: {EXITED}"
    assert EXITED in world.condition("Ready")["message"]
    assert [event.message.endswith(EXITED) for event in world.events() if event.reason == "PodFailed"] == [True]
    assert world.snapshot.pods.get(pod.key).record.cause == EXITED


@pytest.mark.parametrize(("allowed", "within"), [(2, range(60)), (None, range(300, 400))])
def test_max_restarts_fails_an_update_whose_pods_restart_without_limit(allowed, within):
    world = web(2, restart={"mode": "delay"}, update={"maxRestarts": allowed})
    world.behave(V2, exits_after=1, exit_code=1)
    world.edit(template=template(V2, restartPolicy="OnFailure"))

    assert int(world.run_until(lambda: state(world) == "failed")) in within
