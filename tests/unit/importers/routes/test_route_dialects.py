import ipaddress

import pytest

from stowage.importers.findings import Code
from tests.support.routes import FORMS, convert, entry, found, losses, middlewares, of_kind, spec

RULE = "traefik.frontend.rule=Host:a.test"


def test_a_rule_of_traefik_1_matches_and_changes_the_path():
    result = convert("traefik", "traefik.frontend.rule=Host:a.test, b.test;AddPrefix:/v1; PathPrefixStrip:/a,/a/b")
    assert entry(result)["match"] == "(Host(`a.test`) || Host(`b.test`)) && (PathPrefix(`/a`) || PathPrefix(`/a/b`))"
    assert middlewares(result) == [{"stripPrefix": {"prefixes": ["/a/b", "/a"]}}, {"addPrefix": {"prefix": "/v1"}}]


def test_text_in_a_rule_of_traefik_1_stays_text():
    result = convert("traefik", "traefik.frontend.rule=Path:/a`) || PathPrefix(`/")
    assert entry(result)["match"] == 'Path("/a`) || PathPrefix(`/")'


def test_the_settings_of_a_frontend_become_middlewares():
    result = convert(
        "traefik",
        RULE,
        "traefik.frontend.auth.headerField=X-User",
        "traefik.frontend.auth.forward.address=https://login.test",
        "traefik.frontend.whiteList.sourceRange=10.0.0.0/8, ::1",
        "traefik.frontend.headers.customResponseHeaders=X-A:b:c||X-D:e",
        "traefik.frontend.rateLimit.extractorFunc=client.ip",
        "traefik.frontend.rateLimit.rateSet.one.average=5",
        "traefik.backend.loadbalancer.stickiness.cookieName=seat",
        "traefik.protocol=https",
    )
    assert middlewares(result) == [
        {"ipAllowList": {"sourceRange": ["10.0.0.0/8", "::1"]}},
        {"headers": {"customResponseHeaders": {"X-A": "b:c", "X-D": "e"}}},
        {"forwardAuth": {"address": "https://login.test", "headerField": "X-User"}},
        {"rateLimit": {"average": 5, "sourceCriterion": {"ipStrategy": {}}}},
    ]
    backend = {"name": "app", "port": "http", "scheme": "https", "sticky": {"cookie": {"name": "seat"}}}
    assert entry(result)["services"] == [backend]


def test_a_frontend_at_both_entry_points_becomes_two_routes():
    result = convert(
        "traefik", RULE, "traefik.frontend.entryPoints=http,https", "traefik.frontend.redirect.entryPoint=https"
    )
    served = [(each["spec"]["entryPoints"], "tls" in each["spec"]) for each in of_kind(result, "IngressRoute")]
    assert served == [(["http", "web"], False), (["https", "websecure"], True)]
    assert spec(result, "Middleware") == {"redirectScheme": {"scheme": "https"}}


def test_segments_have_ports_of_their_own_and_share_the_other_labels():
    segments = [f"traefik.{name}.{key}" for name in ("http", "ui") for key in ("port=81", f"frontend.rule=Host:{name}")]
    result = convert("traefik", *segments, "traefik.frontend.auth.basic=ann:hash")
    routes = [each["spec"]["routes"][0] for each in of_kind(result, "IngressRoute")]
    assert [(each["match"], each["services"][0]["port"], len(each["middlewares"])) for each in routes] == [
        ("Host(`http`)", "http-http", 1),
        ("Host(`ui`)", "http-ui", 1),
    ]


def test_traefik_1_may_name_the_domain_of_the_default_rule():
    assert entry(convert("traefik", "traefik.port=80", "traefik.domain=a.test"))["match"] == "Host(`shop-app.a.test`)"


@pytest.mark.parametrize("form", ["ingress", "gateway"])
@pytest.mark.parametrize(
    "lines",
    [
        (RULE, "traefik.frontend.auth.basic.users=ann:hash"),
        (RULE, "traefik.frontend.whitelistSourceRange=10.0.0.0/8"),
        (RULE, "traefik.frontend.auth.ldap.url=x"),
        ("urlprefix-a.test/ allow=ip:10.0.0.0/8",),
        ("urlprefix-a.test/ deny=ip:10.0.0.0/8",),
        ("urlprefix-a.test/ auth=staff",),
        ("urlprefix-a.test:8443/",),
        ("urlprefix-a.test/", "urlprefix-a.test/admin auth=staff"),
    ],
)
def test_the_guards_of_traefik_1_and_fabio_hold_a_route_back(form, lines):
    result = convert(form, *lines)
    assert (result.objects, bool(found(result, Code.GUARD))) == ([], True)


def test_a_tag_of_fabio_has_a_host_a_path_and_options():
    result = convert("traefik", "urlprefix-A.test/{x} strip=/{x}  prepend=/v1 proto=https tlsskipverify=true host=dst")
    [transport] = of_kind(result, "ServersTransport")
    assert entry(result)["match"] == "Host(`a.test`) && PathPrefix(`/{x}`)"
    assert middlewares(result) == [{"stripPrefix": {"prefixes": ["/{x}"]}}, {"addPrefix": {"prefix": "/v1"}}]
    settings = {"scheme": "https", "passHostHeader": False, "serversTransport": transport["metadata"]["name"]}
    assert entry(result)["services"] == [{"name": "app", "port": "http", **settings}]
    assert (transport["spec"], result.findings) == ({"insecureSkipVerify": True}, [])


def test_fabio_prefers_a_host_to_a_pattern_and_that_to_a_long_path():
    result = convert(
        "traefik", "urlprefix-a.test/b", "urlprefix-a.test/", "urlprefix-*.test/", "urlprefix-/" + "x" * 99
    )
    priorities = [each["spec"]["routes"][0]["priority"] for each in result.objects]
    assert priorities == sorted(set(priorities), reverse=True)
    assert len({each["metadata"]["name"] for each in result.objects}) == 4


def test_a_deny_list_allows_all_other_addresses():
    [allowed] = middlewares(convert("traefik", "urlprefix-/ deny=ip:10.0.0.0/8,ip:10.1.1.1,ip:255.255.255.255"))
    networks = list(map(ipaddress.ip_network, allowed["ipAllowList"]["sourceRange"]))
    assert sum(each.num_addresses for each in networks) == 2**128 + 2**32 - 2**24 - 1
    assert not any(ipaddress.ip_address("10.2.3.4") in each for each in networks)


def test_fabio_redirects():
    to_https = convert("traefik", "urlprefix-a.test:80/ redirect=301,https://a.test$path")
    assert middlewares(to_https) == [{"redirectScheme": {"scheme": "https", "permanent": True}}]
    assert entry(to_https)["services"] == [{"name": "noop@internal", "kind": "TraefikService"}]
    [moved] = middlewares(convert("traefik", "urlprefix-/old redirect=302,https://b.test/$path strip=/old"))
    regexp = "^https?://([^/]+)(?:/old)?(.*)$"
    assert moved == {"redirectRegex": {"regex": regexp, "replacement": "https://b.test${2}", "permanent": False}}


def test_fabio_routes_tcp_by_port_or_by_server_name():
    by_port = convert("traefik", "urlprefix-:3306 proto=tcp")
    assert spec(by_port, "IngressRouteTCP")["entryPoints"] == ["tcp-3306"]
    assert "tcp-3306" in found(by_port, Code.CLUSTER)[0]
    assert spec(convert("gateway", "urlprefix-a.test/ proto=tcp"), "TLSRoute")["hostnames"] == ["a.test"]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("tag", ["", "/ alow=ip:10.0.0.1", "/ allow=10.0.0.1", "/ allow=ip:lan", "/ redirect=301"])
def test_a_bad_tag_of_fabio_publishes_nothing(form, tag):
    result = convert(form, f"urlprefix-{tag}")
    assert (result.objects, "correct the tag" in losses(result)[0]) == ([], True)
