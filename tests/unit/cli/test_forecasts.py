"""`stowage simulate` and `stowage rebalance` on snapshots."""

import copy
import json
from collections import Counter

import pytest

from stowage.api import names
from stowage.cli.main import exit_code
from stowage.cluster.snapshot import Snapshot
from stowage.model.times import format_time
from stowage.model.workloads.manifests import pod_manifest
from stowage.scheduler.evaluate import evaluate
from stowage.whatif import simulation
from tests.support.objects import foreign_pod, group, job, node, node_label, service, template

NOW = 1_800_000_000
BY_ZONE = {"preferences": [{"spread": "node.labels.zone"}]}
LOSE_A = ("simulate", "--without", "node.labels.zone==a")


def zoned(*names, **fields):
    """The first letter of a node's name is its zone."""
    return [node(name, labels={"zone": name[0]}, **fields) for name in names]


def running(nodes, *workloads):
    """The workloads and their pods, once they have settled on these nodes in turn."""
    snapshot, documents = Snapshot(nodes), []
    for document in copy.deepcopy(workloads):
        document["metadata"] |= {"namespace": "default", "uid": f"uid-{document['metadata']['name']}", "generation": 1}
        plan = evaluate(snapshot, snapshot.put(document).new, 1)
        simulation.carry_out(snapshot, plan, 1)
        documents.append(document | {"status": {"version": 1}})
        for want, placed, *_ in plan.place:
            pod = copy.deepcopy(pod_manifest(want.factory, want.name, want.record, canary=False))
            pod["spec"]["nodeName"] = placed.node
            pod["status"] = {
                "phase": "Running",
                "conditions": [{"type": "Ready", "status": "True", "lastTransitionTime": format_time(1)}],
                "containerStatuses": [{"name": "app", "state": {"running": {"startedAt": format_time(1)}}}],
            }
            documents.append(pod)
    return documents


def cores(name, count, cpu="1", **spec):
    return service(name, count, template=template(cpu=cpu), **spec)


def owned(pod, kind):
    pod["metadata"]["ownerReferences"] = [{"apiVersion": "apps/v1", "kind": kind, "uid": kind, "controller": True}]
    return pod


@pytest.fixture
def ask(tmp_path, capsys):
    """Returns the exit code, and the JSON or else all that was printed."""

    def ask(cluster, *words, text=False):
        metadata = {"annotations": {"stowage.dev/taken-at": format_time(NOW)}}
        (path := tmp_path / "snapshot").write_text(json.dumps({"kind": "List", "metadata": metadata, "items": cluster}))
        code = exit_code([*words, "--cluster", str(path), *(() if text else ("-o", "json"))])
        out, err = capsys.readouterr()
        return code, json.loads(out) if out and not text else out + err

    return ask


def routes(shifts):
    return Counter((each["workload"], each["from"], each["to"]) for each in shifts)


def blocked(result):
    return {each["workload"]: each["count"] for each in result["blocked"]}


@pytest.mark.parametrize("words", [LOSE_A, ("rebalance", "--compact")])
def test_a_namespace_is_said_not_to_narrow_what_covers_them_all(ask, words):
    assert ask(zoned("a", "b"), *words)[1]["warnings"] == []
    [warning] = ask(zoned("a", "b"), *words, "-n", "shop")[1]["warnings"]
    assert warning.startswith("-n does not narrow")


def test_a_name_of_the_wrong_kind_is_not_suggested_in_its_own_place(ask):
    nodes = zoned("a")
    code, printed = ask(nodes + running(nodes, cores("web", 1)), "rebalance", "job/web", "--dry-run", text=True)
    assert (code, printed) == (1, "Error: no Job named web in the namespace default\n")


def test_losing_a_zone_moves_its_pods_and_ends_its_per_node_ones(ask):
    nodes = zoned("a", "b", "c")
    cluster = nodes + running(nodes, cores("web", 6, placement=BY_ZONE), service("agent", mode="global"))
    code, result = ask(cluster, *LOSE_A)
    assert (code, result["removedNodes"], result["blocked"]) == (0, ["a"], [])
    assert routes(result["move"]) == {("web", "a", "b"): 1, ("web", "a", "c"): 1}
    assert routes(result["stop"]) == {("agent", "a", None): 1}
    assert "Outcome: 2 to move, 0 to evict, 0 to start, 1 to stop, 0 blocked." in ask(cluster, *LOSE_A, text=True)[1]


def test_higher_priority_evicts_and_the_victim_is_left_blocked(ask):
    nodes = zoned("a", "b")
    cluster = nodes + running(nodes, cores("low", 2, "2", priority=10), cores("web", 2, "2"))
    code, result = ask(cluster, *LOSE_A)
    assert (code, blocked(result)) == (2, {"low": 2})
    assert (routes(result["move"]), routes(result["evict"])) == ({("web", "a", "b"): 1}, {("low", "b", None): 1})
    assert "insufficient cpu" in ask(cluster, *LOSE_A, text=True)[1]


def test_the_last_room_goes_to_the_higher_priority(ask):
    pods = running(zoned("a"), cores("first", 1, "2"), cores("second", 1, "2", priority=55))
    assert blocked(ask(zoned("a") + zoned("b", cpu="2") + pods, *LOSE_A)[1]) == {"first": 1}


def test_a_workload_written_into_the_snapshot_by_hand_counts(ask):
    code, result = ask([*zoned("a", "b"), cores("web", 5)], *LOSE_A)
    assert (code, len(result["start"]), blocked(result)) == (2, 4, {"web": 1})


def test_nodes_that_fell_silent_together_are_lost_and_not_held(ask):
    pods = running(zoned("a", "b", "c", "d", "e"), cores("web", 5, disconnect={"lostAfter": "1h"}))
    code, result = ask(zoned("a", "e") + zoned("b", "c", "d", ready="Unknown", since=NOW - 5) + pods, *LOSE_A)
    assert (code, result["removedNodes"], blocked(result)) == (2, ["a", "b", "c", "d"], {"web": 1})


def test_a_pod_that_waits_out_its_reschedule_delay_needs_room_too(ask):
    cluster = zoned("a", "b") + running(zoned("a", "b"), cores("web", 2, "3", reschedule={"delay": "30m"}))
    failed = {"name": "app", "state": {"terminated": {"exitCode": 1, "finishedAt": format_time(NOW - 1)}}}
    cluster[-1]["status"] = {"phase": "Failed", "containerStatuses": [failed]}
    assert blocked(ask(cluster, *LOSE_A)[1]) == {"web": 1}


def test_guests_are_placed_and_other_schedulers_pods_are_named(ask):
    guest = owned(foreign_pod("guest", "a", schedulerName=names.SCHEDULER_NAME), "ReplicaSet")
    others = [foreign_pod("theirs", "a"), foreign_pod("safe", "b"), owned(foreign_pod("proxy", "a"), "DaemonSet")]
    code, result = ask([*zoned("a", "b"), guest, *others], *LOSE_A)
    assert (code, [(each["pod"], each["to"]) for each in result["move"]]) == (0, [("guest", "b")])
    assert result["unaccounted"] == [{"namespace": "default", "pod": "theirs", "node": "a"}]
    assert ask([*zoned("a"), *zoned("b", cpu="50m"), guest], *LOSE_A)[0] == 2


def test_a_guest_with_unreadable_rules_counts_as_blocked_once(ask):
    bad, big = (
        owned(foreign_pod(name, "a", cpu=cpu, schedulerName=names.SCHEDULER_NAME), "ReplicaSet")
        for name, cpu in (("bad", "1"), ("big", "3"))
    )
    bad["metadata"]["annotations"] = {names.PLACEMENT_ANNOTATION: "sprads: []"}
    code, result = ask([*zoned("a", "b"), bad], *LOSE_A)
    assert (code, blocked(result)) == (2, {"bad": 1})
    result = ask([*zoned("a"), *zoned("b", cpu="2"), bad, big], *LOSE_A)[1]
    assert [(each["count"], "sprads" in each["message"]) for each in result["blocked"]] == [(1, False), (1, True)]


@pytest.mark.parametrize(("number", "left"), [(1, {"web": 1}), (2, {})])
def test_new_nodes_copy_the_node_label_and_the_daemons_but_not_a_pause(ask, number, left):
    nodes = [node("a"), owned(foreign_pod("proxy", "a", cpu="1"), "DaemonSet"), node_label("a", labels={"disk": "ssd"})]
    pods = running(nodes, cores("web", 7, placement={"constraints": ["node.labels.disk==ssd"]}))
    nodes[-1]["spec"]["availability"] = "pause"
    code, result = ask(nodes + pods, "simulate", "--add-nodes", str(number), "--like", "a")
    assert (code, blocked(result), len(result["start"])) == (2 * bool(left), left, 4 - len(left))


def test_a_dry_run_shows_the_fewest_moves_of_the_named_workload(ask):
    pods = running(zoned("a"), service("web", 6, placement=BY_ZONE), service("other", 2))
    cluster = zoned("a", "b", "c") + pods
    assert routes(ask(cluster, "rebalance", "web", "--dry-run")[1]["move"]) == {
        ("web", "a", "b"): 2,
        ("web", "a", "c"): 2,
    }
    assert "5 pods would move." in ask(cluster, "rebalance", "--dry-run", text=True)[1]
    assert ask(zoned("a") + pods, "rebalance", "--dry-run")[1]["move"] == []


def test_a_dry_run_uses_the_room_that_a_later_workload_gives_up(ask):
    picky = cores("first", 2, "2", placement={"constraints": ["node.labels.zone!=c"]})
    leaving = cores("second", 1, "4", placement={"constraints": ["node.labels.closed!=yes"]})
    pods = running(zoned("a"), picky) + running(zoned("b"), leaving)
    cluster = [*zoned("a", "b", "c"), node_label("b", labels={"closed": "yes"}), *pods]
    moves = routes(ask(cluster, "rebalance", "--dry-run")[1]["move"])
    assert moves == {("first", "a", "b"): 1, ("second", "b", "c"): 1}


def test_a_dry_run_says_when_the_namespace_has_nothing_to_rebalance(ask):
    cluster = zoned("a") + running(zoned("a"), service("web", 2))
    assert "the namespace shpo runs no" in ask(cluster, "rebalance", "--dry-run", "-n", "shpo", text=True)[1]


def test_compacting_empties_nodes_as_far_as_there_is_room(ask):
    nodes = zoned("a", "b", "c", "d")
    cluster = nodes + running(nodes, cores("web", 6), service("agent", mode="global"))
    _, result = ask(cluster, "rebalance", "--compact")
    assert len(result["spare"]) == 2
    assert {each["from"] for each in result["move"]} == set(result["spare"])
    assert {each["to"] for each in result["move"]} == {each["node"] for each in result["needed"]}
    assert "2 of 4 nodes could be emptied" in ask(cluster, "rebalance", "--compact", text=True)[1]


def test_compacting_lets_zones_with_equal_shares_trade_their_counts(ask):
    nodes = zoned("a1", "a2", "b1")
    cluster = nodes + running(nodes, service("web", 3, placement=BY_ZONE))
    cluster += [owned(foreign_pod("big", "a2", cpu="3900m"), "ReplicaSet")]
    _, result = ask(cluster, "rebalance", "--compact")
    assert (result["spare"], routes(result["move"])) == (["a1"], {("web", "a1", "b1"): 1})


def test_compacting_keeps_spreads_managers_and_pods_that_cannot_move(ask):
    nodes, closed = zoned("a1", "a2", "b1", "b2"), [{"key": "closed", "effect": "NoSchedule"}]
    pods = running(nodes, service("web", 4, placement=BY_ZONE)) + running(
        zoned("c"), job("sums", group(), type="batch")
    )
    others = [*zoned("c", "d", "e", taints=closed), foreign_pod("theirs", "d"), node_label("e", role="manager")]
    _, result = ask(nodes + others + pods, "rebalance", "--compact")
    reasons = {each["node"]: each["reason"] for each in result["needed"]}
    assert result["spare"] == ["a1", "b1"]
    for name, word in {"a2": "spread", "b2": "spread", "c": "batch", "d": "not Stowage's", "e": "manager"}.items():
        assert word in reasons[name]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("simulate", "say what to simulate"),
        ("simulate --without zone", "is not KEY==VALUE"),
        ("simulate --without node.labels.zone==x", "no node matches"),
        ("simulate --add-nodes 2", "go together"),
        ("simulate --add-nodes 0 --like a", "--add-nodes"),
        ("simulate --add-nodes 1 --like x", "no node is named"),
        ("rebalance", "add --dry-run"),
        ("rebalance web --compact", "leave NAME out"),
        ("rebalance wbe --dry-run", "no Service or Job named wbe"),
        ("rebalance agent --dry-run", "only replicated"),
    ],
)
def test_a_question_that_cannot_be_answered_is_refused(ask, words, message):
    code, said = ask(zoned("a") + running(zoned("a"), service("agent", mode="global")), *words.split())
    assert code == 1
    assert message in said
