import pytest

from stowage.api.placement.attributes import Attribute, parse_attribute
from stowage.api.placement.comparisons import in_datacenters, parse_comparison, parse_expression


@pytest.mark.parametrize(
    ("on_node", "operator", "value", "expected"),
    [
        ("ssd", "=", "ssd", True),
        ("SSD", "==", "ssd", False),
        (None, "is", "ssd", False),
        ("hdd", "!=", "ssd", True),
        (None, "not", "ssd", True),
        ("9", "<", "10", True),
        ("1.5", ">=", "1.50", True),
        ("-2", "<=", "-3", False),
        ("9007199254740993", ">", "9007199254740992", True),
        ("r9", ">", "r10", True),
        (None, "<", "10", False),
        ("rack-12", "regexp", r"k-\d", True),
        ("rack-12", "regexp", "^12", False),
        ("RACK", "regexp", "(?i)^rack$", True),
        (None, "regexp", ".*", False),
        ("1.10.0", "version", ">= 1.9, < 2", True),
        ("v1.2", "version", "1.2.0", True),
        ("1.4.0", "version", "~> 1.2", True),
        ("1.3.0", "version", "~> 1.2.3", False),
        ("2.0.0", "version", "~> 1.2", False),
        ("1.5.0-rc.1", "version", ">= 1.0", False),
        ("1.5.0-rc.2", "version", ">= 1.5.0-rc.1", True),
        ("1.5.0-rc.1", "semver", ">= 1.0", True),
        ("1.5.0-rc.10", "semver", "> 1.5.0-rc.9, < 1.5.0", True),
        ("1.5.0+build", "semver", "= 1.5.0", True),
        ("latest", "version", "!= 1", False),
        ("gpu, avx,sse", "set_contains", "sse, gpu", True),
        ("gpu,avx", "set_contains_all", "gpu,sse", False),
        ("gpu,avx", "set_contains_any", "gpu,sse", True),
        ("gpus", "set_contains_any", "gpu,sse", False),
        ("", "is_set", "", True),
        (None, "is_set", "", False),
        (None, "is_not_set", "", True),
    ],
)
def test_each_operator_of_a_job_judges_a_value(on_node, operator, value, expected):
    assert parse_comparison("${meta.key}", operator, value).holds(on_node, value) is expected


@pytest.mark.parametrize(
    ("expression", "on_node", "expected"),
    [
        ("node.labels.disk==ssd", "SSD", True),
        (" node.labels.disk == ssd ", "ssd", True),
        ("node.labels.disk==ss*", "ssd", False),
        ("node.labels.disk==ssd", None, False),
        ("node.labels.disk!=ssd", None, True),
        ("node.labels.disk!=ssd", "Ssd", False),
        ("node.platform.arch==x86_64", "amd64", True),
        ("node.platform.arch!=aarch64", "arm64", False),
        ("node.ip==10.1.0.0/16", "10.1.2.3", True),
        ("node.ip==10.1.2.3", "10.1.2.30", False),
        ("node.ip!=10.1.0.0/16", "fd00::1", True),
        ("node.ip==fd00::/8", "fd00::1", True),
    ],
)
def test_a_services_expression_compares_whole_values_in_any_case(expression, on_node, expected):
    rule = parse_expression(expression)
    assert rule.holds(on_node, rule.right) is expected


@pytest.mark.parametrize(("datacenter", "expected"), [("eu-1", True), ("us.a", True), ("usxa", False), ("xeu-", False)])
def test_only_the_star_is_special_in_a_datacenter(datacenter, expected):
    rule = in_datacenters(["eu-*", "us.a"])
    assert rule.holds(datacenter, rule.right) is expected


def test_either_side_may_be_an_attribute_or_a_literal():
    rule = parse_comparison("ssd", "=", "${meta.disk}")
    assert (rule.left, rule.right) == ("ssd", Attribute("meta.disk"))
    rule = parse_comparison("meta.a", "=", "meta.b")
    assert (rule.left, rule.right) == (Attribute("meta.a"), "meta.b")


def test_an_architecture_has_its_aliases_on_either_side():
    assert parse_comparison("${attr.cpu.arch}", "=", "x86_64").right == "amd64"
    assert parse_comparison("aarch64", "=", "${attr.cpu.arch}").left == "arm64"


def test_a_bad_pattern_in_a_nodes_label_matches_nothing():
    assert not parse_comparison("abc", "regexp", "${meta.pattern}").holds("abc", "(")


@pytest.mark.timeout(30)
def test_a_pattern_that_would_backtrack_for_ever_is_answered():
    assert not parse_comparison("${meta.a}", "regexp", "^(a+)+$").holds("a" * 1000 + "!", "^(a+)+$")


def test_the_name_of_a_label_keeps_its_case_and_its_prefix_need_not():
    assert parse_attribute("Node.Labels.example.com/Rack") == Attribute("meta.example.com/Rack")
    assert parse_attribute("${meta.rack}") == parse_attribute("engine.labels.rack") != parse_attribute("meta.Rack")
