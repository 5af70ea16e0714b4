"""`stowage rebalance --compact` calls a node spare only if disruption budgets would let a drain empty it."""

import pytest

from tests.support.objects import node_label, service
from tests.unit.cli.test_forecasts import ask, running, zoned  # noqa: F401

STOP_FIRST = {"migrate": {"order": "stop-first"}}
FULL_QUOTA = {
    "apiVersion": "v1",
    "kind": "ResourceQuota",
    "metadata": {"name": "pods"},
    "spec": {"hard": {"pods": "2"}},
    "status": {"used": {"pods": "2"}},
}


def budget(wanted, healthy=2, name="keep", workload="web", **spec):
    return {
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": name},
        "spec": {"minAvailable": wanted, "selector": {"matchLabels": {"stowage.dev/workload": workload}}, **spec},
        "status": {"currentHealthy": healthy, "desiredHealthy": wanted, "disruptionsAllowed": max(0, healthy - wanted)},
    }


@pytest.mark.parametrize(
    ("others", "spec", "reason"),
    [
        ([budget(3)], {}, "the disruption budget keep allows no eviction of default/web-0"),
        ([budget(3, unhealthyPodEvictionPolicy="AlwaysAllow")], {}, "the disruption budget keep allows no eviction"),
        ([budget(1), budget(1, name="too")], {}, "several disruption budgets cover it: keep, too"),
        ([budget(2)], STOP_FIRST, "must stop before its replacement starts"),
        ([budget(2), FULL_QUOTA], {}, "must stop before its replacement starts"),
    ],
    ids=["not met", "always allow", "two budgets", "stop-first", "no quota for a second pod"],
)
def test_a_node_is_needed_if_a_budget_would_refuse_its_drain(ask, others, spec, reason):  # noqa: F811
    nodes = zoned("a", "b")
    _, result = ask(nodes + running(nodes, service("web", 2, **spec)) + others, "rebalance", "--compact")
    assert (result["spare"], result["move"]) == ([], [])
    assert reason in result["needed"][0]["reason"]


@pytest.mark.parametrize(
    ("others", "spec"),
    [([budget(1)], STOP_FIRST), ([budget(2)], {}), ([budget(3, workload="other")], {})],
    ids=["one to spare", "replacement first", "another's"],
)
def test_a_node_is_spare_if_the_budget_would_give_way(ask, others, spec):  # noqa: F811
    nodes = zoned("a", "b")
    assert ask(nodes + running(nodes, service("web", 2, **spec)) + others, "rebalance", "--compact")[1]["spare"] == [
        "a"
    ]


@pytest.mark.parametrize(("policy", "spare"), [("AlwaysAllow", ["a"]), ("IfHealthyBudget", [])])
def test_the_policy_for_unhealthy_pods_decides_on_a_pod_that_is_not_ready(ask, policy, spare):  # noqa: F811
    nodes = zoned("a", "b")
    workload, on_a, on_b = running(nodes, service("web", 2))
    on_a["status"]["conditions"][0]["status"] = "False"
    cluster = [*nodes, workload, on_a, on_b, budget(2, healthy=1, unhealthyPodEvictionPolicy=policy)]
    assert ask(cluster, "rebalance", "--compact")[1]["spare"] == spare


@pytest.mark.parametrize("labelled", [[], [node_label("a", labels={"rack": "1"})]])
def test_a_node_that_a_budget_holds_still_takes_the_pods_of_others(ask, labelled):  # noqa: F811
    pods = running(zoned("a"), service("web", 2, **STOP_FIRST)) + running(zoned("b"), service("other", 3))
    _, result = ask(zoned("a", "b") + labelled + pods + [budget(2)], "rebalance", "--compact")
    assert (result["spare"], {each["to"] for each in result["move"]}) == (["b"], {"a"})
