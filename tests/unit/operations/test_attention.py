"""What needs attention, judged from the statuses that the scheduler really writes."""

import pytest

from stowage.model.times import format_time
from stowage.operations.operator_state import judge_lease
from stowage.operations.workloads.attention import attention_of
from tests.support.measuring import Measuring
from tests.support.objects import group, job, service, template
from tests.unit.scheduler.cases import V1, V2, V3, batch, cluster, release, running, web

NOWHERE = {"constraints": ["node.labels.disk==ssd"]}
NO_SSD = {"attribute": "${meta.disk}", "value": "ssd"}


def attention(world, name="web", edited=None, **asked):
    """`edited` is the time of an edit that the operator has not seen. `asked` is the Deployment's spec."""
    workload = world.workload(name)
    metadata = {"generation": workload.generation + bool(edited), "creationTimestamp": format_time(workload.created)}
    metadata["managedFields"] = [{"time": format_time(edited or world.now)}]
    document = {"metadata": metadata, "spec": workload.spec.source if workload.spec else {}, "status": workload.status}
    status = workload.status.get("deployment") and {k: v for k, v in world.deployment(name).items() if v is not None}
    return attention_of(document, status and {"spec": asked, "status": status}, world.now)


def said(world, name="web", **options):
    found = attention(world, name, **options)
    return found and (found.level, found.reason)


@pytest.mark.parametrize("replicas", [1, 3])
def test_a_start_a_rollout_and_a_stop_that_go_well_need_no_attention(replicas):
    world, seen = cluster(), set()
    world.apply(service(replicas=replicas))
    world.watchers.append(lambda _: seen.add(said(world)))
    world.settle()
    release(world)
    world.settle()
    world.edit(stop=True)
    world.settle()
    assert seen == {None}


@pytest.mark.parametrize(("auto_revert", "reason"), [(True, "Reverted"), (False, "RolloutFailed")])
def test_a_failed_rollout_is_an_error_with_its_cause_until_someone_acts(auto_revert, reason):
    world = web(update={"autoRevert": auto_revert, "canary": 1})
    world.behave(V2, ready=False)
    release(world)
    world.settle()
    world.advance(86400)
    assert said(world) == ("error", reason)
    assert "version 2 failed" in attention(world).message
    assert "not healthy" in attention(world).message
    assert ("version 1 runs again" in attention(world).message) == auto_revert

    world.edit(replicas=4)
    assert said(world) == ("error", reason)
    release(world, V3)
    world.settle()
    assert said(world) == ("waiting", "AwaitingPromotion")
    assert said(world, promote=True) is None


def test_one_failed_pod_is_a_warning_and_a_group_without_a_ready_pod_is_an_error():
    world = running(job("web", group("api", 2), group("ui", 1)))
    first, second = world.pods(group="api")
    world.end(first)
    assert said(world) == ("warning", "Degraded")
    world.end(second)
    assert said(world) == ("error", "Down")
    assert attention(world).message.startswith("no pod of group api is ready: 1 of 3 pods ready")
    world.settle()
    assert said(world) is None


def test_a_first_version_that_never_turns_ready_is_down_before_its_rollout_fails():
    world = cluster()
    world.behave(V1, ready=False)
    world.apply(service())
    world.advance(61)
    assert said(world) == ("error", "Down")


@pytest.mark.parametrize(
    ("workload", "expected", "words"),
    [
        (service(placement=NOWHERE), ("error", "Blocked"), "node.labels.disk==ssd not satisfied"),
        (service(replicas=4, template=template(cpu="3")), ("warning", "Blocked"), "cpu"),
        (job(type="batch", constraints=[NO_SSD]), ("warning", "Blocked"), "not satisfied"),
        (job(type="system", constraints=[NO_SSD]), ("warning", "NoNodes"), "no node matches"),
        (job(type="sysbatch", constraints=[NO_SSD]), ("warning", "NoNodes"), "no node matches"),
        (service(update={"maxParallel": -1}), ("error", "Invalid"), "maxParallel"),
    ],
)
def test_work_that_cannot_run_says_why(workload, expected, words):
    world = cluster()
    world.apply(workload)
    world.advance(30)
    assert said(world) == expected
    assert words in attention(world).message


@pytest.mark.parametrize(("code", "expected"), [(0, None), (1, ("error", "Failed"))])
@pytest.mark.parametrize("periodic", [None, {"schedule": "@hourly"}])
def test_batch_work_needs_attention_only_if_it_failed(code, expected, periodic):
    world = cluster()
    world.behave("task:1", exits_after=5, exit_code=code)
    world.apply(batch(periodic=periodic, reschedule={"attempts": 0}))
    assert said(world, "task") is None
    world.advance(3700)
    assert said(world, "task") == expected


def test_a_wait_for_a_person_ends_with_the_answer_and_a_breach_comes_before_it():
    analysis = {"name": "errors", "query": "errors", "max": 1, "failures": 100}
    world = web(update={"steps": [{"canary": 1, "approve": True}], "analysis": [analysis]})
    measuring = Measuring(world)
    release(world)
    world.advance(100)
    assert said(world) == ("waiting", "AwaitingApproval")
    assert said(world, approvedStep=1) is None
    world.pause()
    assert said(world) == ("waiting", "Paused")
    measuring.answer = lambda query: 2.0
    world.advance(31)
    assert (said(world), attention(world).message) == (("warning", "Analysis"), "analysis errors: 2 is above max 1")


def test_an_edit_that_the_operator_does_not_see_is_a_warning_after_a_while():
    world = web()
    assert said(world, edited=world.now - 2) is None
    assert said(world, edited=world.now - 10) == ("warning", "Unobserved")


@pytest.mark.parametrize(("holder", "age", "state"), [("a", 15, "running"), ("a", 16, "stopped"), ("", 0, "stopped")])
def test_the_operator_runs_while_it_holds_and_renews_its_lease(holder, age, state):
    lease = {"spec": {"holderIdentity": holder, "leaseDurationSeconds": 15}}
    assert judge_lease(lease, 1000.0, 1000.0 + age).state == state
