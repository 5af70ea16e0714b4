"""What must hold on any cluster, tried on seeded ones against the plain reference placer."""

import re
from dataclasses import replace
from random import Random

import pytest

from stowage.model.pod import Pod
from stowage.model.record import Record
from stowage.model.scheduler_config import SchedulerConfig
from stowage.scheduler import wakeups
from stowage.scheduler.blocked_index import BlockedIndex
from stowage.scheduler.evaluate import evaluate
from stowage.whatif import simulation
from tests.support.generating import random_node, random_template, random_workload
from tests.support.objects import group, job, node_label
from tests.support.placing import NOW, ZONE, cluster, plan_for, run
from tests.support.reference import Reference


def seeds(count):
    """In a few batches, so that the report stays short."""
    return pytest.mark.parametrize(
        "seeds", [range(start, count, 4) for start in range(4)], ids=[f"batch{n}" for n in range(4)]
    )


def generated(seed, nodes=(1, 9), preemption=False):
    rng = Random(seed)
    names = [f"n{n:02}" for n in range(rng.randint(*nodes))]
    snapshot = cluster(
        [random_node(rng, name) for name in names], scheduler_config=SchedulerConfig(preemption=preemption)
    )
    snapshot.put(node_label(rng.choice([*names, "absent", "absent"]), availability="pause"))
    for n in range(rng.randint(0, 6)):
        pod = random_template(rng)
        pod["metadata"] |= {"name": f"foreign-{n}", "namespace": rng.choice(["default", "default", "other"])}
        snapshot.put(
            {"kind": "Pod", "metadata": pod["metadata"], "spec": pod["spec"] | {"nodeName": rng.choice(names)}}
        )
    return rng, snapshot


def reference_for(snapshot):
    return Reference(snapshot, (pod for pod in snapshot.pods if pod.holds_room))


def one_of(blocked):
    factory = blocked.factory
    labels, record = factory.labels(0, False), Record(blocked.group)
    return Pod("default", "", labels=labels, shape=blocked.shape, owner=factory.workload.uid, record=record)


def assert_as_the_reference_would(snapshot, document, seed):
    reference, outcome = reference_for(snapshot), reference_for(snapshot)
    before, plan = list(reference.pods), run(snapshot, document)
    for placement in plan.place:
        group = placement.want.factory.group
        assert outcome.is_feasible(placement.pod, group, snapshot.nodes[placement.node]), seed
        outcome.pods.append(placement.pod)
        ranking = reference.ranking(placement.pod, group, plan.workload.counts[group.name])
        if exchanged := re.match(r"rather than (\S+),", placement.explanation.note):
            assert exchanged[1] == ranking[0], seed
            reference.pods.append(placement.pod._replace(node=ranking[0]))
            continue
        shown = [candidate.node for candidate in placement.explanation.ranking]
        assert (shown, placement.explanation.feasible, placement.waits_for) == (ranking[:3], len(ranking), ""), seed
        reference.pods.append(placement.pod)
    for blocked in plan.blocked:
        assert outcome.ranking(one_of(blocked), blocked.factory.group, 1) == [], seed
        assert sorted(name for rejection in blocked.rejections for name in rejection.nodes) == sorted(snapshot.nodes)
    wanted = sum(plan.workload.counts.values()) - sum(pod.owner == plan.workload.uid for pod in before)
    assert len(plan.place) + sum(blocked.count for blocked in plan.blocked) == wanted, seed
    return plan


@seeds(120)
def test_each_pod_goes_where_the_reference_puts_it_and_is_blocked_only_if_that_finds_no_node(seeds):
    plans = []
    for seed in seeds:
        rng, snapshot = generated(seed, nodes=(3, 12))
        plans += [assert_as_the_reference_would(snapshot, random_workload(rng, f"w{n}"), seed) for n in range(3)]
    assert sum(len(plan.place) for plan in plans) > 200
    assert sum(len(plan.blocked) for plan in plans) > 20


@seeds(8)
def test_the_same_holds_with_too_many_nodes_to_keep_their_leaders_at_hand(seeds):
    for seed in seeds:
        rng, snapshot = generated(seed, nodes=(60, 70))
        document = random_workload(rng, "web", chance=0, most=25)
        if document["kind"] == "Job":
            document["spec"]["spreads"] = [{"attribute": "node.hostname", "weight": 1}]
        assert assert_as_the_reference_would(snapshot, document, seed).place


@seeds(120)
def test_the_same_holds_for_waiting_and_added_pods_after_others_leave_and_nodes_change(seeds):
    wants = []
    for seed in seeds:
        rng, snapshot = generated(seed, nodes=(2, 8))
        document = random_workload(rng, "web")
        run(snapshot, document)
        for pod in [pod for pod in snapshot.pods if not pod.owner and rng.random() < 0.7]:
            snapshot.pods.remove(pod.key)
        for n in range(3):
            snapshot.put(random_node(rng, f"new-{n}"))
        for part in document["spec"].get("groups", [document["spec"]]):
            part["count" if "count" in part else "replicas"] += rng.randint(1, 5)
        wants += [placement.want for placement in assert_as_the_reference_would(snapshot, document, seed).place]
    assert sum(want.pod is not None for want in wants) > 5
    assert sum(want.pod is None for want in wants) > 20


@seeds(160)
def test_the_same_holds_where_choices_are_exchanged_for_a_second_spread(seeds):
    notes = []
    for seed in seeds:
        rng, snapshot = generated(seed, nodes=(5, 12))
        spreads = [{"attribute": f"meta.{ZONE}", "weight": 90}, {"attribute": "meta.rack", "weight": 10}]
        document = job("web", group(count=rng.randint(4, 12)), spreads=spreads)
        notes += [each.explanation.note for each in assert_as_the_reference_would(snapshot, document, seed).place]
    assert any(note.startswith("rather than") for note in notes)


@seeds(120)
def test_evaluating_again_after_applying_a_plan_changes_nothing(seeds):
    for seed in seeds:
        rng, snapshot = generated(seed)
        for n in range(2):
            first = run(snapshot, random_workload(rng, f"w{n}"))
            again = evaluate(snapshot, snapshot.workloads[first.workload.uid], NOW)
            assert (again.place, again.stop, again.preempt, again.claims) == ([], [], [], []), seed
            assert [(w.want.name, w.message) for w in again.waiting if w.want.pod] == [
                (w.want.name, w.message) for w in first.waiting
            ], seed
            assert [(b.count, b.message) for b in again.blocked] == [(b.count, b.message) for b in first.blocked], seed


@seeds(160)
def test_victims_are_lower_and_needed_and_once_they_are_gone_no_rule_is_broken(seeds):
    victims = 0
    for seed in seeds:
        rng, snapshot = generated(seed, nodes=(1, 5), preemption=True)
        for n, priority in enumerate((20, 45, 50)):
            document = random_workload(rng, f"w{n}", chance=0.1)
            document["spec"]["priority"] = priority
            reference, plan = reference_for(snapshot), run(snapshot, document)
            taken = [stop.pod for stop in plan.preempt]
            victims += len(taken)
            assert all(snapshot.owner_of(pod).spec.priority <= priority - 10 for pod in taken), seed
            for placement in plan.place:
                pod, group = placement.pod, placement.want.factory.group
                if placement.waits_for.endswith("to leave"):
                    assert reference.ranking(pod, group, 1) == [], seed
                    going = taken[: int(placement.waits_for.split()[0])]
                    assert {victim.node for victim in going} == {pod.node}, seed
                    taken, keys = taken[len(going) :], {victim.key for victim in going}
                    reference.pods = [other for other in reference.pods if other.key not in keys]
                    for spared in going:
                        assert not Reference(snapshot, [*reference.pods, spared]).is_feasible(
                            pod, group, snapshot.nodes[pod.node]
                        ), seed
                assert reference.is_feasible(pod, group, snapshot.nodes[pod.node]), seed
                reference.pods.append(pod)
            assert not taken, seed
            for stop in plan.preempt:
                simulation.finish(snapshot, stop.pod)
            run(snapshot, document)
            for pod in [pod for pod in snapshot.pods if pod.deleting]:
                simulation.finish(snapshot, pod)
    assert victims > 20


@seeds(120)
def test_blocked_work_is_woken_by_whichever_departure_or_new_node_lets_it_run(seeds):
    helped = 0
    for seed in seeds:
        rng, snapshot = generated(seed, nodes=(1, 4), preemption=True)
        run(snapshot, random_workload(rng, "first"))
        document = random_workload(rng, "web", chance=0.25, most=6)
        plan = run(snapshot, document)
        others = [pod for pod in snapshot.pods if pod.holds_room and pod.workload_name != "web"]
        for step, gone in enumerate(rng.sample(others, min(len(others), 6))):
            if not plan.blocked or plan.holds:
                break
            if step % 3 == 2:
                name = snapshot.put(random_node(rng, f"new-{step}")).new.name
                changed = wakeups.ChangedNodes([snapshot.nodes[name]])
                woken = any(wakeups.topology_could_help(b) or changed.could_help(b) for b in plan.blocked)
            else:
                snapshot.pods.remove(gone.key)
                woken = any(map(wakeups.FreedRoom(snapshot, snapshot.nodes[gone.node], gone).could_help, plan.blocked))
            if woken:
                plan = run(snapshot, document)
                helped += bool(plan.place)
            else:
                assert not evaluate(snapshot, snapshot.workloads[plan.workload.uid], NOW).place, seed
    assert helped > 3


@seeds(120)
def test_sorting_the_waiters_leaves_out_only_those_that_a_departure_cannot_help(seeds):
    kept = left_out = 0
    for seed in seeds:
        rng, snapshot = generated(seed, nodes=(1, 4), preemption=True)
        waiters = BlockedIndex()
        for name in ("first", "second", "third", "first"):
            plan = run(snapshot, random_workload(rng, name, chance=0.25, most=6))
            waiters.add(plan.workload.uid, plan.blocked)
        for gone in [pod for pod in snapshot.pods if pod.holds_room]:
            snapshot.pods.remove(gone.key)
            room = wakeups.FreedRoom(snapshot, snapshot.nodes[gone.node], gone)
            concerned = waiters.concerned_by([room], filter(room.may_meet, waiters.needs()))
            helped = [uid for uid, blocked in waiters.all() if any(map(room.could_help, blocked))]
            assert [uid for uid, blocked in concerned if any(map(room.could_help, blocked))] == helped, seed
            kept += len(helped)
            left_out += sum(bool(blocked) and uid not in dict(concerned) for uid, blocked in waiters.all())
    assert min(kept, left_out) > 20


def test_evaluating_leaves_the_snapshot_as_it_was():
    for seed in range(30):
        rng, snapshot = generated(seed, preemption=True)
        run(snapshot, random_workload(rng, "first"))
        document = random_workload(rng, "web")
        first, second = (plan_for(snapshot, document) for _ in range(2))
        assert replace(first, blocked=[]) == replace(second, blocked=[]), seed
