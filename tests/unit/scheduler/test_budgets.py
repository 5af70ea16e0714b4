"""Disruption budgets and the scale subresource, without I/O."""

import pytest

from stowage.whatif import simulation
from stowage.whatif.preview import preview
from tests.support.objects import group, job, node, service, template
from tests.support.placing import NOW, app, claim, claim_template, cluster, mounting, plan_for, run, volume
from tests.support.triggers import real_triggers
from tests.unit.controller.test_triggers import in_turn


def budget(labels=None, status=None, **spec):
    spec["selector"] = {"matchLabels": labels or {"stowage.dev/workload": "web"}}
    return {"kind": "PodDisruptionBudget", "metadata": {"name": "pdb"}, "spec": spec, "status": status or {}}


def warnings(workload, *others):
    """Those of `stowage plan` that are about budgets."""
    snapshot = cluster([node(name) for name in "abc"], *others)
    return [each for each in preview(snapshot, snapshot.put(workload).new, NOW).warnings if "budget" in each]


TWO_GROUPS = job("web", group("api", 4), group("cache", 2))


@pytest.mark.parametrize(
    ("workload", "pdb", "fault", "cure"),
    [
        (service(mode="global"), budget(maxUnavailable=1), "too many", "for 3 pods, write minAvailable: 2 instead"),
        (service(mode="global"), budget(minAvailable="50%"), "too many", "minAvailable: 2 instead"),
        (service(mode="global-job"), budget(maxUnavailable=0), "too many", "minAvailable: 3 instead"),
        (job(type="system"), budget(maxUnavailable="34%"), "no eviction", "minAvailable: 1 instead"),
        (job("web", group(count=4)), budget(maxUnavailable=1), "no eviction", "spec.replicas: 4 in place of count"),
        (TWO_GROUPS, budget(maxUnavailable=1), "no eviction", "for 6 pods, write minAvailable: 5 instead"),
        (TWO_GROUPS, budget({"stowage.dev/group": "api"}, maxUnavailable=1), "no eviction", "minAvailable: 3 instead"),
        (service(replicas=4, mode="replicated-job"), budget(maxUnavailable=1), "finished", "a whole number instead"),
        (service(replicas=3, update={"canary": 1}), budget(minAvailable=2), "canary", "track: stable to its selector"),
    ],
)
def test_a_plan_says_what_to_write_in_place_of_a_budget_that_is_miscounted(workload, pdb, fault, cure):
    [warning] = warnings(workload, pdb)
    assert warning.startswith("the disruption budget pdb")
    assert fault in warning
    assert warning.endswith(cure)


@pytest.mark.parametrize(
    ("workload", "pdb"),
    [
        (service(replicas=3), budget(maxUnavailable=1)),
        (job(replicas=3), budget(minAvailable="50%")),
        (service(mode="global"), budget(minAvailable=2)),
        (service(mode="global", update={"canary": 1}), budget(minAvailable=2)),
        (service(mode="global"), budget(maxUnavailable="100%")),
        (service(mode="global"), budget(maxUnavailable=5)),
        (service(mode="global"), budget({"app": "other"}, maxUnavailable=1)),
        (service(mode="global", stop=True), budget(maxUnavailable=1)),
        (service(replicas=3, update={"canary": 1}), budget({"stowage.dev/track": "stable"}, maxUnavailable=1)),
    ],
)
def test_a_budget_that_is_counted_rightly_gets_no_warning(workload, pdb):
    assert warnings(workload, pdb) == []


def test_a_canary_that_replaces_the_only_writer_of_a_claim_gets_no_warning():
    writer = service(template=template(**mounting("data")), update={"canary": 1})
    assert warnings(writer, budget(minAvailable=1), volume("disk"), claim("data", "disk")) == []


def test_an_invalid_spec_that_lowers_replicas_does_not_open_the_budget():
    snapshot = cluster(node("a"), budget(maxUnavailable=1))
    run(snapshot, service(replicas=4))
    invalid = snapshot.put(service(replicas=1, placement={"constraints": ["nonsense"]})).new
    assert any("stowage-guard-service-web stops them all" in each for each in preview(snapshot, invalid, NOW).warnings)


@pytest.mark.parametrize(
    ("spec", "track"), [({}, ",stowage.dev/track=stable"), ({"volumeClaimTemplates": [claim_template()]}, "")]
)
def test_the_selector_leaves_out_canaries_unless_they_are_part_of_the_count(spec, track):
    snapshot = cluster(node("a"))
    run(snapshot, service(**spec))
    selector = snapshot.workload("Service", "default", "web").status["selector"]
    assert selector == f"stowage.dev/workload=web,stowage.dev/kind=Service{track}"


def full_node(healthy, desired, **spec):
    snapshot = cluster(node("a"))
    run(snapshot, app(name="low", cpu="4", priority=10))
    status = {"disruptionsAllowed": 0, "currentHealthy": healthy, "desiredHealthy": desired}
    snapshot.put(budget({"app": "low"}, status, **spec))
    return snapshot, next(iter(snapshot.pods))


@pytest.mark.parametrize(
    ("policy", "ready", "healthy", "desired", "evicted"),
    [
        ("AlwaysAllow", False, 0, 1, True),
        ("AlwaysAllow", True, 1, 1, False),
        ("IfHealthyBudget", False, 1, 1, True),
        (None, False, 1, 1, True),
        (None, False, 0, 1, False),
        (None, False, 0, 0, False),
    ],
)
def test_an_unready_pod_is_preempted_when_the_api_server_would_evict_it(policy, ready, healthy, desired, evicted):
    snapshot, pod = full_node(healthy, desired, unhealthyPodEvictionPolicy=policy)
    simulation.change(snapshot, pod, ready=ready)
    assert bool(plan_for(snapshot, app(cpu="4")).preempt) is evicted


@pytest.mark.parametrize("last", ["Pod", "PodDisruptionBudget"])
def test_blocked_work_is_woken_when_an_unready_pod_may_be_evicted(last):
    always = {"unhealthyPodEvictionPolicy": "AlwaysAllow"}
    snapshot, pod = full_node(1, 2, **(always if last == "Pod" else {}))
    simulation.change(snapshot, pod, ready=last == "Pod")
    triggers, queue = real_triggers(snapshot)
    triggers.on_plan(run(snapshot, app(cpu="4")))
    if last == "Pod":
        simulation.change(snapshot, pod, ready=False)
        change = pod, snapshot.pods.get(pod.key)
    else:
        change = snapshot.put(budget({"app": "low"}, **always))
    triggers.on_change(last, "default", change)
    assert "web" in in_turn(snapshot, queue)
