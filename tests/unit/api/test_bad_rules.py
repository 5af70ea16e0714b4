import pytest

from stowage.api.base import MAX_COUNT, MAX_GROUPS, MAX_PATTERNS, MAX_RULES, MAX_SPREADS, InvalidSpec
from stowage.model.workloads.translate import translate
from tests.support.objects import group, job, service, template

RULE = {"attribute": "${meta.rack}", "value": "r1"}
SPREAD = {"attribute": "${meta.rack}"}


def problem(document):
    with pytest.raises(InvalidSpec) as refusal:
        translate(document["kind"], "web", document["spec"])
    return str(refusal.value)


def with_patterns(number):
    rules = [RULE | {"operator": "regexp", "value": f"^[a-z0-9.-]{{1,253}}.{{0,255}}{n}$"} for n in range(number)]
    return job("web", group(affinities=rules[50:]), constraints=rules[:50])


def targets(**percents):
    return [SPREAD | {"targets": [{"value": value, "percent": percent} for value, percent in percents.items()]}]


@pytest.mark.parametrize(
    ("fields", "field", "words"),
    [
        ({"operator": "regexp", "value": "("}, "value", "not a regular expression"),
        ({"operator": "regexp", "value": r"(a)\1"}, "value", "Go's syntax"),
        ({"operator": "regexp", "value": "a(?=b)"}, "value", "Go's syntax"),
        ({"operator": "regexp", "value": "((a{999}){999}){999}"}, "value", "not a regular expression"),
        ({"operator": "regexp", "value": r"\pL{40}"}, "value", "too large"),
        ({"operator": "regexp", "value": "a" * 1025}, "value", "1024"),
        ({"operator": "version", "value": ">= one"}, "value", "not a version range"),
        ({"operator": "version", "value": ">= 1,"}, "value", "not a version range"),
        ({"operator": "semver", "value": "~> 1.2"}, "value", "semver has no ~>"),
        ({"operator": "like"}, "operator", "'regexp'"),
        ({"operator": "is_set"}, "value", "takes no value"),
        ({"value": None}, "value", "required"),
        ({"attribute": None}, "attribute", "required"),
        ({"attribute": "${node.datacentre}"}, "attribute", "did you mean node.datacenter?"),
        ({"attribute": "${meta.}"}, "attribute", "names no label"),
        ({"attribute": "${meta.rack"}, "attribute", "not a node attribute"),
        ({"value": "${node.clas}"}, "value", "did you mean node.class?"),
        ({"operator": "distinct_hosts"}, "attribute", "use distinct_property"),
        ({"operator": "distinct_property", "value": "0"}, "value", "whole number"),
    ],
)
def test_a_bad_constraint_is_refused_with_its_path(fields, field, words):
    message = problem(job("web", group("a"), group("b", constraints=[RULE, RULE | fields])))
    assert message.startswith(f"spec.groups[1].constraints[1].{field}: ")
    assert words in message


@pytest.mark.parametrize(
    ("spec", "start"),
    [
        ({"affinities": [RULE | {"weight": 0}]}, "spec.affinities[0].weight: must not be 0"),
        ({"affinities": [RULE | {"weight": -101}]}, "spec.affinities[0].weight: must be greater"),
        ({"affinities": [RULE | {"operator": "regexp", "value": "["}]}, "spec.affinities[0].value: "),
        ({"affinities": [RULE | {"operator": "distinct_hosts"}]}, "spec.affinities[0].operator: "),
        ({"spreads": [SPREAD | {"weight": 0}]}, "spec.spreads[0].weight: "),
        ({"spreads": [{"attribute": "rack"}]}, "spec.spreads[0].attribute: unknown node attribute 'rack'"),
        ({"spreads": targets(a=60, b=50)}, "spec.spreads[0].targets: the percents add up to 110"),
        ({"spreads": targets(a=-1)}, "spec.spreads[0].targets[0].percent: "),
    ],
)
def test_a_bad_affinity_or_spread_is_refused_with_its_path(spec, start):
    assert problem(job(**spec)).startswith(start)


@pytest.mark.parametrize(
    ("expression", "words"),
    [
        ("node.labels.a=b", "is not KEY==VALUE"),
        ("node.labels.a==", "is not KEY==VALUE"),
        ("node.labels.a==b && node.role==worker", "more than one operator"),
        ("node.labels.a=='b'", "quotes"),
        ("node.label.rack==r1", "did you mean node.labels.rack?"),
        ("node.ip==10.0.0.300", "neither an IP address nor a CIDR range"),
    ],
)
def test_a_bad_expression_is_refused_with_its_path(expression, words):
    message = problem(service(placement={"constraints": [expression]}))
    assert message.startswith("spec.placement.constraints[0]: ")
    assert words in message


@pytest.mark.parametrize(
    ("make", "limit", "path"),
    [
        (lambda n: job(constraints=[RULE] * n), MAX_RULES, "spec.constraints"),
        (lambda n: job(affinities=[RULE] * n), MAX_RULES, "spec.affinities"),
        (
            lambda n: job("web", group(spreads=[SPREAD]), spreads=[SPREAD] * (n - 1)),
            MAX_SPREADS,
            "spec.groups[0].spreads",
        ),
        (lambda n: job("web", *(group(f"g{i}") for i in range(n))), MAX_GROUPS, "spec.groups"),
        (lambda n: job("web", group("a", 1), group("b", n - 1)), MAX_COUNT, "spec.groups"),
        (with_patterns, MAX_PATTERNS, "spec"),
        (lambda n: service(replicas=n), MAX_COUNT, "spec.replicas"),
    ],
)
def test_a_limit_can_be_reached_and_one_more_is_refused_by_name(make, limit, path):
    assert translate(make(limit)["kind"], "web", make(limit)["spec"]).counts
    message = problem(make(limit + 1))
    assert message.startswith(f"{path}: ")
    assert str(limit) in message


def test_a_claim_for_dynamic_resource_allocation_is_refused_by_name():
    message = problem(service(template=template(resourceClaims=[{"name": "gpu", "resourceClaimName": "gpu"}])))
    assert message.startswith("spec.template.spec.resourceClaims: dynamic resource allocation is not supported")


def test_of_many_problems_the_first_are_named_and_the_rest_counted():
    message = problem(job(**{f"x{n}": 1 for n in range(1000)}))
    assert message.endswith("spec.x4: unknown field; and 995 more")
