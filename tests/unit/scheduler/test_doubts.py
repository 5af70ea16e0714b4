"""Warnings about what is valid, but probably not meant."""

import pytest

from stowage.whatif.warnings import likely_mistakes
from tests.support.objects import node, service
from tests.support.placing import (
    NOW,
    REQUIRED,
    app,
    claim_template,
    cluster,
    plan_for,
    repelled,
    selecting,
    storage_class,
)

NO_LABEL = "no node has the label rak; did you mean rack?"


def doubts_about(document):
    snapshot = cluster(node("a", labels={"rack": "r1"}), node("b", labels={"rack": "r2"}), storage_class())
    return [doubt.split(": ", 1)[1] for doubt in likely_mistakes(snapshot, plan_for(snapshot, document), NOW)]


def spread(*values):
    return [{"attribute": "meta.rack", "targets": [{"value": value, "percent": 30} for value in values]}]


@pytest.mark.parametrize(
    ("document", "doubt"),
    [
        (
            service(placement={"preferences": [{"spread": "node.labels.rak"}]}),
            f"the spread over node.labels.rak has no effect: {NO_LABEL}",
        ),
        (
            app(spreads=spread("R1")),
            "the target of 30% in the spread over meta.rack has no effect: no node has the value R1; did you mean r1?",
        ),
        (
            app(affinities=[{"attribute": "meta.rak", "value": "r1"}]),
            f"the affinity meta.rak = r1 has no effect: {NO_LABEL}",
        ),
        (
            service(placement={"constraints": ["node.labels.rak!=r1"]}),
            f"the constraint node.labels.rak!=r1 excludes no node: {NO_LABEL}",
        ),
        (
            app(constraints=[{"attribute": "rack", "operator": "!=", "value": "r1"}]),
            "the constraint rack != r1 excludes no node: rack is plain text here; a label is written meta.rack",
        ),
        (
            service(mode="global", placement={"constraints": ["node.labels.rak==r1"]}),
            f"node.labels.rak==r1 not satisfied on 2 nodes: {NO_LABEL}",
        ),
        (
            app(claims=[claim_template(storageClassName="disk")]),
            "the claims data may never be bound: no StorageClass disk is seen; did you mean disks?",
        ),
        (
            app(claims=[claim_template(storageClassName=None)]),
            "the claims data may never be bound: no default StorageClass is seen",
        ),
        (
            app(pod={"runtimeClassName": "kata"}),
            "the overhead and node selector of the RuntimeClass kata are not known without a dry run",
        ),
        (
            app(pod={"nodeselector": {"rack": "r2"}}),
            "template.spec.nodeselector is not a field of a pod; did you mean nodeSelector?",
        ),
        (
            app(pod={"affinity": {"podAffinity": {"requiredDuringScheduling": []}}}),
            "template.spec.affinity.podAffinity.requiredDuringScheduling is not a field of a pod; "
            f"did you mean {REQUIRED}?",
        ),
    ],
)
def test_a_rule_that_would_silently_do_nothing_is_named(document, doubt):
    assert doubts_about(document) == [doubt]


def test_sound_rules_raise_no_doubt():
    document = app(
        spreads=spread("r1", "*"),
        affinities=[{"attribute": "meta.rack", "value": "r2"}],
        constraints=[{"attribute": "meta.quarantined", "operator": "is_not_set"}],
        claims=[claim_template()],
        pod={"nodeSelector": {"rack": "r1"}, "hostname": "x", "schedulerName": "stowage", **repelled(selecting("web"))},
    )
    assert doubts_about(document) == []
