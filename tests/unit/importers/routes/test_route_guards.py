import pytest

from stowage.importers.findings import Code
from tests.support.routes import FORMS, HOST, LOGIN, convert, entry, found, losses, middlewares, of_kind, service

USES = "routers.web.middlewares=login"
ADMIN = ("routers.admin.rule=Host(`a.test`) && PathPrefix(`/admin`)", "routers.admin.middlewares=login")
GUARDS = {
    "basic": (USES, LOGIN),
    "digest": (USES, "middlewares.login.digestauth.users=ann:realm:hash"),
    "forward": (USES, "middlewares.login.forwardauth.address=https://login.test"),
    "allow-list": (USES, "middlewares.login.ipwhitelist.sourcerange=10.0.0.0/8"),
    "hosts": (USES, "middlewares.login.headers.allowedhosts=a.test"),
    "plugin": (USES, "middlewares.login.plugin.oidc.issuer=x"),
    "chain": ("routers.web.middlewares=all", "middlewares.all.chain.middlewares=login", LOGIN),
    "undefined": (USES,),
    "other provider": ("routers.web.middlewares=login@file", "middlewares.login.compress=true"),
    "service's": ("services.web.middlewares=login", LOGIN),
    "client certificate": ("routers.web.tls.options=mtls@file",),
    "entry point": ("routers.web.entrypoints=lan",),
    "client address": ("routers.web.rule=Host(`a.test`) && ClientIP(`10.0.0.0/8`)",),
    "negation": ("routers.web.rule=Host(`a.test`) && !Header(`X-Outside`, `1`)",),
    "excluded path": ("routers.web.rule=Host(`a.test`) && !PathPrefix(`/admin`)",),
    "confined path": (USES, "middlewares.login.replacepathregex.regex=^/(.*)"),
}


@pytest.mark.parametrize("form", ["ingress", "gateway"])
@pytest.mark.parametrize("guard", GUARDS)
def test_a_route_whose_guard_cannot_be_carried_is_not_published(form, guard):
    result = convert(form, HOST, *GUARDS[guard])
    assert result.objects == []
    [finding] = found(result, Code.GUARD)
    assert "the router web is not published" in finding
    assert "--routes traefik" in finding


@pytest.mark.parametrize(
    "lines",
    [
        ("routers.web.rule=Host(`a.test`) && Header(`X-Key`, `s3cret`)",),
        (HOST, USES, "middlewares.login.headers.customrequestheaders.X-User="),
        (HOST, USES, "middlewares.login.addprefix.prefix=/public"),
    ],
)
def test_an_httproute_carries_some_guards_that_an_ingress_cannot(lines):
    ingress, gateway = convert("ingress", *lines), convert("gateway", *lines)
    assert (ingress.objects, len(found(ingress, Code.GUARD)), "s3cret" in str(ingress.findings)) == ([], 1, False)
    assert (len(gateway.objects), losses(gateway)) == (1, [])


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    "lines",
    [
        (USES, "middlewares.login.basicauth.users="),
        (USES, "middlewares.login.basicauth=false"),
        (USES, "middlewares.login.basicauth.users=s3cret"),
        (USES, "middlewares.login.basicauht.users=ann:s3cret"),
        (USES, "middlewares.login.ipallowlist.sourcerange="),
        (USES, "middlewares.login.ipallowlist.sourcerange=lan"),
        (USES, "middlewares.login.chain.middlewares=login,login"),
        (USES, "middlewares.login.headers.framedeny=true", "middlewares.login.headers.allowedhost=a.test"),
        (USES, "middlewares.login.headers.framedeny=true", "middlewares.login.headers.customrequestheader.X-User="),
        ("routers.web.middleware=login", LOGIN),
        ("traefik.http.router.web.middlewares=login", LOGIN),
        ("traefik.frontend.auth.basic=ann:s3cret",),
    ],
)
def test_a_guard_that_is_written_wrongly_publishes_nothing(form, lines):
    result = convert(form, HOST, *lines)
    assert result.objects == []
    assert any("is not published" in each for each in found(result, Code.GUARD))
    assert "s3cret" not in str(result.findings)


def test_a_guard_that_cannot_be_carried_is_reported_beside_another_obstacle():
    result = convert(
        "ingress", HOST, USES, LOGIN, "routers.web.service=elsewhere", "services.own.loadbalancer.sticky=1"
    )
    assert "no labels here define its service" in found(result, Code.SERVICE)[0]
    assert "cannot carry the basicAuth" in found(result, Code.GUARD)[0]


def test_chains_that_multiply_are_cut_off():
    chains = [f"middlewares.c{number}.chain.middlewares=c{number + 1},c{number + 1}" for number in range(50)]
    result = convert("traefik", HOST, "routers.web.middlewares=c0", *chains)
    assert (result.objects, "more than 64 middlewares" in losses(result)[0]) == ([], True)


@pytest.mark.parametrize(
    ("reference", "kept", "code"), [("Ops_Login@swarm", "ops-login", Code.SERVICE), ("a@file", "a@file", Code.CLUSTER)]
)
def test_traefik_keeps_the_name_of_a_middleware_that_is_defined_elsewhere(reference, kept, code):
    result = convert("traefik", HOST, f"routers.web.middlewares={reference}")
    assert middlewares(result) == [kept]
    assert "gets no requests" in found(result, code)[0]


def test_each_workload_gets_its_own_copy_of_a_shared_middleware():
    users = [service(f"routers.web.rule=Host(`{name}`)", USES, name=name, namespace=name) for name in ("a", "b")]
    result = convert("traefik", *users, others=[service(LOGIN, name="edge", file="edge.yml", namespace="edge")])
    for kind in ("Secret", "Middleware", "IngressRoute"):
        assert [each["metadata"]["namespace"] for each in of_kind(result, kind)] == ["a", "b"]
    assert "copied from edge.yml" in found(result, Code.SERVICE)[0]


def test_a_middleware_with_rival_definitions_is_not_guessed():
    rivals = [service("middlewares.login.compress=true", name="a"), service(LOGIN, name="b")]
    result = convert("ingress", HOST, USES, others=rivals)
    assert (result.objects, "in different ways" in losses(result)[0]) == ([], True)


def test_a_job_does_not_lend_its_middleware_to_a_stack():
    harmless = service("middlewares.login.compress=true", provider="nomad")
    assert convert("ingress", HOST, USES, others=[harmless]).objects == []


@pytest.mark.parametrize("form", ["ingress", "gateway"])
@pytest.mark.parametrize(
    "given",
    [
        (HOST, *ADMIN, LOGIN),
        (HOST, *ADMIN, LOGIN, "routers.admin.entrypoints=main"),
        (HOST, service(*ADMIN, LOGIN, name="other")),
        (HOST, ADMIN[0], "routers.admin.service=noop@internal"),
        (HOST, ADMIN[0], "routers.admin.service=deny@file"),
        (HOST, *ADMIN, "middlewares.login.redirectregex.regex=.*"),
        (HOST, *ADMIN, "middlewares.login.redirectregex.regex=.*", "routers.admin.service=noop@internal"),
        (HOST, *ADMIN, "middlewares.login.replacepathregex.regex=.*"),
        (HOST, "routers.admin.rule=Host(`a.test`) && PathPrefix(", ADMIN[1]),
        ("routers.web.rule=PathPrefix(`/`)", *ADMIN),
        ("routers.web.rule=Host(`a.test`) && PathPrefix(`/admin/`)", *ADMIN),
    ],
)
def test_an_open_route_is_not_left_to_serve_a_guarded_path(form, given):
    result = convert(form, *given)
    assert result.objects == []
    assert "would serve the requests of the router admin" in found(result, Code.GUARD)[-1]


@pytest.mark.parametrize("form", ["ingress", "gateway"])
@pytest.mark.parametrize(
    "given",
    [
        ("routers.web.rule=Host(`b.test`)", *ADMIN),
        ("routers.web.rule=Host(`a.test`) && Path(`/up`)", *ADMIN),
        ("routers.web.rule=Host(`a.test`) && PathPrefix(`/admin/health`)", *ADMIN),
        (HOST, "routers.web.priority=1000", *ADMIN),
        (HOST, "routers.web.entrypoints=web", *ADMIN, "routers.admin.entrypoints=lan"),
        ("routers.web.rule=PathPrefix(`/`)", service(*ADMIN, name="other")),
        (HOST, service(*ADMIN, "middlewares.login.replacepathregex.regex=.*", name="other")),
    ],
)
def test_an_open_route_that_gains_nothing_is_published(form, given):
    [published] = convert(form, *given).objects
    assert published["metadata"]["name"].startswith("app-web-")


@pytest.mark.parametrize("lines", [(), (LOGIN, "routers.admin.entrypoints=main")])
def test_with_traefik_an_open_route_leaves_out_a_path_whose_guard_may_be_missing(lines):
    routes = of_kind(convert("traefik", HOST, *ADMIN, *lines), "IngressRoute")
    guarded, open_route = (each["spec"]["routes"][0] for each in routes)
    assert len(guarded["middlewares"]) == 1
    assert open_route["match"] == "Host(`a.test`) && (!Host(`a.test`) || !PathPrefix(`/admin`))"
    assert open_route["priority"] == len("Host(`a.test`)")


def test_with_traefik_a_guard_that_is_carried_comes_first_and_changes_no_rule():
    result = convert("traefik", HOST, *ADMIN, LOGIN)
    assert [each["kind"] for each in result.objects] == ["Secret", "Middleware", "IngressRoute", "IngressRoute"]
    assert (result.objects[-1]["spec"]["routes"][0]["match"], result.findings) == ("Host(`a.test`)", [])


def test_an_internal_entry_point_keeps_its_name_until_it_is_called_public():
    lines = (HOST, "routers.web.entrypoints=lan")
    kept = convert("traefik", *lines)
    assert kept.objects[0]["spec"]["entryPoints"] == ["lan"]
    assert "--public-entrypoint lan" in found(kept, Code.CLUSTER)[0]
    assert convert("traefik", *lines, public_entry_points=("lan",)).objects[0]["spec"]["entryPoints"] == ["lan", "web"]
    assert convert("ingress", *lines, public_entry_points=("lan",)).objects == convert("ingress", HOST).objects


def test_only_the_alternatives_that_need_no_guard_are_published():
    result = convert("ingress", "routers.web.rule=Host(`a.test`) || Host(`b.test`) && ClientIP(`10.0.0.1`)")
    assert [rule["host"] for rule in result.objects[0]["spec"]["rules"]] == ["a.test"]
    assert "a part of the router web is not published" in found(result, Code.GUARD)[0]


@pytest.mark.parametrize("form", ["ingress", "gateway"])
def test_a_router_that_only_redirects_does_not_open_its_guarded_twin(form):
    plain = ("routers.plain.rule=Host(`a.test`)", "routers.plain.middlewares=up", "routers.plain.priority=99")
    redirect = "middlewares.up.redirectscheme.scheme=https"
    result = convert(form, *plain, redirect, HOST, "routers.web.tls=true", USES, LOGIN)
    assert "backend" not in str(result.objects)
    assert found(result, Code.GUARD)


@pytest.mark.parametrize("form", ["ingress", "gateway"])
def test_a_host_that_only_redirected_does_not_open_the_guarded_site(form):
    alias = ("routers.www.rule=Host(`www.a.test`)", "routers.www.middlewares=bare")
    redirect = "middlewares.bare.redirectregex.regex=^https?://www[.](.*)"
    assert len(convert(form, HOST, *alias, redirect).objects) == 2
    assert convert(form, HOST, USES, LOGIN, *alias, redirect).objects == []


@pytest.mark.parametrize("pattern", ["^(.*)/admin$", "^http://(.*)"])
def test_a_redirect_that_adds_a_slash_or_tls_blocks_no_path(pattern):
    assert len(convert("ingress", HOST, *ADMIN, f"middlewares.login.redirectregex.regex={pattern}").objects) == 2


def test_with_traefik_a_path_stays_blocked_if_the_service_that_blocks_it_is_missing():
    routes = of_kind(convert("traefik", HOST, ADMIN[0], "routers.admin.service=deny@file"), "IngressRoute")
    assert routes[0]["spec"]["routes"][0]["match"] == "Host(`a.test`) && (!Host(`a.test`) || !PathPrefix(`/admin`))"


def test_a_file_of_users_is_asked_for_as_a_secret():
    result = convert("traefik", service(HOST, USES, "middlewares.login.basicauth.usersfile=/my users", namespace="a"))
    secret = middlewares(result)[0]["basicAuth"]["secret"]
    assert of_kind(result, "Secret") == []
    assert found(result, Code.SECRET)[0].endswith(f"generic {secret} -n a '--from-file=users=/my users'")
    assert entry(result)["match"] == "Host(`a.test`)"


def test_findings_tell_fabios_routes_apart():
    result = convert("ingress", "urlprefix-a.test/", "urlprefix-a.test/admin auth=staff")
    expected = "urlprefix-a.test/ is not published: it would serve the requests of the route urlprefix-a.test/admin"
    assert expected in found(result, Code.GUARD)[-1]


def test_a_guard_of_another_service_is_reported_at_the_label_that_uses_it():
    result = convert("ingress", HOST, USES, service(LOGIN, "routers.edge.rule=Host(`b`)", name="edge", file="edge.yml"))
    [finding] = (each for each in result.findings if each.code is Code.GUARD)
    assert (finding.place.file, finding.place.line, finding.what.endswith("(see edge.yml:1)")) == ("stack.yml", 2, True)
