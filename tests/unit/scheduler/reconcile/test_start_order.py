import pytest

from stowage.whatif.preview import preview
from tests.support.objects import service, template
from tests.unit.scheduler.cases import (
    V2,
    batch,
    cluster,
    release,
    running,
    verdict,
)


def after(name, kind="Service", condition="Ready"):
    return {"dependsOn": [{"kind": kind, "name": name, "condition": condition}]}


def test_a_workload_waits_for_its_dependency_and_says_for_what():
    world = cluster()
    world.apply(service(replicas=2, **after("db")))
    assert world.condition("Ready")["message"] == "waiting for Service db to be Ready (it does not exist)"
    assert (verdict(world), world.status()["desired"]) == (("False", "WaitingForDependencies"), 2)
    world.advance(3600)
    world.apply(service("db"))
    assert world.condition("Ready")["message"] == "waiting for Service db to be Ready (it is Deploying)"
    assert world.run_until(world.pods) == 12
    world.settle()
    assert verdict(world) == ("True", "Ready")


@pytest.mark.parametrize(("code", "pods"), [(0, 1), (1, 0)])
def test_complete_means_that_the_job_succeeded(code, pods):
    world = cluster()
    world.behave("task:1", exits_after=60, exit_code=code)
    world.apply(service(**after("task", "Job", "Complete")), batch())
    world.advance(60)
    assert not world.pods()
    world.settle()
    assert len(world.pods()) == pods


def test_a_condition_of_an_earlier_generation_does_not_count():
    world = running(service("db"))
    with world.operator_down():
        world.edit("db", template=template(V2))
        world.apply(service(priority=90, **after("db")))
    assert not world.pods()


def test_only_the_first_start_waits():
    world = running(service("db"))
    world.apply(service(**after("db")))
    world.settle()
    world.remove("Service", "db")
    release(world, replicas=2)
    world.settle()
    assert world.images() == {V2: 2}


def test_a_workload_that_was_applied_stopped_waits_when_it_is_started():
    world = running(service("db"))
    world.apply(service(stop=True, **after("db")))
    world.remove("Service", "db")
    world.edit(stop=None)
    assert verdict(world) == ("False", "WaitingForDependencies")


def test_a_cycle_is_reported_by_all_in_it_and_breaking_it_starts_them():
    world = cluster()
    world.apply(service("x", **after("y")), service("y", **after("z")), service(**after("x")))
    world.apply(service("z", **after("x")))
    assert [verdict(world, name=name)[1] for name in "xyz"] == ["DependencyCycle"] * 3
    assert world.condition("Ready", "x")["message"].endswith("Service x -> Service y -> Service z -> Service x")
    assert verdict(world) == ("False", "WaitingForDependencies")
    world.edit("z", dependsOn=None)
    world.settle()
    assert [pod.workload_name for pod in world.kubelets.started] == ["z", "y", "x", "web"]


def test_waiting_for_itself_or_for_a_service_to_complete_is_explained():
    world = running(service("db"))
    world.apply(service("x", **after("x")), service(**after("db", condition="Complete")))
    assert verdict(world, name="x") == ("False", "DependencyCycle")
    assert "it never completes" in world.condition("Ready")["message"]


def test_a_plan_looks_ahead_to_when_the_dependencies_are_met():
    world = cluster()
    world.apply(service(replicas=2, **after("db")))
    assert len(preview(world.snapshot, world.workload(), world.now).place) == 2
