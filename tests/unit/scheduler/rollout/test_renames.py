"""A renamed group is rolled out like any other change."""

import pytest

from tests.support.objects import group, job, template
from tests.support.placing import claim_template, storage_class
from tests.unit.scheduler.cases import (
    V1,
    V2,
    cluster,
    names_of,
    ready,
    record,
    running,
    state,
    with_host_port,
)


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
    assert (world.images(), groups_of(world).count("old")) == ({V1: 3, V2: 1}, 3)
    untouched = names_of(world, group="old")

    world.settle()

    assert (world.images(), groups_of(world)) == ({V1: 3}, ["old"] * 3)
    assert untouched == names_of(world)


def test_of_several_removed_groups_the_one_with_the_template_is_the_renamed_one():
    first, second = {"template": template("first:1")}, {"template": template("second:1")}
    world = running(job("web", group("a", 2, **first), group("b", 2, **second)))
    serving = record(world, lambda: ready(world, image="second:1"))

    world.edit(groups=[group("c", 2, **second)])
    assert not world.pods(image="first:1")
    world.settle()

    assert (min(serving), groups_of(world)) == (1, ["c", "c"])


def test_undoing_a_rename_after_the_old_pods_have_moved_stops_none_of_them():
    world = running(job("web", group("old", 4), update={"canary": 1}))
    world.edit(groups=[group("new", 4, template=template(V2))])
    world.drain("a")
    world.advance(300)
    before = names_of(world, group="old")

    world.edit(groups=[group("old", 4)])
    world.settle()

    assert (names_of(world), len(before)) == (before, 4)


def test_until_promotion_an_old_pod_returns_with_its_own_claim():
    world = cluster()
    world.apply(storage_class(provisioner="disks.example.com"))
    data = {"volumeClaimTemplates": [claim_template()]}
    world.apply(job("web", group("old", 2, **data), update={"canary": 1}))
    world.settle()
    world.edit(groups=[group("new", 2, template=template(V2), **data)])
    world.advance(60)

    world.delete_pod(world.pods(group="old")[0])
    world.advance(60)

    claims = {world.image(pod): pod.shape.claims[0].name for pod in world.pods()}
    assert claims == {V1: "data-web-old-1", V2: "data-web-new-0"}


def test_an_old_pod_that_fits_nowhere_is_blocked_under_the_new_name():
    world = running(job("web", group("old", 2, template=with_host_port(V1)), update={"canary": 1}), "ab")
    world.edit(groups=[group("new", 2, template=template(V2))])
    world.remove_node("b")
    world.advance(120)

    assert [(each["name"], each["blocked"]) for each in world.status()["groups"]] == [("new", 1)]
    assert len(world.pods(group="old")) == 2


def test_a_group_with_other_images_is_no_rename_so_the_removed_one_keeps_its_count_until_promotion():
    world = running(job("web", group("api"), group("cache", 3, template=template("redis:8")), update={"canary": 1}))

    world.edit(groups=[group("api", template=template(V2)), group("worker", 1, template=template("worker:1"))])
    world.settle()

    assert world.images() == {V1: 1, V2: 1, "redis:8": 3, "worker:1": 1}
