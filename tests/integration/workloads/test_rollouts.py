"""Rollouts on a real API server, steered with plain patches."""

import json

import pytest

from stowage.kube.client import ApiError
from stowage.sandbox.simulated.behavior import annotations
from tests.faults.injection import Injection, injected
from tests.support.live.cluster import condition, is_ready, name_of
from tests.support.live.rollouts import deployment, images, steer, uids, wait_for_reason, wait_for_state
from tests.support.live.waiting import holds, wait_for, wait_until_equal
from tests.support.objects import job, service, template
from tests.support.recording import recorded

STABLE = {"stowage.dev/workload": "web", "stowage.dev/track": "stable"}
# As if each leader were killed between writing a plan's pods and its Deployments.
CUT_SHORT = Injection("stowage.controller.apply.deployments.write_all", "async def fault(*_): pass")


def web(image, behavior=None, replicas=3, **update):
    pods = template(image, annotations=annotations(behavior))
    return service("web", replicas, template=pods, update={"minHealthyTime": "0s", **update})


@pytest.fixture
def first(cluster, operator):
    """Three pods of a stable version 1."""
    cluster.add_node("a")
    cluster.apply(web("app:1"))
    wait_for_state(cluster, "web", 1, "successful")
    return cluster.wait_for_ready_pods("web", 3)


def serving(pods):
    return [pod for pod in pods if is_ready(pod) and "deletionTimestamp" not in pod["metadata"]]


@pytest.mark.parametrize(("order", "fewest", "most"), [("stop-first", 2, 3), ("start-first", 3, 4)])
def test_an_edited_template_replaces_pods_one_at_a_time(cluster, first, order, fewest, most):
    with recorded(cluster, "pods") as states:
        cluster.apply(web("app:2", order=order))
        wait_for_reason(cluster, "stsvc", "web", "Ready")
    assert images(cluster, "web") == {"app:2": 3}
    assert min(len(serving(pods)) for pods in states) == fewest
    assert max(len([pod for pod in pods if "deletionTimestamp" not in pod["metadata"]]) for pods in states) == most
    row = cluster.kubectl("get", "stdeploy", "-l", "stowage.dev/version=2", "--no-headers").stdout.split()
    assert row[1:8] == ["web", "2", "successful", "3", "3", "3", "0"]


def test_a_change_that_is_not_to_the_pod_is_a_version_that_replaces_nothing(cluster, first):
    cluster.patch("stsvc", "web", {"spec": {"priority": 70}})
    wait_for_state(cluster, "web", 2, "successful")
    wait_until_equal(lambda: uids(cluster.list("pods", "stowage.dev/version=2")), uids(first), "the same pods")


def test_blue_green_sends_nothing_to_the_new_version_before_promotion_and_always_has_endpoints(cluster, first):
    spec = {"selector": STABLE, "ports": [{"port": 80}]}
    cluster.create({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "web"}, "spec": spec})

    def endpoints(slices):
        ends = [end for piece in slices for end in piece.get("endpoints") or () if end["conditions"]["ready"]]
        return {end["targetRef"]["uid"] for end in ends}

    wait_until_equal(lambda: endpoints(cluster.list("endpointslices")), uids(first), "the endpoints")
    with recorded(cluster, "endpointslices") as states:
        cluster.apply(web("app:2", canary=3))
        wait_for_reason(cluster, "stsvc", "web", "AwaitingPromotion")
        assert images(cluster, "web") == {"app:1": 3, "app:2": 3}
        assert all(endpoints(slices) == uids(first) for slices in states)

        name = name_of(deployment(cluster, "web", 2))
        cluster.kubectl("patch", "stdeploy", name, "--type=merge", "-p", '{"spec":{"promote":true}}')
        wait_for_state(cluster, "web", 2, "successful")
        new = uids(cluster.wait_for_ready_pods("web", 3))
        wait_until_equal(lambda: endpoints(states[-1]), new, "the switch")
    assert new.isdisjoint(uids(first))
    assert min(len(endpoints(slices)) for slices in states) == 3
    with pytest.raises(ApiError, match="cannot go back to false"):
        steer(cluster, "web", 2, promote=False)


def test_a_bad_canary_is_reverted_without_touching_the_spec_or_the_old_pods(cluster, first):
    stored = cluster.apply(web("app:2", "unready", canary=1, autoRevert=True, healthyDeadline="2s"))
    failed = wait_for_state(cluster, "web", 2, "failed")
    assert ("was not healthy within 2s" in failed["message"], failed["unhealthy"]) == (True, 1)
    wait_for_state(cluster, "web", 3, "successful")
    assert wait_for_reason(cluster, "stsvc", "web", "Reverted")["status"] == "False"
    assert uids(cluster.wait_for_ready_pods("web", 3)) == uids(first)
    now = cluster.get("stsvc", "web")
    assert (now["spec"], now["metadata"]["generation"]) == (stored["spec"], stored["metadata"]["generation"])
    assert condition(now, "Reverted")["status"] == "True"
    wait_for(lambda: {"DeploymentFailed", "Reverted"} <= {e["reason"] for e in cluster.list("events")}, "the events")
    marks = [
        json.loads(r["metadata"]["annotations"]["stowage.dev/rollout"]) for r in cluster.list("controllerrevisions")
    ]
    assert [(mark["state"], mark["stable"]) for mark in marks] == [
        ("successful", True),
        ("failed", False),
        ("successful", True),
    ]

    cluster.patch("stsvc", "web", {"metadata": {"annotations": {"stowage.dev/retry": "2"}}})
    wait_for_state(cluster, "web", 5, "successful")
    holds(lambda: cluster.get("stsvc", "web")["status"]["version"] == 5, "one retry, and no loop", 1)


def test_pausing_survives_the_deletion_of_the_deployment_and_failing_by_hand_reverts(cluster, first):
    cluster.apply(web("app:2", canary=1))
    wait_for_reason(cluster, "stsvc", "web", "AwaitingPromotion")
    steer(cluster, "web", 2, paused=True, promote=True)
    wait_for_state(cluster, "web", 2, "paused")
    deleted = deployment(cluster, "web", 2)
    cluster.delete("stdeploy", deleted)
    wait_for(lambda: deployment(cluster, "web", 2)["metadata"]["uid"] != deleted["metadata"]["uid"], "a new one")
    wait_for_state(cluster, "web", 2, "paused")
    assert images(cluster, "web") == {"app:1": 3, "app:2": 1}

    steer(cluster, "web", 2, fail=True)
    wait_for_state(cluster, "web", 3, "successful")
    assert uids(cluster.wait_for_ready_pods("web", 3)) == uids(first)


@pytest.mark.operator_flags("--kept-versions", "2")
def test_a_newer_version_cancels_the_running_one_and_old_ones_are_pruned_but_for_the_last_stable(cluster, first):
    for version in (2, 3, 4):
        cluster.apply(web(f"app:{version}", canary=1))
        wait_for_reason(cluster, "stsvc", "web", "AwaitingPromotion")
    wait_for_state(cluster, "web", 3, "cancelled")
    wait_until_equal(lambda: [d["spec"]["version"] for d in cluster.list("stdeploy")], [1, 3, 4], "pruning")
    wait_until_equal(lambda: [r["revision"] for r in cluster.list("controllerrevisions")], [1, 3, 4], "pruning")
    assert images(cluster, "web") == {"app:1": 3, "app:4": 1}


def test_a_system_job_rolls_node_by_node(cluster, operator):
    for name in "abc":
        cluster.add_node(name)

    def agent(image):
        return job(
            "agent", {"name": "app", "template": template(image)}, type="system", update={"minHealthyTime": "0s"}
        )

    cluster.apply(agent("app:1"))
    wait_for_state(cluster, "agent", 1, "successful")
    with recorded(cluster, "pods") as states:
        cluster.apply(agent("app:2"))
        wait_for_state(cluster, "agent", 2, "successful")
    assert images(cluster, "agent") == {"app:2": 3}
    assert (min(len(serving(pods)) for pods in states), max(map(len, states))) == (2, 3)


def test_a_version_that_is_superseded_before_its_deployment_was_written_still_gets_one(cluster, operator, first):
    operator.kill()
    with injected(CUT_SHORT):
        operator.start()
        try:
            for image in ("app:2", "app:3"):
                cluster.apply(web(image, canary=1))
                wait_for(lambda image=image: images(cluster, "web")[image], "the canary")
        finally:
            operator.kill()
    operator.start()
    wait_for_state(cluster, "web", 3, "running")
    wait_for_state(cluster, "web", 2, "cancelled", timeout=10)


@pytest.mark.slow
def test_killing_the_operator_at_each_stage_changes_nothing_in_the_outcome(cluster, operator, first):
    def restart():
        operator.kill()
        operator.start()

    def release(image, behavior=None, deadline="5m"):
        return web(image, behavior, canary=1, autoRevert=True, healthyDeadline=deadline, minHealthyTime="1s")

    with recorded(cluster, "pods") as states:
        cluster.apply(release("app:2"))
        wait_for(lambda: images(cluster, "web")["app:2"], "the canary")
        restart()
        wait_for_reason(cluster, "stsvc", "web", "AwaitingPromotion")
        operator.kill()
        steer(cluster, "web", 2, promote=True)
        operator.start()
        wait_for(lambda: images(cluster, "web")["app:2"] >= 2, "the roll to begin")
        restart()
        wait_for_state(cluster, "web", 2, "successful")
        stable = uids(cluster.wait_for_ready_pods("web", 3))

        cluster.apply(release("app:3", "unready", deadline="3s"))
        wait_for(lambda: images(cluster, "web")["app:3"], "the bad canary")
        restart()
        wait_for(lambda: len(cluster.list("controllerrevisions")) == 4, "the revert")
        restart()
        wait_for_state(cluster, "web", 4, "successful")
    assert uids(cluster.wait_for_ready_pods("web", 3)) == stable
    assert [d["status"]["state"] for d in cluster.list("stdeploy")] == [
        "successful",
        "successful",
        "failed",
        "successful",
    ]
    assert min(len(serving(pods)) for pods in states) == 2
    assert len(uids(pod for pods in states for pod in pods)) == 3 + 3 + 1
