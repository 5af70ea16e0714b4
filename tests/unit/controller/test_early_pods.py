"""A plan's first pod may be created, without a node, while its revision is stored."""

from dataclasses import replace

import pytest

from stowage.controller.apply.executor import only_adds_pods
from stowage.model.workloads.manifests import pod_manifest
from tests.support.objects import group, job, node, service, template
from tests.support.world import World


def may_start_early(world, **edit):
    with world.operator_down():
        world.edit(**edit)
        return only_adds_pods(world.evaluate(world.workload().uid), world.revisions())


def test_only_a_first_version_or_a_higher_count_starts_a_pod_before_its_revision_is_stored():
    world = World(node("a"), service(replicas=2))
    assert only_adds_pods(world.plans[0][1], stored=[])
    world.settle()
    assert may_start_early(world, replicas=3)
    world.settle()
    assert not may_start_early(world, replicas=2)
    world.settle()
    assert not may_start_early(world, template=template("app:2"), update={"order": "start-first"})


def test_a_pod_that_a_promotion_allows_waits_until_that_is_stored():
    plan = World(node("a"), service()).plans[0][1]
    [promoted] = plan.revisions
    assert not only_adds_pods(plan, [replace(promoted, rollout=replace(promoted.rollout, promoted=False))])


@pytest.mark.parametrize("kind", ["service", "batch", "system"])
@pytest.mark.parametrize("image", ["app:1", "app:2"])
def test_a_pod_whose_revision_was_never_stored_is_bound_only_if_the_spec_still_asks_for_it(kind, image):
    world = World(node("a"))
    with world.operator_down():
        world.apply(job("web", group(template=template("app:1")), type=kind))
        [want] = [each.want for each in world.evaluate(world.workload().uid).place]
        world.kubelets.learn(want)
        world.snapshot.put(pod_manifest(want.factory, want.name, want.record, want.canary))
        world.edit(groups=[group(template=template(image))])
    [pod] = world.pods()
    assert (pod.node, world.image(pod), pod.name == want.name) == ("a", image, image == "app:1")
