"""Start order, schedules and rebalancing, which keep their state in the status and wake on other objects."""

from collections import Counter

from stowage.api.names import REBALANCE_ANNOTATION
from stowage.sandbox.simulated import behavior
from tests.support.live.cluster import condition
from tests.support.live.waiting import wait_until_equal
from tests.support.objects import group, job, service, template

FINISHES = template(annotations=behavior.annotations(behavior="finish"))
QUICK = {"update": {"minHealthyTime": "0s"}, "migrate": {"minHealthyTime": "0s"}}


def test_a_service_starts_when_the_job_that_it_depends_on_completes(cluster, operator):
    cluster.add_node("a")
    cluster.apply(service(dependsOn=[{"kind": "Job", "name": "schema", "condition": "Complete"}]))

    def reason():
        return (condition(cluster.get("stsvc", "web"), "Ready") or {}).get("reason")

    wait_until_equal(reason, "WaitingForDependencies", "the wait to be reported")
    assert not cluster.pods("web")
    cluster.apply(job("schema", group(template=FINISHES), type="batch"))
    cluster.wait_for_ready_pods("web", 1)


def test_a_schedule_makes_up_a_missed_run_and_has_no_next_while_stopped(cluster, operator):
    cluster.add_node("a")
    cluster.apply(job("tidy", group(template=FINISHES), type="sysbatch", periodic={"schedule": "@yearly"}))

    def schedule():
        return cluster.get("stjob", "tidy").get("status", {}).get("schedule", {})

    wait_until_equal(lambda: sorted(schedule()), ["next", "rule", "runs"], "the schedule to be in force")
    assert operator.stop() == 0  # A running one may overwrite the backdated status.
    cluster.patch("stjob", "tidy", {"status": {"schedule": {"next": "2020-01-01T00:00:00Z"}}}, subresource="status")
    operator.start()
    wait_until_equal(lambda: [run["state"] for run in schedule()["runs"]], ["complete"], "one run")
    cluster.patch("stjob", "tidy", {"spec": {"stop": True}})
    wait_until_equal(lambda: sorted(schedule()), ["runs"], "the schedule to be suspended")


def test_a_rebalance_moves_pods_when_asked_and_by_itself_when_automatic(cluster, operator):
    cluster.add_node("a")
    cluster.apply(service(replicas=6, **QUICK))
    cluster.wait_for_ready_pods("web", 6)

    def spread():
        return Counter(pod["spec"].get("nodeName") for pod in cluster.pods("web", live=True))

    cluster.add_node("b")
    cluster.patch("stsvc", "web", {"metadata": {"annotations": {REBALANCE_ANNOTATION: "one"}}})
    wait_until_equal(lambda: cluster.get("stsvc", "web")["status"].get("rebalanced"), "one", "the pass")
    assert spread() == {"a": 3, "b": 3}
    cluster.patch("stsvc", "web", {"spec": {"rebalance": "auto"}})
    cluster.add_node("c")
    wait_until_equal(spread, {"a": 2, "b": 2, "c": 2}, "pods to move to the new node")
