import pytest

from stowage.errors import StowageError
from stowage.importers.findings import Code
from stowage.importers.options import RouteOptions
from stowage.importers.publishing import PublishRule, Workload
from tests.support.ports import core_services, forwarding, opened
from tests.unit.importers.nomad.jobs import job_text, other_task
from tests.unit.importers.ports.files import codes, load, port, service, stack

STACK = """
    services:
      web: {image: web, ports: ['80:8080', '9000:80', '53:53', '53:53/udp']}
      db: {image: db, ports: ['5432:5432']}
      worker: {image: worker}
"""
HTTP_CHECK = 'check {\n type = "http"\n path = "/"\n}'
JOB = job_text(
    group=port("http", static=80, to=8080) + port("admin", to=9000) + port("db", to=5432)
    + service("shop", "http", body=HTTP_CHECK) + service("db", "db")
)  # fmt: skip
WEB = ("53/TCP", "53/UDP", "80/TCP", "9000/TCP")


@pytest.mark.parametrize(
    ("text", "rules", "expected"),
    [
        (STACK, [], []),
        (STACK, ["web:80=nodeport"], ["web-nodeport NodePort 80/TCP"]),
        (STACK, ["web:53/udp=hostport"], ["web host 53/UDP"]),
        (STACK, ["web:53/udp=cluster", "web:53=hostport"], ["web host 53/TCP"]),
        (STACK, ["web=loadbalancer"], [f"web-published LoadBalancer {each}" for each in WEB]),
        (STACK, ["db=cluster", "nodeport"], [f"web-published NodePort {each}" for each in WEB]),
        (STACK, ["db=nodeport", "db=cluster"], []),
        (
            STACK,
            ["web:80=loadbalancer", "web:9000=nodeport"],
            ["web-loadbalancer LoadBalancer 80/TCP", "web-nodeport NodePort 9000/TCP"],
        ),
        (JOB, [], []),
        (JOB, ["shop:http=nodeport"], ["shop-nodeport NodePort 80/TCP"]),
        (JOB, ["shop:80=hostport"], ["web host 80/TCP"]),
        (JOB, ["db=hostport"], ["web host 5432/TCP", "web host 5432/UDP"]),
        (JOB, ["db:db/tcp=loadbalancer"], ["db-loadbalancer LoadBalancer 5432/TCP"]),
        (JOB, ["nodeport", "db=cluster", "shop:admin=cluster"], ["shop NodePort 80/TCP"]),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, list) else value.split()[0],
)
def test_exactly_the_ports_that_rules_name_are_opened(text, rules, expected):
    objects = load(text, publish=rules).objects
    assert opened(objects) == expected
    assert all(all(forwarding(each, objects).values()) for each in core_services(objects).values())


def test_opening_one_port_leaves_the_internal_service_as_it_was():
    before, after = (core_services(load(STACK, publish=rules).objects) for rules in ([], ["web:80=nodeport"]))
    assert after["web-published"] == before["web-published"]


def test_adding_a_port_does_not_move_an_open_one():
    one, two = (load(stack(f"ports: {ports}"), publish=["web:80=loadbalancer"]) for ports in ([80], [80, 81]))
    assert opened(one.objects) == opened(two.objects) == ["web-loadbalancer LoadBalancer 80/TCP"]


def test_a_closed_port_that_leaves_a_jobs_service_is_reported():
    imported = load(JOB, publish=["shop=nodeport", "shop:admin=cluster"])
    assert list(forwarding(core_services(imported.objects)["shop-cluster"], imported.objects)) == [
        "9000/TCP",
        "9000/UDP",
    ]
    assert codes(imported, "9000 is in shop-cluster") == [Code.NAME]


def test_a_port_on_a_named_network_opens_only_by_its_own_name():
    text = job_text(group=port("http", to=80, host_network='"public"') + service("site", "http", body=HTTP_CHECK))
    refused = load(text, publish=["site=nodeport"])
    assert (opened(refused.objects), codes(refused, "--publish site:http=nodeport")) == ([], [Code.FLAG])
    assert opened(load(text, publish=["site:http=nodeport"]).objects) == ["site-nodeport NodePort 80/TCP"]


def test_a_host_port_keeps_its_address():
    workload, *_ = load(stack("ports: ['127.0.0.1:80:8080']"), publish=["hostport"]).objects
    (declared,) = workload["spec"]["template"]["spec"]["containers"][0]["ports"]
    assert (declared["hostIP"], declared["hostPort"], declared["containerPort"]) == ("127.0.0.1", 80, 8080)


def test_every_group_of_a_shared_service_gets_the_host_port():
    offer = port("http", to=80) + service("site", "http", body=HTTP_CHECK)
    text = job_text(group=offer, job=f'group "b" {{\n {offer} {other_task("b")} }}')
    assert opened(load(text, publish=["site=hostport"]).objects) == ["b host 80/TCP", "web host 80/TCP"]


def test_two_ports_cannot_have_one_number_on_the_node():
    with pytest.raises(StowageError, match="a and b would both be port 80 of the node"):
        load(job_text(group=port("a", static=80, to=81) + port("b", to=80)), publish=["hostport"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (stack("ports: [80], deploy: {replicas: 3}"), "3 replicas need 3 nodes"),
        (stack("ports: [80], deploy: {update_config: {order: start-first}}"), "start-first update needs a spare node"),
        (job_text(job="update { canary = 1 }", group=port("a", to=80)), "a canary needs a spare node"),
    ],
)
def test_a_host_port_warns_of_the_nodes_that_it_needs(text, message):
    assert codes(load(text, publish=["hostport"]), message) == [Code.NOTE]
    assert not codes(load(text, publish=["nodeport"]), message)


def test_a_port_that_was_open_needs_a_decision_and_cluster_is_one():
    closed = "only inside the cluster"
    assert codes(load(stack("ports: [80]")), f"{closed}; choose with --publish web:80=nodeport") == [Code.FLAG]
    assert not codes(load(stack("ports: [80]"), publish=["web=cluster"]), closed)
    assert codes(load(JOB), closed) == [Code.NOTE, Code.FLAG]


@pytest.mark.parametrize(
    ("text", "rule", "message"),
    [
        (STACK, "wbe=nodeport", "no service wbe; did you mean web"),
        (STACK, "web:8080=nodeport", "web has no port 8080; its published ports are 80, 9000, 53"),
        (STACK, "web:80/udp=nodeport", "no port 80/udp; its published ports are 80/tcp"),
        (STACK, "worker=nodeport", "worker has no ports to publish"),
        (JOB, "web=nodeport", "no service web; those with ports are db, shop"),
        (JOB, "shop:htp=nodeport", "no port htp; did you mean http"),
    ],
)
def test_a_rule_that_names_nothing_is_an_error_unless_it_is_shared_or_remembered(text, rule, message):
    with pytest.raises(StowageError, match=message):
        load(text, publish=[rule])
    assert opened(load(text, publish=[rule], only_in_settings=frozenset({"publish"})).objects) == []
    parsed = PublishRule.parse(rule)
    remembered = PublishRule(parsed.kind, parsed.service, parsed.port, Workload("Service", "web"))
    assert opened(load(text, publish=[remembered]).objects) == []


def test_a_remembered_rule_holds_for_its_workload_alone_and_yields_to_a_given_one():
    remembered = PublishRule("nodeport", remembered_for=Workload("Service", "db"))
    assert opened(load(STACK, publish=[remembered]).objects) == ["db-published NodePort 5432/TCP"]
    narrow = PublishRule("nodeport", "db", "5432", Workload("Service", "db"))
    assert opened(load(STACK, publish=["cluster", narrow]).objects) == []


def test_the_rules_that_decided_a_workloads_ports_are_told_under_names_that_last():
    imported = load(
        STACK.replace("db", "store"), JOB, publish=["web:80=hostport", "shop:80=nodeport", "db=loadbalancer"]
    )
    workloads = [("Service", "web"), ("Service", "worker"), ("Job", "shop")]
    told = [list(map(str, imported.publish_rules(*each))) for each in workloads]
    assert told == [["web:80=hostport"], [], ["db=loadbalancer", "shop:http=nodeport"]]


def test_a_further_service_cannot_take_the_name_of_another():
    with pytest.raises(StowageError, match="need the name web-nodeport"):
        load("services: {web: {image: a, ports: [80]}, web-nodeport: {image: b}}", publish=["web:80=nodeport"])


@pytest.mark.parametrize(
    ("options", "flag"),
    [
        ({"skip": ("a",)}, "skip"),
        ({"secret_variables": ("A",)}, "secret-var"),
        ({"routes": RouteOptions(form="ingress")}, "routes"),
        ({"routes": RouteOptions(domain="example.com")}, "route-domain"),
    ],
)
def test_a_flag_for_imports_is_an_error_with_only_manifests(options, flag):
    manifest = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}"
    with pytest.raises(StowageError, match=f"--{flag} is for Nomad jobs and Swarm stacks"):
        load(manifest, **options)
    assert len(load(manifest, only_in_settings=frozenset({flag}), **options).objects) == 1


@pytest.mark.parametrize(
    ("ports", "expected"), [("'127.0.0.1:81:80', '10.0.0.1:81:80'", [Code.LOST]), ("'0.0.0.0:81:80', '[::]:81:80'", [])]
)
def test_a_port_that_is_listed_twice_in_different_ways_is_reported(ports, expected):
    assert codes(load(stack(f"ports: [{ports}]"), publish=["hostport"]), "is listed before") == expected
