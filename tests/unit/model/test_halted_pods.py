"""A pod's failure never tells of the halt, nor repeats a password."""

import pytest

from stowage.model.pod import read_pod
from tests.support.maps import allocation

DEADLINE = {"phase": "Failed", "reason": "DeadlineExceeded", "message": "Pod was active longer than the deadline"}


@pytest.mark.parametrize("halt", [DEADLINE, {"phase": "Failed"}], ids=["by a deadline", "by deletion"])
@pytest.mark.parametrize(
    ("earlier", "last", "failure"),
    [(3, 137, "container app exited with 3"), (None, 3, "container app exited with 3"), (None, 137, "")],
)
def test_a_halted_pod_whose_record_has_no_cause_gives_only_its_own_exit(halt, earlier, last, failure):
    pod = allocation("p", "a")
    pod["metadata"]["annotations"] = {"stowage.dev/record": '{"failedAt": 1}'}
    before, now = ({"terminated": {"exitCode": code}} if code else {} for code in (earlier, last))
    pod["status"] = halt | {"containerStatuses": [{"name": "app", "lastState": before, "state": now}]}
    assert read_pod(pod).failure == failure


def test_the_failure_of_a_hook_leaves_out_its_command():
    pod = allocation("p", "a")
    pod["spec"]["containers"][0]["lifecycle"] = {"postStart": {"exec": {"command": ["login", "hunter2"]}}}
    waiting = {"reason": "PostStartHookError", "message": "Exec lifecycle hook ([login hunter2]) failed"}
    pod["status"]["containerStatuses"] = [{"name": "app", "state": {"waiting": waiting}}]
    assert read_pod(pod).failure == "container app cannot start: Exec lifecycle hook ([(hidden)]) failed"
