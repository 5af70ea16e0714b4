import pytest

from stowage.scheduler.placement import allocate
from tests.support.placing import HOST, app, claim_template, skew, storage_class, zones
from tests.support.world import World


@pytest.mark.parametrize(
    "document",
    [app(12, pod=skew(key=HOST)), app(12, claims=[claim_template()]), app(12, cpu="1")],
    ids=["topology spread", "claims", "preemption"],
)
def test_slow_placements_are_divided_among_plans_and_end_up_on_the_same_nodes(document, monkeypatch):
    def outcome():
        world = World(
            *zones(a=3), storage_class(provisioner="disks.example.com"), app(12, "low", cpu="900m", priority=1)
        )
        world.settle()
        world.apply(document)
        world.advance(60)
        plans = [plan for _, plan in world.plans if plan.workload.name == "web"]
        assert not any(plan.blocked for plan in plans)
        return [pod.node for pod in world.pods()], len(plans[0].place)

    at_once = outcome()
    monkeypatch.setattr(allocate, "MOST_SLOW_PLACEMENTS", 5)
    assert (at_once[1], outcome()) == (12, (at_once[0], 5))
