import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stowage.importers.routes.overlap import alternatives, may_overlap
from stowage.importers.routes.rules import Matcher, all_of, any_of, compile_regexp, negate, parse_rule


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ('host("A.Test.")', "Host(`a.test`)"),
        ("Host(`a`) || Host(`b`) && Path(`/x`)", "Host(`a`) || (Host(`b`) && Path(`/x`))"),
        ("Host(`a`,`b`)&&\n  Method(`get`)", "(Host(`a`) || Host(`b`)) && Method(`GET`)"),
        ("!(Path(`/a`) || !Path(`/b`))", "!Path(`/a`) && Path(`/b`)"),
        ("!PathPrefix(`/a`, `/b`)", "!PathPrefix(`/a`) && !PathPrefix(`/b`)"),
        ("HostHeader(`a`) && Headers(`K`, `v`)", "Host(`a`) && Header(`K`, `v`)"),
        ("HeadersRegexp(`K`, `^v`)", "HeaderRegexp(`K`, `^v`)"),
        ("Query(`a=1`, `b=2`)", "Query(`a`, `1`) && Query(`b`, `2`)"),
        ("Query(`id={n:[0-9]+}`)", "QueryRegexp(`id`, `^[0-9]+$`)"),
        ("Query(`a`, `x=y`)", "Query(`a`, `x=y`)"),
        ("HostRegexp(`{sub}.a.test`)", r"HostRegexp(`^[^.]+\.a\.test$`)"),
        ("HostRegexp(`{sub:www|m}.a.test`, `a.test`)", r"HostRegexp(`^(?:www|m)\.a\.test$`) || Host(`a.test`)"),
        (r"HostRegexp(`^\p{L}{2,3}\.test$`)", r"HostRegexp(`^\p{L}{2,3}\.test$`)"),
        ("Path(`/a.b/{id:[0-9]{2}}`)", r"PathRegexp(`^/a\.b/[0-9]{2}$`)"),
        ("PathPrefix(`/u/{name}`)", "PathRegexp(`^/u/[^/]+`)"),
        ("Path(`/a) || Host(&&`)", "Path(`/a) || Host(&&`)"),
        ('Path("/a`) || Host(`b")', 'Path("/a`) || Host(`b")'),
    ],
)
def test_a_rule_is_written_in_the_syntax_of_traefik_3(written, meant):
    assert str(parse_rule(written)) == meant


def test_braces_are_text_when_the_router_says_that_its_syntax_is_v3():
    assert str(parse_rule("Path(`/{id}`)", syntax="v3")) == "Path(`/{id}`)"


@pytest.mark.parametrize(
    ("written", "cause"),
    [
        ("", "ends too soon"),
        ("Host(`a`) &&", "ends too soon"),
        ("Host('a')", "mistake at character 6"),
        ("Host(`a`) Path(`/`)", "mistake at character 11"),
        ("Hots(`a`)", "no matcher Hots"),
        ("HostSNI(`a`)", "HTTP rules have no matcher HostSNI"),
        ("Host(``)", "empty argument"),
        ("Host(`${DOMAIN}`)", "not a host name"),
        ("Path(`a`)", "does not start with /"),
        ("Path(`/{id:[0-9]{2}`)", "do not pair up"),
        ("PathRegexp(`(?=a)`)", "not a regular expression"),
        ("Header(`K`)", "a name and a value"),
        ("ClientIP(`lan`)", "IPv4 or IPv6"),
        ("!" * 4000 + "Host(`a`)", "nested more than 32 deep"),
        ("(" * 5000, "longer than 4096"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_rule_is_refused_with_its_cause(written, cause):
    with pytest.raises(ValueError, match=cause):
        parse_rule(written)


def test_alternatives_are_not_listed_past_the_limit():
    assert alternatives(parse_rule(" && ".join(["Path(`/a`, `/b`)"] * 60))) is None


REQUESTS = [
    {"Host": host, "Path": path, "Meth": method}
    for host, path, method in itertools.product(("a.test", "b.test"), ("/", "/a", "/ab", "/a/b"), ("GET", "PUT"))
]
MATCHERS = (
    "Host(`a.test`)", "Host(`b.test`)", "HostRegexp(`^a`)", "Path(`/a`)", "PathPrefix(`/`)", "PathPrefix(`/a`)",
    "PathPrefix(`/a/`)", "PathRegexp(`b$`)", "Method(`GET`)", "Method(`PUT`)",
)  # fmt: skip
RULES = st.recursive(
    st.sampled_from(MATCHERS).map(parse_rule),
    lambda inner: inner.map(negate) | st.tuples(inner, inner).map(all_of) | st.tuples(inner, inner).map(any_of),
    max_leaves=5,
)


def matches(rule, request):
    if not isinstance(rule, Matcher):
        return (all if rule.operator == "&&" else any)(matches(part, request) for part in rule.parts)
    text = request[rule.name[:4]]
    if rule.name.endswith("Regexp"):
        return bool(compile_regexp(rule.value).search(text)) != rule.is_negated
    return (text.startswith(rule.value) if rule.name == "PathPrefix" else text == rule.value) != rule.is_negated


@given(RULES)
def test_a_written_rule_is_read_back_as_it_was(rule):
    assert parse_rule(str(rule)) == rule


@given(RULES, RULES)
def test_rules_that_match_the_same_request_are_never_taken_to_be_apart(first, second):
    share_a_request = any(matches(first, request) and matches(second, request) for request in REQUESTS)
    assert may_overlap(alternatives(first), alternatives(second)) or not share_a_request
