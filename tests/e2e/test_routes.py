"""Stacks and jobs with Traefik's labels answer at their URLs through a real Traefik, in each form of route."""

import re
import shlex
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.e2e.support import containers, sites
from tests.e2e.support.real_cluster import RealCluster
from tests.e2e.support.release import Release
from tests.e2e.support.traefik import ENTRY_POINTS, FORMS, Reply, Traefik
from tests.support.live.cluster import run_program
from tests.support.live.waiting import wait_until_equal

pytestmark = [pytest.mark.one_node, pytest.mark.timeout(420)]
every_form = pytest.mark.parametrize("form", FORMS)
stack_and_job = pytest.mark.parametrize("site", ["stack", "job"])

PROJECT = Path(__file__).parents[2]
LOGIN = "ada:open-sesame"
USERS = "ada:$apr1$stowage$PWtRQQQpt6nsM41fO08/81"
NOT_FOUND = Reply(404, "404 page not found")


def router(name: str, rule: str, protocol: str = "http", **options: str) -> list[str]:
    return [f"traefik.{protocol}.routers.{name}.{key}={value}" for key, value in {"rule": rule, **options}.items()]


def labels(site: str, form: str) -> list[str]:
    host = f"{site}.{form}.test"
    return [
        "traefik.enable=true",
        *router(site, f"Host(`{host}`)", entrypoints="web"),
        *router(f"{site}-api", f"Host(`{host}`) && PathPrefix(`/api`)", middlewares=f"{site}-strip"),
        *router(f"{site}-secure", f"Host(`secure.{host}`)", entrypoints="websecure", tls="true"),
        *router(f"{site}-admin", f"Host(`admin.{host}`)", middlewares=f"{site}-auth"),
        f"traefik.http.middlewares.{site}-strip.stripprefix.prefixes=/api",
        f"traefik.http.middlewares.{site}-auth.basicauth.users={USERS}",
    ]


def guarded_job(name: str, form: str) -> str:
    """A job with an open router, and two whose middlewares it does not define."""
    tags = [
        "traefik.enable=true",
        *router(name, f"Host(`{name}.{form}.test`)"),
        *router(f"{name}-admin", f"Host(`admin.{name}.{form}.test`)", middlewares="job-auth@consulcatalog"),
        *router(f"{name}-sso", f"Host(`sso.{name}.{form}.test`)", middlewares="sso@file"),
    ]
    return sites.job(name, name, tags)


def deploy(cluster: RealCluster, traefik: Traefik, form: str) -> str:
    """Returns the warnings."""
    folder = cluster.folder
    stack_labels = [*labels("stack", form), "traefik.http.services.stack.loadbalancer.server.port=8080"]
    job_tags = labels("job", form)
    if form == "traefik":
        stack_labels += router("raw", "HostSNI(`*`)", "tcp", entrypoints="tcp")
        stack_labels += ["traefik.tcp.services.raw.loadbalancer.server.port=8080"]
        job_tags += router("by-name", "HostSNI(`tcp.job.test`)", "tcp", entrypoints="websecure", tls="true")
    files = {
        "stack.yml": sites.stack({"stack": sites.stack_service("stack", stack_labels)}),
        "job.hcl": sites.job("job", "job", job_tags),
        "together.hcl": guarded_job("together", form),
        "apart.hcl": guarded_job("apart", form),
        "plain.hcl": sites.job("plain", "plain", ["traefik.enable=true"]),
    }
    for name, text in files.items():
        (folder / name).write_text(text)
    commands = [
        ["stack", "deploy", "-c", folder / "stack.yml", cluster.namespace],
        ["run", folder / "job.hcl", folder / "together.hcl"],
        ["run", folder / "apart.hcl", folder / "plain.hcl", f"--route-domain={form}.test"],
    ]
    return "".join(cluster.stowage(*command, "--detach", *traefik.flags(form)).stderr for command in commands)


@pytest.fixture(scope="module")
def warnings(clusters: dict[str, RealCluster], traefik: Traefik) -> dict[str, str]:
    """Every site is deployed in every form. Returns what the commands warned of, by form."""
    with ThreadPoolExecutor() as pool:
        return dict(zip(FORMS, pool.map(lambda form: deploy(clusters[form], traefik, form), FORMS), strict=True))


def wait_for_reply(traefik: Traefik, expected: Reply, host: str, path: str = "/", **options: str) -> None:
    wait_until_equal(lambda: traefik.get(host, path, **options), expected, f"a reply from {host}{path}")


def test_the_readmes_stack_goes_from_assess_to_its_url_and_gets_traefiks_own_kinds(
    cluster: RealCluster, operator: Release, traefik: Traefik, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    session = (PROJECT / "README.md").read_text().partition("```console")[2].partition("```")[0]
    steps = re.findall(r"^\$ (.*)\n([^$]*)", session, re.MULTILINE)
    (assess, assessed), (deploy, deployed), (curl, page) = ((shlex.split(line), shown) for line, shown in steps)
    # Only the image differs, since the nodes may be unable to pull any.
    (tmp_path / "examples/swarm").mkdir(parents=True)
    text = (PROJECT / "examples/swarm/shop.yml").read_text().replace("busybox:1.37", containers.IMAGE)
    (tmp_path / "examples/swarm/shop.yml").write_text(text)
    monkeypatch.chdir(tmp_path)

    assert cluster.stowage(*assess[1:]).stdout == assessed
    printed = cluster.stowage(*deploy[1:], f"--namespace={cluster.namespace}")

    assert printed.stderr == ""
    assert set(deployed.splitlines()) - set(printed.stdout.splitlines()) == {"namespace/shop created"}
    assert (len(cluster.list("ingressroutes")), cluster.list("ingresses")) == (1, [])
    in_place_of_dns = ["--noproxy", "*", "--connect-to", f"::{traefik.address}:{ENTRY_POINTS['web']}"]
    wait_until_equal(lambda: run_program([*curl, *in_place_of_dns]).stdout, page, "the page")


@every_form
@stack_and_job
def test_a_site_answers_at_its_host_name_only(traefik: Traefik, warnings: object, site: str, form: str) -> None:
    wait_for_reply(traefik, Reply(200, site), f"{site}.{form}.test")

    assert traefik.get(f"other.{form}.test") == NOT_FOUND


@every_form
def test_a_job_without_a_rule_answers_under_the_route_domain(traefik: Traefik, warnings: object, form: str) -> None:
    wait_for_reply(traefik, Reply(200, "plain"), f"plain.{form}.test")


@pytest.mark.parametrize("form", ["traefik", "gateway"])
@stack_and_job
def test_a_prefix_is_stripped(traefik: Traefik, warnings: object, site: str, form: str) -> None:
    wait_for_reply(traefik, Reply(200, site), f"{site}.{form}.test", "/api/index.html")


@every_form
@stack_and_job
def test_a_tls_router_answers_over_tls(traefik: Traefik, warnings: object, site: str, form: str) -> None:
    wait_for_reply(traefik, Reply(200, site), f"secure.{site}.{form}.test", entry_point="websecure")

    if form != "gateway":  # An HTTPRoute is served at all of its Gateway's listeners.
        assert traefik.get(f"secure.{site}.{form}.test") == NOT_FOUND


def test_tcp_routers_pass_connections_on(traefik: Traefik, warnings: object) -> None:
    wait_for_reply(traefik, Reply(200, "stack"), "any.test", entry_point="tcp")
    wait_for_reply(traefik, Reply(200, "job"), "tcp.job.test", entry_point="websecure")


@pytest.mark.parametrize("site", ["stack", "job", "together"])
def test_traefiks_own_kinds_ask_for_the_password(traefik: Traefik, warnings: object, site: str) -> None:
    host = f"admin.{site}.traefik.test"

    wait_for_reply(traefik, Reply(200, site), host, login=LOGIN)

    assert traefik.get(host).status == 401
    assert traefik.get(host, login="ada:wrong").status == 401


@every_form
@pytest.mark.parametrize(
    "guarded", ["admin.stack", "admin.job", "admin.together", "admin.apart", "sso.together", "sso.apart"]
)
def test_a_guarded_route_asks_for_the_password_or_is_not_published(
    traefik: Traefik, warnings: dict[str, str], guarded: str, form: str
) -> None:
    name, _, site = guarded.partition(".")
    host = f"{guarded}.{form}.test"
    # Its routes were made before its pod, so by now Traefik has them all.
    wait_for_reply(traefik, Reply(200, site), f"{site}.{form}.test")

    if traefik.get(host).status == 401:
        assert traefik.get(host, login=LOGIN) == Reply(200, site)
    else:
        assert {traefik.get(host), traefik.get(host, entry_point="websecure")} == {NOT_FOUND}
        assert f"{site}-{name}" in warnings[form]


def test_a_route_is_served_once_the_middleware_that_it_lacked_is_created(
    traefik: Traefik, clusters: dict[str, RealCluster], warnings: object
) -> None:
    host = "admin.apart.traefik.test"

    clusters["traefik"].apply(
        {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "users"}, "stringData": {"users": USERS}},
        "{apiVersion: traefik.io/v1alpha1, kind: Middleware, metadata: {name: job-auth}, "
        "spec: {basicAuth: {secret: users}}}",
    )

    wait_for_reply(traefik, Reply(200, "apart"), host, login=LOGIN)
    assert traefik.get(host).status == 401
