"""Rebalancing on seeded clusters, against the fewest moves that a search of every layout finds."""

from collections import Counter
from random import Random

import pytest

from stowage.whatif import simulation
from stowage.whatif.forecast import after_rebalancing
from tests.support.objects import group, job, node, service
from tests.support.placing import NOW, cluster, run

LEVELS = ("zone", "rack")


def layouts(room, pods):
    if not room:
        yield from [()] * (pods == 0)
        return
    for first in range(max(0, pods - sum(room[1:])), min(room[0], pods) + 1):
        yield from ((first, *rest) for rest in layouts(room[1:], pods - first))


def is_balanced(layout, paths, room):
    """Whether no domain has two pods more than a sibling that has room."""
    for depth in range(1, len(paths[0]) + 1):
        pods, free = Counter(), Counter()
        for path, count, most in zip(paths, layout, room, strict=True):
            pods[path[:depth]] += count
            free[path[:depth]] += most - count
        if any(a[:-1] == b[:-1] and free[b] and pods[a] > pods[b] + 1 for a in pods for b in pods):
            return False
    return True


def check(seed):
    """Rebalances one generated case, and returns how many pods moved."""
    rng = Random(seed)
    levels, names = LEVELS[: rng.randint(1, 2)], [f"n{n}" for n in range(rng.randint(3, 6))]
    labels = [{"zone": rng.choice("abc"), "rack": rng.choice("xy")} for _ in names]
    before = [rng.choice([0, 0, 1, 2, 3, 4]) for _ in names]
    room = [rng.choice([9, 9, 9, count + 1, count]) for count in before]
    barred = [rng.random() < 0.1 for _ in names]
    most = rng.choice([9, 9, 9, 3])
    migrate = {"maxParallel": rng.choice([1, 2, 9])}
    if len(levels) == 1 and most == 9 and rng.random() < 0.3:
        rules = {"spreads": [{"attribute": "meta.zone"}], "constraints": [{"attribute": "meta.ok", "value": "yes"}]}
        document = job("web", group(count=sum(before), migrate=migrate), avoidColocation=True, **rules)
    else:
        rules = {"preferences": [{"spread": f"node.labels.{key}"} for key in levels], "maxReplicasPerNode": most}
        placement = rules | {"constraints": ["node.labels.ok==yes"]}
        document = service(replicas=sum(before), placement=placement, migrate=migrate)

    snapshot = cluster([node(f"first-{n}", labels={"ok": "yes"}) for n in range(9)])
    plan = run(snapshot, document)
    for placed, name in zip(plan.place, Counter(dict(zip(names, before, strict=True))).elements(), strict=True):
        simulation.change(snapshot, placed.pod, node=name)
    for name in list(snapshot.nodes):
        snapshot.remove("Node", "", name)
    for name, own, size, is_barred in zip(names, labels, room, barred, strict=True):
        snapshot.put(node(name, cpu=f"{size}00m", labels=own | {"ok": "no" if is_barred else "yes"}))

    room = [0 if is_barred else min(size, most) for size, is_barred in zip(room, barred, strict=True)]
    if sum(room) < sum(before):
        return 0
    paths = [(*(own[key] for key in levels), name) for name, own in zip(names, labels, strict=True)]
    by_moves = sorted(
        (sum(max(0, b - a) for a, b in zip(before, each, strict=True)), each) for each in layouts(room, sum(before))
    )
    fewest = next(moves for moves, layout in by_moves if is_balanced(layout, paths, room))
    forecast = after_rebalancing(snapshot, [snapshot.workloads[plan.workload.uid]], "now", NOW)
    after = Counter(pod.node for pod in snapshot.pods)
    assert is_balanced([after[name] for name in names], paths, room), seed
    assert len(forecast.stops) == fewest, seed
    return fewest


# In the listed cases, the best single move each time makes one too many.
@pytest.mark.parametrize("seeds", [range(30), (46, 61, 100, 282, 296)], ids=["any", "listed"])
def test_nested_spreads_are_restored_with_the_fewest_moves(seeds):
    assert sum(map(check, seeds)) > len(seeds)
