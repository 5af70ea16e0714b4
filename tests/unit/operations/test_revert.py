"""What a revert keeps of the current spec."""

import pytest

from stowage.model.workloads.revision import Revision, Rollout
from stowage.model.workloads.translate import translate
from stowage.operations.workloads.changes import with_counts_of
from tests.support.objects import group, job, service


@pytest.mark.parametrize(
    ("then", "today", "counts"),
    [
        (service("web", 2), service("web", 7), {"web": 7}),
        (job("web", group("a", 2)), job("web", group("a", 2), replicas=7), {"a": 7}),
        (job("web", group("a", 2)), job("web", group("a")), {"a": 1}),
        (job("web", group("a", 2), group("b", 3)), job("web", group("a", 0), group("c", 9)), {"a": 0, "b": 3}),
        (job("web", group("a", 2), group("b", 3)), job("web", group("b"), replicas=7), {"a": 2, "b": 7}),
    ],
)
def test_a_revert_keeps_todays_counts_and_stop(then, today, counts):
    old = translate(then["kind"], "web", then["spec"])

    spec = with_counts_of(today["spec"] | {"stop": True}, Revision(1, old.spec, old.counts, Rollout()))

    assert translate(then["kind"], "web", spec)[:3] == (old.spec, counts, True)


def test_a_revert_keeps_what_is_no_part_of_a_version():
    old = translate("Job", "web", job(type="batch", priority=10)["spec"])
    settings = {"periodic": {"schedule": "0 3 * * *"}, "dependsOn": [{"kind": "Job", "name": "db"}]}

    spec = with_counts_of(job(type="batch", **settings)["spec"], Revision(1, old.spec, old.counts, Rollout()))

    assert spec == job("web", group(count=1), type="batch", priority=10, **settings)["spec"]
