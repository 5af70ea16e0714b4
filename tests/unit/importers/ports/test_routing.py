import json

import pytest

from stowage.importers.findings import Code
from stowage.importers.options import ImportOptions
from stowage.importers.swarm.single import Changes, create
from tests.support.ports import core_services, forwarding, opened, templates
from tests.unit.importers.nomad.jobs import job_text, other_task
from tests.unit.importers.ports.files import codes, convert, load, port, service, stack

RULE = "traefik.http.routers.web.rule=Host(`web.example.com`)"
PORT = "traefik.http.services.web.loadbalancer.server.port"
USERS = "traefik.http.middlewares.login.basicauth.users=admin:hunter2"


def reached(imported, *versions):
    """Follow the one routed port to the numbers on which pods get its traffic."""
    (routed,) = imported.routed
    (backend,) = routed.backends.values()
    spec = core_services(imported.objects)[backend.service]
    (entry,) = [each for each in spec["ports"] if (each["name"], each["port"]) == (backend.port_name, backend.port)]
    objects = [item for version in (imported, *versions) for item in version.objects]
    return forwarding(spec, objects)[f"{entry['port']}/{entry['protocol']}"]


def docker_labels(*labels):
    pairs = (label.partition("=") for label in labels)
    return "labels = {\n" + "".join(f'"{key}" = "{value}"\n' for key, _, value in pairs) + "}"


FILES = {
    "deploy.labels": lambda number, *labels: stack(f"deploy: {{labels: {json.dumps([f'{PORT}={number}', *labels])}}}"),
    "labels": lambda number, *labels: stack(
        "labels: " + json.dumps(dict(label.split("=", 1) for label in (f"{PORT}={number}", *labels)))
    ),
    "the lowest port": lambda number, *labels: stack(f"ports: [9999, {number}], labels: {json.dumps(labels)}"),
    "tags": lambda number, *labels: job_text(group=port("http", to=number) + service("web", "http", *labels)),
    "a tag with a static port": lambda number, *labels: job_text(
        group=port("http", static=80, to=number) + service("web", "", f"{PORT}=80", *labels)
    ),
    "a tag with an undeclared port": lambda number, *labels: job_text(
        group=service("web", "", f"{PORT}={number}", *labels)
    ),
    "docker labels": lambda number, *labels: job_text(config=docker_labels(f"{PORT}={number}", *labels)),
    "docker labels and a service": lambda number, *labels: job_text(
        group=port("http", to=number) + service("web", "http"), config='ports = ["http"]\n' + docker_labels(*labels)
    ),
}
each_file = pytest.mark.parametrize("file", FILES.values(), ids=FILES)


@each_file
def test_a_route_reaches_old_and_new_pods_while_its_port_changes(file):
    old, new = convert(file(8080, RULE)), convert(file(9090, RULE))
    assert reached(old, new) == reached(new, old) == {8080, 9090}


@each_file
def test_a_changed_rule_leaves_the_pods_alone(file):
    before, after = (convert(file(80, rule)).objects for rule in (RULE, RULE.replace("web.example", "www.example")))
    assert templates(before) == templates(after)


@each_file
def test_passwords_go_to_the_routes_and_into_no_annotation(file):
    imported = convert(file(80, RULE, USERS))
    assert "admin:hunter2" in [label.value for label in imported.routed[0].labels]
    assert "hunter2" not in json.dumps(imported.objects)


def test_other_tags_stay_in_the_services_annotation():
    _, core = convert(FILES["tags"](80, "blue", RULE, USERS)).objects
    assert json.loads(core["metadata"]["annotations"]["nomad.stowage.dev/tags"]) == ["blue", RULE]


@pytest.mark.parametrize("name", ["deploy.labels", "a tag with an undeclared port"])
def test_a_routed_port_leaves_a_service_headless(name):
    assert core_services(convert(FILES[name](80, RULE), publish=["nodeport"]).objects)["web"]["clusterIP"] == "None"


def test_a_port_that_only_a_route_needs_is_never_published():
    text = job_text(group=port("ssh", to=22) + service("web", "ssh", f"{PORT}=3000", RULE))
    imported = convert(text, publish=["nodeport"])
    assert (opened(imported.objects), reached(imported)) == (["web NodePort 22/TCP", "web NodePort 22/UDP"], {3000})


def test_groups_that_repeat_a_services_tags_get_one_route():
    offer = port("http", to=80) + service("web", "http", RULE)
    assert reached(convert(job_text(group=offer, job=f'group "b" {{\n {offer} {other_task("b")} }}'))) == {80}


def test_a_port_that_cannot_be_found_has_no_backend():
    for text in (stack(f"labels: ['{RULE}']"), FILES["deploy.labels"](70000, RULE)):
        assert convert(text).routed[0].backends == {}


def test_a_tag_that_differs_from_pod_to_pod_is_reported():
    imported = convert(FILES["tags"](80, "traefik.http.routers.web.rule=Host(`${node.unique.name}`)"))
    assert codes(imported, "differs from pod to pod") == [Code.ROUTE]


def test_routes_get_the_namespace_and_the_stacks_label():
    imported = load(FILES["deploy.labels"](80, RULE), namespace="prod", stack="shop")
    (route,) = [each["metadata"] for each in imported.objects if each["kind"] == "Ingress"]
    assert (route["namespace"], route["labels"]["stowage.dev/stack"]) == ("prod", "shop")
    assert imported.routed[0].name == "shop_web"


@pytest.mark.parametrize(("given", "expected"), [(None, "team"), ("prod", "prod")])
def test_a_jobs_routes_follow_it_into_its_namespace(given, expected):
    text = job_text(job='namespace = "team"', group=port("http") + service("web", "http", RULE))
    objects = load(text, namespace=given).objects
    assert {each["kind"]: each["metadata"]["namespace"] for each in objects} == dict.fromkeys(
        ("Job", "Service", "Ingress"), expected
    )


def test_a_single_service_keeps_a_routers_label_and_says_that_it_makes_no_route():
    imported = create("web", "replicated", Changes({"label": ["traefik.enable=true"]}, image="web"), ImportOptions())
    assert imported.objects[0]["metadata"]["labels"] == {"traefik.enable": "true"}
    assert codes(imported, "only from the labels in a stack file") == [Code.ROUTE]
