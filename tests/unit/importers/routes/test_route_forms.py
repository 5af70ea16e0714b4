import base64

import pytest

from stowage.importers.findings import Code
from tests.support.routes import HOST, LOGIN, convert, entry, found, losses, middlewares, of_kind, service, spec

USES = "routers.web.middlewares=m"
SECURE = (HOST, "routers.web.entrypoints=https", "routers.web.tls.certresolver=Lets_Encrypt")
PLAIN = ("routers.plain.rule=Host(`a.test`)", "routers.plain.entrypoints=http")
REDIRECT = (*PLAIN, "routers.plain.middlewares=up", "middlewares.up.redirectscheme.scheme=https")
TCP = ("traefik.tcp.routers.db.rule=HostSNI(`*`)", "traefik.tcp.routers.db.entrypoints=pg")
PASSTHROUGH = ("traefik.tcp.routers.db.rule=HostSNI(`a.test`,`b.test`)", "traefik.tcp.routers.db.tls.passthrough=true")


def test_traefik_gets_all_of_a_router():
    result = convert(
        "traefik",
        *SECURE,
        "routers.web.priority=7",
        "routers.web.tls.domains[1].main=b.test",
        "routers.web.tls.domains[0].main=a.test",
        "routers.web.tls.domains[0].sans=*.a.test, c.test",
        "routers.web.tls.options=modern@file",
        "services.web.loadbalancer.server.scheme=h2c",
        "services.web.loadbalancer.passhostheader=false",
        "services.web.loadbalancer.sticky=true",
        "services.web.loadbalancer.sticky.cookie.httponly=true",
    )
    backend = {"name": "app", "port": "http-web", "scheme": "h2c", "passHostHeader": False}
    backend["sticky"] = {"cookie": {"httpOnly": True}}
    assert spec(result, "IngressRoute") == {
        "entryPoints": ["https", "websecure"],
        "routes": [{"kind": "Rule", "match": "Host(`a.test`)", "priority": 7, "services": [backend]}],
        "tls": {
            "certResolver": "Lets_Encrypt",
            "domains": [{"main": "a.test", "sans": ["*.a.test", "c.test"]}, {"main": "b.test"}],
            "options": {"name": "modern@file"},
        },
    }
    assert {each.code for each in result.findings} == {Code.CLUSTER}


def test_a_rewritten_rule_keeps_the_priority_that_its_length_gave_it():
    assert entry(convert("traefik", "routers.web.rule=Host(`a`,`b`)"))["priority"] == len("Host(`a`,`b`)")
    assert "priority" not in entry(convert("traefik", HOST))


def test_tls_that_is_turned_off_stays_off():
    assert "tls" not in spec(convert("traefik", *SECURE, "routers.web.tls=false"), "IngressRoute")


def test_traefik_is_kept_from_guessing_https_for_port_443():
    result = convert("traefik", HOST, "services.web.loadbalancer.server.port=443")
    assert entry(result)["services"][0]["scheme"] == "http"


@pytest.mark.parametrize(
    ("line", "written"),
    [
        ("compress=true", {"compress": {}}),
        ("stripprefix.prefixes=/a, /b", {"stripPrefix": {"prefixes": ["/a", "/b"]}}),
        ("headers.STSSeconds=60", {"headers": {"stsSeconds": 60}}),
        ("headers.customresponseheaders.X-A=b,c", {"headers": {"customResponseHeaders": {"X-A": "b,c"}}}),
        ("headers.sslredirect=true", {"redirectScheme": {"scheme": "https", "permanent": True}}),
        ("redirectscheme.scheme=HTTPS", {"redirectScheme": {"scheme": "https"}}),
        ("ipwhitelist.sourcerange=10.0.0.0/8", {"ipAllowList": {"sourceRange": ["10.0.0.0/8"]}}),
        ("ratelimit.period=1.5s", {"rateLimit": {"period": "1500ms"}}),
        ("plugin.Geo.rules[0].Allow=DE", {"plugin": {"Geo": {"rules": [{"Allow": "DE"}]}}}),
    ],
)
def test_a_middleware_has_the_spelling_and_the_types_of_its_kind(line, written):
    assert middlewares(convert("traefik", HOST, USES, f"middlewares.m.{line}")) == [written]


def test_a_chain_is_spread_out_in_order_and_users_go_in_a_secret():
    chain = ("middlewares.m.chain.middlewares=zip,login@docker", "middlewares.zip.compress=true")
    result = convert("traefik", HOST, USES, *chain, f"{LOGIN},bob:{{SHA}}z=")
    [secret] = of_kind(result, "Secret")
    assert middlewares(result) == [{"compress": {}}, {"basicAuth": {"secret": secret["metadata"]["name"]}}]
    assert base64.b64decode(secret["data"]["users"]) == b"ann:$apr1$x$y\nbob:{SHA}z=\n"


def test_error_pages_come_from_the_service_of_a_neighbour():
    pages = service("services.pages.loadbalancer.server.port=81", name="pages")
    result = convert("traefik", HOST, USES, "middlewares.m.errors.service=pages", pages)
    assert middlewares(result) == [{"errors": {"service": {"name": "pages", "port": "http-pages"}}}]


def test_a_login_server_with_a_short_name_is_reported():
    result = convert("traefik", HOST, USES, "middlewares.m.forwardauth.address=http://authelia:9091/verify")
    assert "SERVICE.NAMESPACE.svc" in found(result, Code.NAME)[0]


def test_traefik_gets_tcp_and_udp_routers():
    guard = ("traefik.tcp.routers.db.middlewares=lan", "traefik.tcp.middlewares.lan.ipallowlist.sourcerange=::1")
    result = convert("traefik", *TCP, *guard, "traefik.udp.routers.dns.entrypoints=dns")
    [allowed] = of_kind(result, "MiddlewareTCP")
    assert entry(result, "IngressRouteTCP") == {
        "match": "HostSNI(`*`)",
        "middlewares": [{"name": allowed["metadata"]["name"]}],
        "services": [{"name": "app", "port": "tcp"}],
    }
    routes = [{"services": [{"name": "app", "port": "udp"}]}]
    assert spec(result, "IngressRouteUDP") == {"entryPoints": ["dns"], "routes": routes}
    assert of_kind(result, "IngressRoute") == []


def test_an_ingress_has_a_path_for_each_alternative():
    rule = "routers.web.rule=HostRegexp(`a.test`, `{any}.a.test`) && (Path(`/x`) || PathPrefix(`/y/`))"
    result = convert("ingress", rule, ingress_class="nginx")
    backend = {"service": {"name": "app", "port": {"name": "http"}}}
    paths = [
        {"path": path, "pathType": kind, "backend": backend} for path, kind in (("/x", "Exact"), ("/y/", "Prefix"))
    ]
    rules = [{"host": host, "http": {"paths": paths}} for host in ("a.test", "*.a.test")]
    assert (spec(result, "Ingress"), result.findings) == ({"ingressClassName": "nginx", "rules": rules}, [])


@pytest.mark.parametrize("form", ["ingress", "gateway"])
def test_matching_by_whole_segments_is_noted(form):
    assert "may not cover /apia" in found(convert(form, "routers.web.rule=PathPrefix(`/api`)"), Code.NOTE)[0]


@pytest.mark.parametrize("form", ["ingress", "gateway"])
@pytest.mark.parametrize(
    "rule", ["Host(`10.0.0.1`)", "Host(`a_b`)", "Path(`/a b`)", "HostRegexp(`^a`)", "Host(`a`) && Host(`b`)"]
)
def test_a_rule_that_kubernetes_cannot_hold_is_not_widened(form, rule):
    result = convert(form, f"routers.web.rule={rule}")
    assert (result.objects, len(found(result, Code.ROUTE))) == ([], 1)


@pytest.mark.parametrize("form", ["ingress", "gateway"])
def test_what_is_no_guard_is_left_out_with_a_finding(form):
    result = convert(form, HOST, USES, "middlewares.m.compress=true", "services.web.loadbalancer.sticky.cookie=true")
    assert len(result.objects) == 1
    assert [(each.code, each.place.line) for each in result.findings] == [(Code.ROUTE, 3), (Code.ROUTE, 4)]


def test_a_priority_is_a_loss_only_where_routes_compete():
    lines = (HOST, "routers.web.priority=500")
    rival = service("routers.api.rule=Host(`a.test`) && PathPrefix(`/api/`)", name="api")
    assert losses(convert("ingress", *lines)) == []
    assert "has no priority" in losses(convert("ingress", *lines, rival))[0]


def test_a_certificate_resolver_becomes_an_issuer():
    result = convert("ingress", *SECURE)
    [ingress] = result.objects
    assert ingress["spec"]["tls"] == [{"hosts": ["a.test"], "secretName": f"{ingress['metadata']['name']}-tls"}]
    assert ingress["metadata"]["annotations"] == {
        "cert-manager.io/cluster-issuer": "lets-encrypt",
        "traefik.ingress.kubernetes.io/router.tls": "true",
    }
    assert "ClusterIssuer named lets-encrypt" in found(result, Code.CLUSTER)[0]
    assert convert("ingress", *SECURE, issuer="acme").findings == []


def test_routers_for_http_and_https_share_an_ingress():
    [both] = convert("ingress", *PLAIN, *SECURE, issuer="acme").objects
    assert both["metadata"]["annotations"] == {"cert-manager.io/cluster-issuer": "acme"}
    redirected = convert("ingress", *REDIRECT, *SECURE, issuer="acme")
    assert redirected.objects == convert("ingress", *SECURE, issuer="acme").objects
    assert "its controller has to" in found(redirected, Code.CLUSTER)[0]


def test_an_ingress_cannot_carry_tcp():
    result = convert("ingress", *TCP)
    assert (result.objects, "cannot carry TCP" in losses(result)[0]) == ([], True)


def test_an_httproute_has_matches_and_filters():
    result = convert(
        "gateway",
        "routers.web.rule=Host(`a.test`) && PathPrefix(`/api/v1`) && Method(`GET`) && HeaderRegexp(`X-A`, `b|c`)",
        "routers.web.middlewares=cut,add,m",
        "middlewares.cut.stripprefix.prefixes=/other,/api/",
        "middlewares.add.addprefix.prefix=/internal",
        "middlewares.m.headers.framedeny=true",
        "middlewares.m.headers.customresponseheaders.Server=",
        "services.web.loadbalancer.server.port=8080",
    )
    match = {"path": {"type": "PathPrefix", "value": "/api/v1"}, "method": "GET"}
    match["headers"] = [{"type": "RegularExpression", "name": "X-A", "value": ".*(?:b|c).*"}]
    request = {"set": [{"name": "X-Forwarded-Prefix", "value": "/api"}]}
    response = {"set": [{"name": "X-Frame-Options", "value": "DENY"}], "remove": ["Server"]}
    filters = [
        {"type": "RequestHeaderModifier", "requestHeaderModifier": request},
        {"type": "ResponseHeaderModifier", "responseHeaderModifier": response},
        {
            "type": "URLRewrite",
            "urlRewrite": {"path": {"type": "ReplacePrefixMatch", "replacePrefixMatch": "/internal/v1"}},
        },
    ]
    assert spec(result, "HTTPRoute") == {
        "parentRefs": [{"name": "main", "namespace": "edge"}],
        "hostnames": ["a.test"],
        "rules": [{"matches": [match], "filters": filters, "backendRefs": [{"name": "app", "port": 8080}]}],
    }
    assert losses(result) == []


def test_a_prefix_that_only_some_requests_have_cannot_be_stripped_by_an_httproute():
    result = convert("gateway", HOST, USES, "middlewares.m.stripprefix.prefixes=/api")
    assert "filters" not in spec(result, "HTTPRoute")["rules"][0]
    assert "stripPrefix" in found(result, Code.ROUTE)[0]


def test_hosts_with_different_paths_get_an_httproute_each():
    result = convert("gateway", "routers.web.rule=Host(`a`) || Host(`b`) && Path(`/x`) || Path(`/y`)")
    served = [
        (each["spec"].get("hostnames"), each["spec"]["rules"][0]["matches"][0]["path"]["value"])
        for each in result.objects
    ]
    assert served == [(["a"], "/"), (["b"], "/x"), (None, "/y")]


def test_an_httproute_is_split_at_the_limits_of_its_kind():
    hosts = ",".join(f"`h{number}`" for number in range(20))
    objects = convert("gateway", f"routers.web.rule=Host({hosts})").objects
    assert [len(each["spec"]["hostnames"]) for each in objects] == [16, 4]
    assert len({each["metadata"]["name"] for each in objects}) == 2


def test_an_httproute_redirects_only_plain_requests():
    result = convert("gateway", *REDIRECT, *SECURE, issuer="acme")
    [redirect], [served] = (each["spec"]["rules"] for each in result.objects)
    assert redirect["matches"][0]["headers"] == [{"type": "Exact", "name": "X-Forwarded-Proto", "value": "http"}]
    assert redirect["filters"][0]["requestRedirect"] == {"scheme": "https", "statusCode": 302}
    assert ("backendRefs" in redirect, "backendRefs" in served) == (False, True)
    assert "kubectl annotate gateway main -n edge cert-manager.io/cluster-issuer=acme" in losses(result)[0]


def test_the_gateway_passes_tls_through_and_takes_tcp_at_a_public_listener():
    assert spec(convert("gateway", *PASSTHROUGH), "TLSRoute")["hostnames"] == ["a.test", "b.test"]
    assert convert("gateway", *TCP).objects == []
    assert spec(convert("gateway", *TCP, public_entry_points=("pg",)), "TCPRoute") == {
        "parentRefs": [{"name": "main", "namespace": "edge", "sectionName": "pg"}],
        "rules": [{"backendRefs": [{"name": "app", "port": 80}]}],
    }
