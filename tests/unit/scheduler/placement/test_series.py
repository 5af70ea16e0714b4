"""Like pods that are placed as a series get what they would get one by one."""

from random import Random

from stowage.scheduler.placement import allocate
from tests.support.objects import group, job, node, template
from tests.support.placing import cluster, run

CAPS = (
    [],
    [{"operator": "distinct_hosts"}],
    [{"operator": "distinct_property", "attribute": "meta.zone", "value": "5"}],
)


def outcome(seed):
    pick = Random(seed).choice
    labels = ({"zone": pick("abc"), "rack": pick("pqrstuvwxyz")} for _ in range(pick([3, 12, 40])))
    nodes = [node(f"n{number}", cpu=pick("124"), labels=own) for number, own in enumerate(labels)]
    groups = (group(name, pick([2, 30]), template=template(cpu=pick(["100m", "700m"]))) for name in "ab")
    spreads = [{"attribute": f"meta.{key}"} for key in pick([[], ["zone"], ["zone", "rack"]])]
    rules = {"strategy": pick(["binpack", "spread"]), "spreads": spreads, "constraints": pick(CAPS)}
    plan = run(cluster(nodes), job("web", *groups, **rules))
    assert plan.place
    return [(each.pod, each.explanation) for each in plan.place], [each.message for each in plan.blocked]


def test_a_series_changes_no_pod_node_or_explanation(monkeypatch):
    in_series = list(map(outcome, range(20)))
    monkeypatch.setattr(allocate, "is_plain", lambda want: False)
    assert list(map(outcome, range(20))) == in_series
