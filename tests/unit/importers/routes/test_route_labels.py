import re

import pytest

from stowage.api import names
from stowage.errors import StowageError
from stowage.importers.findings import Code
from stowage.importers.options import RouteOptions
from stowage.importers.routes.build import build_routes
from stowage.importers.routes.flags import choose_form
from stowage.importers.routes.labels import is_route_label, wanted_ports
from stowage.importers.routes.sources import WantedPort
from tests.support.routes import FORMS, HOST, LOGIN, convert, entry, found, labels, losses, of_kind, service, spec

PORT = "services.web.loadbalancer.server.port"


def test_only_the_labels_of_traefik_and_fabio_are_for_routes():
    keys = ("Traefik.Enable", "urlprefix-/", "traefik", "caddy.tls")
    assert list(map(is_route_label, keys)) == [True, True, False, False]


@pytest.mark.parametrize(
    "key", [PORT, "traefik.port", "traefik.tcp.services.a-very-long-name.loadbalancer.server.port"]
)
def test_a_port_keeps_its_name_when_its_number_changes(key):
    [before], [after] = (wanted_ports(labels(f"{key}={number}")) for number in (8080, 9090))
    assert (before.name, before.number, after.number) == (after.name, 8080, 9090)
    assert re.fullmatch("[a-z][-a-z0-9]{0,14}", before.name)


@pytest.mark.parametrize(
    ("lines", "ports"),
    [
        (["traefik.enable=true"], [WantedPort("http", None, "TCP")]),
        (["urlprefix-/a", "urlprefix-/b"], [WantedPort("http", None, "TCP")]),
        (["traefik.udp.routers.dns.entrypoints=dns"], [WantedPort("udp", None, "UDP")]),
        (["traefik.enable=false", f"{PORT}=80"], []),
        (["traefik.docker.network=edge"], []),
        ([f"{PORT}=99999"], []),
        ([HOST, "routers.web.service=api@internal", f"{PORT}=9999"], []),
    ],
)
def test_ports_are_wanted_only_for_what_is_routed(lines, ports):
    assert wanted_ports(labels(*lines)) == ports


def test_keys_are_read_in_any_letter_case():
    shouted = convert("traefik", "TRAEFIK.HTTP.Routers.Web.Rule=Host(`a.test`)", "Traefik.http.routers.WEB.TLS=True")
    assert shouted.objects == convert("traefik", HOST, "routers.web.tls=true").objects != []


def test_a_service_without_a_rule_gets_its_name_under_the_domain():
    assert entry(convert("traefik", service(name="My.App"), domain="A.test"))["match"] == "Host(`shop-my-app.a.test`)"


@pytest.mark.parametrize("form", FORMS)
def test_without_a_rule_or_a_domain_the_flag_is_asked_for(form):
    result = convert(form, service())
    assert result.objects == []
    assert "--route-domain DOMAIN serves it at shop-app.DOMAIN" in found(result, Code.FLAG)[0]


def test_routers_count_without_traefik_enable_but_not_when_it_is_false():
    unset = convert("traefik", service(HOST, labels=labels(HOST)))
    assert entry(unset)["match"] == "Host(`a.test`)"
    assert "exposedByDefault" in found(unset, Code.NOTE)[0]
    assert convert("traefik", HOST, "traefik.enable=false").objects == []


def test_labels_that_tell_traefik_where_to_look_are_notes():
    result = convert("ingress", HOST, "traefik.docker.network=x", "traefik.constraint-label=x", "traefik.tags=x")
    assert [(each.code, each.place.line) for each in result.findings] == [(Code.NOTE, line) for line in (2, 3, 4)]


@pytest.mark.parametrize("form", FORMS)
def test_the_dashboard_is_plumbing(form):
    result = convert(
        form, HOST, "routers.web.service=api@internal", "routers.web.middlewares=login", LOGIN, f"{PORT}=1"
    )
    assert (result.objects, [each.code for each in result.findings]) == ([], [Code.PLUMBING])


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    "line",
    [
        "traefik.whatever=1",
        "traefik.tls.stores.default.defaultgeneratedcert.resolver=le",
        "services.web.loadbalancer.healthcheck.path=/up",
        "services.web.loadbalancer.sticky.cookie.colour=red",
        "services.web.loadbalancer.server.url=http://elsewhere",
        "services.web.weighted.services[0].name=a",
        "routers.web.priority=high",
        "services.web.loadbalancer.server.weight=2",
        "routers.web.service=missing",
        "middlewares.unused.compress=true",
        "traefik.frontend.rule=Host:old.test",
    ],
)
def test_a_label_that_is_not_carried_is_reported_at_its_line(form, line):
    assert 2 in [each.place.line for each in convert(form, HOST, line).findings]


def test_a_router_must_choose_among_several_services():
    lines = (HOST, f"{PORT}=80", "services.api.loadbalancer.server.port=81")
    assert "which of 2 services" in losses(convert("traefik", *lines))[0]
    chosen = convert("traefik", *lines, "routers.web.service=API@docker")
    assert entry(chosen)["services"] == [{"name": "app", "port": "http-api"}]


def test_a_router_may_use_the_service_of_a_neighbour():
    result = convert("traefik", HOST, "routers.web.service=shop-api", service(name="api"))
    assert entry(result)["services"] == [{"name": "api", "port": "http"}]


def test_a_port_that_the_importer_did_not_find_is_reported():
    result = convert("ingress", service(HOST, backends={}))
    assert (result.objects, "loadbalancer.server.port" in losses(result)[0]) == ([], True)


def test_two_services_with_one_rule_are_reported():
    assert "only one of the two" in losses(convert("ingress", HOST, service(HOST, name="other")))[0]


@pytest.mark.parametrize(("count", "limit"), [(501, "500 labels"), (101, "100 routers")])
def test_a_service_past_a_limit_gets_no_route(count, limit):
    result = convert("traefik", *(f"routers.r{number}.rule=Host(`a{number}`)" for number in range(count)))
    assert (result.objects, f"more than {limit}" in losses(result)[0]) == ([], True)


@pytest.mark.parametrize("form", FORMS)
def test_names_are_legal_and_differ_between_workloads(form):
    owners = [("a-b", "c", "Service"), ("a", "b-c", "Service"), ("a", "b-c", "Job"), ("x" * 63, "Ü_" * 99, "Job")]
    services = [
        service(f"routers.{router}.rule=Host(`h{number}`)", name=name, workload_kind=kind, namespace="shop")
        for number, (name, router, kind) in enumerate(owners)
    ]
    metadata = [each["metadata"] for each in convert(form, *services).objects]
    assert len({each["name"] for each in metadata if names.is_dns_label(each["name"])}) == 4
    assert {each["namespace"] for each in metadata} == {"shop"}
    assert metadata[2]["labels"] == {names.WORKLOAD_LABEL: "a", names.KIND_LABEL: "Job"}


@pytest.mark.parametrize("form", FORMS)
def test_a_name_outlasts_the_rule_and_the_port(form):
    before, after = convert(form, HOST, f"{PORT}=80"), convert(form, "routers.web.rule=Host(`b`)", f"{PORT}=81")
    assert before.objects[0]["metadata"] == after.objects[0]["metadata"]


def test_registrations_of_one_name_get_an_object_each_unless_they_are_the_same():
    first, second = service(HOST), service("routers.web.rule=Host(`b.test`)")
    assert len({each["metadata"]["name"] for each in convert("traefik", first, second).objects}) == 2
    assert len(convert("traefik", first, first).objects) == 1


def test_the_form_none_makes_nothing_and_says_so():
    result = convert("none", HOST)
    assert (result.objects, "--routes none" in found(result, Code.NOTE)[0]) == ([], True)


@pytest.mark.parametrize("form", [None, "auto"])
def test_without_a_cluster_auto_is_ingress(form):
    assert of_kind(convert(form, HOST), "Ingress")
    assert spec(convert(form, HOST, gateway="a/b"), "HTTPRoute")["parentRefs"] == [{"name": "b", "namespace": "a"}]


def test_auto_is_traefik_where_the_cluster_has_it_unless_a_flag_is_for_another_form():
    options = (RouteOptions(), RouteOptions(ingress_class="nginx"), RouteOptions(gateway="a/b"))
    assert [choose_form(each, cluster_has_traefik=True) for each in options] == ["traefik", "ingress", "gateway"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (RouteOptions("gateway"), "needs --gateway"),
        (RouteOptions("gateway", gateway="main"), "NAMESPACE/NAME, not 'main'"),
        (RouteOptions("ingress", gateway="a/b"), "--gateway is for --routes gateway"),
        (RouteOptions("gateway", gateway="a/b", ingress_class="x"), "--ingress-class is for"),
        (RouteOptions("traefik", issuer="le"), "--issuer is for"),
        (RouteOptions(domain="a.test`) || Host(`b"), "--route-domain takes a domain"),
        (RouteOptions(issuer="Let's"), "--issuer takes the name"),
        (RouteOptions(public_entry_points=("a,b",)), "takes one name"),
    ],
)
def test_bad_flags_are_refused(options, cause):
    with pytest.raises(StowageError, match=cause):
        build_routes([], options)
