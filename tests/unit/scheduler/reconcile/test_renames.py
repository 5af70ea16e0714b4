"""A renamed group is rolled out like any other change."""

import pytest

from tests.support.objects import group, job, template
from tests.unit.scheduler.reconcile.cases import V1, V2, names_of, ready, record, running, state, with_host_port


def groups_of(world):
    return [pod.labels["stowage.dev/group"] for pod in world.pods()]


@pytest.mark.parametrize(("order", "fewest"), [("stop-first", 2), ("start-first", 3)])
@pytest.mark.parametrize("image", [V1, V2])
def test_its_pods_are_replaced_one_at_a_time(order, fewest, image):
    world = running(job("web", group("old", 3), update={"order": order}))
    serving, alive = record(world, lambda: ready(world)), record(world, lambda: len(world.pods()))

    world.edit(groups=[group("new", 3, template=template(image))])
    world.settle()

    assert (min(serving), max(alive)) == (fewest, fewest + 1)
    assert (groups_of(world), state(world)) == (["new"] * 3, "successful")


@pytest.mark.parametrize("job_type", ["service", "system"])
def test_it_needs_no_spare_room(job_type):
    pods = {"template": with_host_port(V1), "count": 3 if job_type == "service" else None}
    world = running(job("web", group("old", **pods), type=job_type))
    serving = record(world, lambda: ready(world))

    world.edit(groups=[group("new", **pods)])
    world.settle()

    assert (min(serving), groups_of(world)) == (2, ["new"] * 3)


def test_a_bad_canary_leaves_the_old_pods_with_their_labels_and_the_count_is_kept_meanwhile():
    world = running(job("web", group("old", 3), update={"canary": 1, "autoRevert": True}))
    world.behave(V2, ready=False)
    world.edit(groups=[group("new", 3, template=template(V2))])
    world.delete_pod(world.pods(image=V1)[0])
    world.advance(60)
    assert (world.images(), groups_of(world).count("old")) == ({V1: 3, V2: 1}, 2)
    untouched = names_of(world, group="old")

    world.settle()

    assert (world.images(), groups_of(world)) == ({V1: 3}, ["old"] * 3)
    assert untouched < names_of(world)


def test_groups_are_paired_by_their_template_before_their_order():
    first, second = {"template": template("first:1")}, {"template": template("second:1")}
    world = running(job("web", group("a", 2, **first), group("b", 2, **second)))
    serving = record(world, lambda: ready(world, image="second:1"))

    world.edit(groups=[group("c", 2, **second)])
    assert not world.pods(image="first:1")
    world.settle()

    assert (min(serving), groups_of(world)) == (1, ["c", "c"])
