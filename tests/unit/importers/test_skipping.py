import pytest

from stowage.errors import StowageError
from stowage.importers.findings import Code
from stowage.importers.options import RouteOptions
from tests.support.ports import core_services, templates
from tests.unit.importers.nomad.jobs import job_text, other_task
from tests.unit.importers.ports.files import codes, convert, load, port, service

STACK = """
    services:
      web: {image: web, depends_on: [db], environment: {DB_HOST: db}}
      db:
        image: db:${TAG:?}
        user: postgres
        ports: [5432]
        secrets: [key]
        volumes: [/var/run/docker.sock:/s]
    secrets: {key: {file: absent}}
"""
EXEC = 'task "backup" {\n driver = "exec"\n unknown = 1\n}\n'


def names(imported):
    return sorted({each["metadata"]["name"] for each in imported.objects})


def test_a_skipped_service_takes_its_refusals_variables_and_secrets_with_it():
    imported = load(STACK, skip=("db",), publish=["db=nodeport"])
    assert names(imported) == ["web"]
    assert "dependsOn" not in imported.objects[0]["spec"]
    assert codes(imported, "web does not wait for db")
    assert codes(imported, "refers to the host db, but --skip leaves out db") == [Code.SERVICE]


def test_a_service_can_be_skipped_by_its_name_in_swarm():
    assert names(load(STACK, skip=("shop_db",), stack="shop")) == ["web"]


def test_a_skipped_service_can_still_be_extended():
    imported = load("services: {base: {image: web}, web: {extends: base}}", skip=("base",))
    assert [template["spec"]["containers"] for *_, template in templates(imported.objects)] == [
        [{"name": "web", "image": "web"}]
    ]


def test_a_skipped_group_leaves_the_names_of_the_others_alone():
    text = job_text(group=port("http"), job=f'group "tools" {{\n {service("backup", "nowhere")} {EXEC} }}')
    assert names(load(text, skip=("tools",))) == names(load(text, skip=("backup",))) == ["shop", "shop-web"]


def test_a_skipped_task_takes_its_ports_services_checks_and_volumes_with_it():
    check = 'check {\n type = "script"\n command = "true"\n task = "cache"\n}'
    group = (
        port("http", to=80) + port("redis", to=6379) + service("web", "http", body=check) + service("redis", "redis")
    )
    group += 'volume "data" {\n source = "data"\n}\n'
    group += other_task("cache", 'user = "redis"\n volume_mount {\n volume = "data"\n}', 'ports = ["redis"]')
    text = job_text(group=group, config='ports = ["http"]', task='env { CACHE = "redis.service.consul" }')
    imported = load(text, skip=("web.cache",))
    ((_, _, template),) = templates(imported.objects)
    (container,) = template["spec"]["containers"]
    assert {each["containerPort"] for each in container["ports"]} == {80}
    assert "data" not in [volume["name"] for volume in template["spec"]["volumes"]]
    assert list(core_services(imported.objects)) == ["web"]
    assert codes(imported, "uses the service redis, which --skip leaves out") == [Code.SERVICE]


def test_tasks_that_waited_for_a_skipped_one_are_reported():
    imported = load(job_text(group=other_task("migrate", 'lifecycle { hook = "prestart" }')), skip=("migrate",))
    assert codes(imported, "app will run without it") == [Code.SERVICE]


def test_a_job_that_is_skipped_whole_leaves_the_other_files():
    job = f'job "tools" {{\n parameterized {{}}\n {EXEC} }}'
    assert names(load(job, job_text(), skip=("backup",))) == ["shop"]
    assert convert(job, skip=("backup",)).objects == []
    with pytest.raises(StowageError, match="--skip leaves nothing"):
        load(job, skip=("backup",))


def test_a_name_that_the_files_do_not_have_is_an_error_unless_it_is_from_the_settings():
    with pytest.raises(StowageError, match=r"--skip ap: .*; did you mean app"):
        load(job_text(), skip=("ap",))
    assert names(load(job_text(), skip=("ap",), only_in_settings=frozenset({"skip"}))) == ["shop"]


KINDS = ("IngressRoute", "Middleware")
LOGIN = "traefik.http.middlewares.login.basicauth.users=admin:"
GUARDED = ["traefik.http.routers.web.rule=Host(`web.example.com`)", "traefik.http.routers.web.middlewares=login"]
SITE = [*GUARDED, "traefik.http.services.web.loadbalancer.server.port=80"]


def with_router(password):
    router = [LOGIN + password, "traefik.http.routers.api.rule=Host(`${UNSET:?}`)"]
    stack = (
        f"services: {{web: {{image: web, labels: {SITE}}}, proxy: {{image: traefik, deploy: {{labels: {router}}}}}}}"
    )
    proxy = other_task("proxy", service("proxy", "nowhere", LOGIN + password.replace("${", "$${")))
    return stack, job_text(group=port("http") + service("web", "http", *GUARDED) + proxy)


@pytest.mark.parametrize("text", with_router("hash"), ids=["stack", "job"])
def test_the_middlewares_of_a_skipped_router_still_guard_the_sites(text):
    imported = load(text, skip=("proxy",), routes=RouteOptions(form="traefik"))
    (route,), (middleware,) = ([each for each in imported.objects if each["kind"] == kind] for kind in KINDS)
    assert route["spec"]["routes"][0]["middlewares"] == [{"name": middleware["metadata"]["name"]}]
    assert "basicAuth" in middleware["spec"]
    assert {finding.code for finding in imported.findings} <= {Code.NOTE}


@pytest.mark.parametrize("text", with_router("${HASH}"), ids=["stack", "job"])
def test_a_site_still_asks_for_a_skipped_routers_middleware_that_lacks_a_value(text):
    imported = load(text, skip=("proxy",), routes=RouteOptions(form="traefik"))
    (route,) = [each for each in imported.objects if each["kind"] in KINDS]
    assert len(route["spec"]["routes"][0]["middlewares"]) == 1
    assert codes(imported, "cannot use the middleware login")
