"""Each of the fault checker's rules can fail."""

import copy

import pytest

from tests.faults.binding_checker import BindingChecker
from tests.faults.checker import LONGEST_LAG, MOST_PODS_IN_A_SLOT, REPAIR_TIME, Checker
from tests.faults.volume_checker import BINDING_TIME, VolumeChecker


def pod(name, *, phase="Running", scheduler="stowage", image="app:1", cpu="100m"):
    labels = {"stowage.dev/workload": "web", "stowage.dev/index": "0"}
    container = {"image": image, "resources": {"requests": {"cpu": cpu}}}
    return {
        "metadata": {
            "name": name,
            "namespace": "a",
            "uid": name,
            "labels": labels,
            "ownerReferences": [{"uid": "owner"}],
        },
        "spec": {"nodeName": "a", "schedulerName": scheduler, "containers": [container]},
        "status": {"phase": phase, "conditions": [{"type": "Ready", "status": "True"}]},
    }


def with_metadata(original, **fields):
    changed = copy.deepcopy(original)
    changed["metadata"] |= fields
    return changed


def violations(*pods, excuse=None, now=0, surging=(), wanted="app:1"):
    checker = Checker(node_millicores=1000, surging=surging)
    checker.wanted_images["web"] = wanted
    if excuse:
        checker.excuse(excuse, until=1)
    for each in pods:
        checker.observe(each, now)
    checker.check_room(now)
    checker.check_duplicates(now + REPAIR_TIME + 1)
    return checker.violations


FOREIGN = pod("theirs", scheduler="default-scheduler")


@pytest.mark.parametrize(
    ("pods", "violation"),
    [
        ([pod("one", cpu="2")], "node a is overcommitted"),
        ([pod("one"), pod("two")], "index 0 of web is live twice"),
        ([pod("one"), pod("two", image="app:2")], "index 0 of web is live twice"),
        (
            [pod("one"), with_metadata(pod("one"), deletionTimestamp="t")],
            "the healthy pod one was stopped without a cause",
        ),
        ([pod("one", phase="Succeeded"), pod("two")], "index 0 of web ran again after it had succeeded"),
        ([FOREIGN, with_metadata(FOREIGN, labels={})], "the foreign pod theirs was touched"),
    ],
)
def test_it_objects(pods, violation):
    assert violations(*pods) == [violation]


def test_it_allows_a_surge_and_a_stop_with_a_cause():
    assert violations(pod("one"), pod("two", image="app:2"), surging=["web"]) == []
    assert violations(pod("one"), with_metadata(pod("one"), deletionTimestamp="t"), wanted="app:2") == []
    assert violations(pod("one"), with_metadata(pod("one"), deletionTimestamp="t"), excuse="web") == []


def test_an_excuse_runs_out_even_for_pods_that_were_there_when_it_was_given():
    checker = Checker(node_millicores=1000)
    checker.excuse("web", until=60)
    checker.observe(pod("one"), now=5)
    checker.observe(pod("one"), now=61, gone=True)
    assert checker.violations == ["the healthy pod one was stopped without a cause"]
    assert violations(pod("one"), pod("two"), excuse="a", now=2) == ["index 0 of web is live twice"]


def with_part(original, part, **fields):
    return original | {part: original[part] | fields}


def unbound(original):
    return with_part(with_part(original, "spec", nodeName=None), "status", phase="Pending")


def terminating(original):
    return with_metadata(original, deletionTimestamp="t")


def preempted(original):
    conditions = [{"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}]
    return with_part(terminating(original), "status", conditions=conditions)


def test_kube_scheduler_may_bind_its_own_pods_and_preempt_any():
    assert violations(unbound(FOREIGN), FOREIGN, preempted(FOREIGN), pod("one"), preempted(pod("one"))) == []
    assert violations(FOREIGN, terminating(FOREIGN)) == ["the foreign pod theirs was touched"]


def test_a_node_may_be_overcommitted_by_another_scheduler_only_for_a_while():
    checker = Checker(node_millicores=1000)
    for each in (pod("one", cpu="1"), unbound(FOREIGN), FOREIGN):
        checker.observe(each, now=0)
    checker.check_room(LONGEST_LAG)
    assert checker.violations == []
    checker.check_room(LONGEST_LAG + 1)
    assert checker.violations == ["node a is overcommitted"]


def test_pods_that_admission_gave_to_another_scheduler_count_towards_the_bound():
    owners = [{"uid": "owner", "apiVersion": "stowage.dev/v1alpha1"}]
    pods = [
        with_metadata(unbound(pod(f"web-{number}", scheduler="absent")), ownerReferences=owners)
        for number in range(MOST_PODS_IN_A_SLOT + 1)
    ]
    assert violations(*pods[1:]) == []
    assert violations(*pods) == ["index 0 of web has too many pods"]


@pytest.mark.parametrize(
    ("message", "allowed_until", "expected"),
    [
        ("failed calling webhook", 9, ["web was marked invalid for a webhook that could not be reached"]),
        ("denied", 0, ["web was marked invalid without a cause: denied"]),
        ("denied", 9, []),
    ],
)
def test_only_a_recent_refusal_makes_a_workload_invalid(message, allowed_until, expected):
    checker = Checker(node_millicores=1000)
    checker.allow_invalid("a", "web", allowed_until)
    conditions = [{"type": "Valid", "status": "False", "message": message}]
    checker.observe_workload({"metadata": pod("web")["metadata"], "status": {"conditions": conditions}}, now=5)
    assert checker.violations == expected


def mounting(name, workload, namespace="a", kind="Service"):
    labels = {"stowage.dev/workload": workload, "stowage.dev/kind": kind}
    owned = with_metadata(pod(name), labels=labels, namespace=namespace, ownerReferences=[{"uid": name}])
    return with_part(owned, "spec", volumes=[{"persistentVolumeClaim": {"claimName": "data"}}])


def test_a_claim_serves_one_workload_of_its_namespace():
    first, other = mounting("one", "db-main"), mounting("two", "db", kind="Job")
    assert violations(first, mounting("two", "db-main"), mounting("three", "db", "b")) == []
    assert violations(first, unbound(other)) == []
    assert violations(first, other) == ["Job db mounted data, the claim of Service db-main"]


# Bindings beside another scheduler

VICTIM, SUCCESSOR = pod("victim", cpu="500m"), pod("next", cpu="500m")
SLOW = pod("slow", scheduler="default-scheduler", cpu="500m")
HIGH = with_part(pod("high", scheduler="default-scheduler", cpu="1"), "spec", priority=10)
NOMINEE = with_part(unbound(HIGH), "status", nominatedNodeName="a")
INTO_NOMINATED_ROOM = ["the pod next was bound into room nominated for high on a"]


def after(*pods, listed=False):
    """A checker that has seen these at time 0, and long before that a node with only the slow pod."""
    checker = BindingChecker(node_millicores=1000)
    checker.observe(SLOW, now=-LONGEST_LAG - 1)
    for each in pods:
        checker.observe(each, now=0, listed=listed)
    return checker


def binding(checker, new=SUCCESSOR, now=1):
    checker.observe(new, now)
    return checker.violations


PREEMPTION = VICTIM, NOMINEE, terminating(SLOW), pod("victim", cpu="500m", phase="Failed")


def test_room_that_a_victim_freed_is_never_excused():
    assert binding(after(*PREEMPTION)) == INTO_NOMINATED_ROOM


def test_room_that_was_free_just_before_the_nomination_is_excused_for_a_while():
    assert binding(after(NOMINEE, terminating(SLOW))) == []
    assert binding(after(NOMINEE, terminating(SLOW)), now=LONGEST_LAG + 1) == INTO_NOMINATED_ROOM


def test_a_race_for_free_room_is_excused_once_and_for_a_while():
    rival, taken = pod("rival", scheduler="default-scheduler", cpu="500m"), "was bound into room that was taken on a"
    checker = after(rival)
    assert binding(checker) == []
    assert binding(checker, pod("third", cpu="500m")) == [f"the pod third {taken}"]
    assert binding(after(rival), now=LONGEST_LAG + 1) == [f"the pod next {taken}"]


def test_a_nomination_does_not_hold_room_against_a_higher_priority():
    assert binding(after(*PREEMPTION), with_part(SUCCESSOR, "spec", priority=11)) == []
    assert binding(after(*PREEMPTION), with_part(SUCCESSOR, "spec", priority=10)) == INTO_NOMINATED_ROOM


def test_news_out_of_order_is_an_excuse_whether_the_operator_or_the_checker_had_it():
    checker = after(*PREEMPTION)
    checker.note_direct_answer("a", "victim")
    assert binding(checker) == []
    assert binding(after(*PREEMPTION, listed=True)) == []


# Claims and volumes


def claim(namespace="a", volume=None, phase="Pending"):
    metadata = {"name": "data", "namespace": namespace, "uid": namespace}
    return {
        "metadata": metadata,
        "spec": {"storageClassName": "local", "volumeName": volume},
        "status": {"phase": phase},
    }


def disk(reserved_for=None):
    reference = reserved_for and {"namespace": reserved_for, "name": "data"}
    return {"metadata": {"name": "disk", "uid": "disk"}, "spec": {"storageClassName": "local", "claimRef": reference}}


def test_two_claims_may_not_be_pointed_at_one_volume_from_either_side():
    by_claims, by_volume = VolumeChecker(), VolumeChecker()
    for each in (claim("a", "disk"), claim("a", "disk", "Bound"), claim("b", "other")):
        by_claims.observe_claim(each)
    for each in (disk("b"), disk(), disk("a"), disk("a")):
        by_volume.observe_volume(each)
    assert by_claims.violations == by_volume.violations == []
    by_claims.observe_claim(claim("b", "disk"))
    by_volume.observe_volume(disk("b"))
    both = ["the claims a/data and b/data were both pointed at the volume disk"]
    assert by_claims.violations == by_volume.violations == both


@pytest.mark.parametrize(
    ("rival", "pods", "waited", "stuck"),
    [
        (claim("b"), [mounting("one", "db")], BINDING_TIME + 1, True),
        (claim("b"), [mounting("one", "db")], BINDING_TIME, False),
        (claim("b"), [], BINDING_TIME + 1, False),
        (claim("b", "disk", "Bound"), [mounting("one", "db")], BINDING_TIME + 1, False),
    ],
)
def test_a_claim_that_a_pod_needs_may_not_wait_long_while_a_volume_is_free(rival, pods, waited, stuck):
    checker = VolumeChecker()
    checker.observe_volume(disk())
    for each in (claim(), rival):
        checker.observe_claim(each)
    for now in (0, waited):
        checker.check_waiting(pods, now)
    assert checker.violations == ["the claim a/data is stuck while a volume is free"] * stuck
