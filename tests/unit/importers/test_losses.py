"""What converts without an error and would not work: each case is a warning, and its counterpart has none."""

from pathlib import Path

import pytest

from stowage.importers.findings import Code
from stowage.importers.load import Source, load_sources
from stowage.importers.options import ImportOptions
from stowage.importers.settings import read_settings
from tests.support.repository import calling, job, serving, stack

DATA = "volumes:\n  data: {x-stowage: {size: 1G}}"
CACHE = "  cache: {image: redis}"
PINNED = "volumes: ['data:/data']\ndeploy: {replicas: %d, placement: {constraints: [node.hostname == a]}}"
POSTGRES = "volumes: ['data:/var/lib/postgresql/data']"
PORT = 'network {\n port "http" {}\n}\n'
HOST_VOLUME = 'count = %d\n volume "v" {\n type = "host"\n source = "uploads"\n}'
CHECKED = 'service {\n name = "a"\n port = "http"\n check {\n type = "http"\n %s\n}\n}\n'


def nginx(config):
    return stack("configs: [site]", f"{CACHE}\nconfigs: {{site: {{content: '{config}'}}}}")


LOSSES = [
    (stack("environment: {DB_HOST: other_db}"), Code.NAME, "SERVICE.STACK"),
    (stack("environment: {DB_HOST: tasks.db}"), Code.NAME, "tasks.db will not resolve"),
    (stack("environment: {URL: 'cache.default:6379'}", CACHE), Code.NAME, "cache.default will not resolve"),
    (stack("command: [ping, host.docker.internal]"), Code.NAME, "does not lead to the node"),
    (stack("volumes: ['/var/lib/docker:/docker']"), Code.LOST, "nothing in /var/lib/docker"),
    (stack("volumes: ['/srv/data:/data']"), Code.CLAIM, "/srv/data is a path on the node"),
    (stack("deploy: {x-stowage: {update: {canary: 1}}}"), Code.LOST, "put it beside deploy"),
    (stack(top="x-stowage: {}"), Code.LOST, "is read only on a service or a volume"),
    (stack("logging: {driver: gelf}"), Code.CLUSTER, "not sent to gelf"),
    (nginx("resolver 127.0.0.11;"), Code.NAME, "is Docker's DNS"),
    (job("a", config='args = ["--server=/consul/${NOMAD_IP_http}#8600"]', group=PORT), Code.LOST, "8600 is that of"),
    (calling("a", "localhost:5432", config='network_mode = "host"'), Code.SERVICE, "5432 is called on the node"),
    (job("a", config='logging = { type = "gelf" }'), Code.CLUSTER, "logs are not sent to gelf"),
    (calling("a", "db.query.consul"), Code.NAME, "db.query.consul will not resolve"),
    (calling("a", "${attr.unique.network.ip-address}:8500"), Code.LOST, "Consul's agent"),
    (calling("a", "${attr.unique.network.ip-address}:5432"), Code.SERVICE, "where this job does not open it"),
    (calling("a", "${NOMAD_IP_http}:5432", group=PORT), Code.SERVICE, "5432 is called at the node"),
    (job("a", config='extra_hosts = ["node:${NOMAD_IP_http}"]', group=PORT), Code.SERVICE, "node leads to the node"),
    (job("a", config='args = ["sh", "-c", "echo $NOMAD_UNIX_ADDR"]'), Code.LOST, "is not set in the container"),
    (job("a", config='args = ["tail", "/n/*/alloc/logs/a.stdout.0"]'), Code.LOST, "from Nomad's directory"),
    (job("a", config='volumes = ["/srv/data:/data"]'), Code.CLAIM, "/srv/data is a path on the node"),
    (job("a", config='logging { type = "loki" }'), Code.CLUSTER, "not sent to loki"),
    (job("a", group=HOST_VOLUME % 3), Code.CLAIM, "which all pods share"),
    (job("a", group=PORT + CHECKED % 'on_update = "ignore_warnings"'), Code.LOST, "429"),
    (job("a", job='constraint { attribute = "${meta.a}" }'), Code.INVALID, "has no value"),
    (job("a", group='update { healthy_deadline = "20m" }'), Code.INVALID, "not less than progress_deadline"),
    (stack("environment: {VIRTUAL_HOST: shop.example.com}"), Code.ROUTE, "nginx-proxy does not take its routes"),
    (job("a", task='env { VIRTUAL_HOST = "shop.example.com" }'), Code.ROUTE, "its routes from VIRTUAL_HOST"),
    (stack("deploy: {labels: {easyhaproxy.http.host: a.example.com}}"), Code.ROUTE, "EasyHAProxy does not take"),
    (serving("a", 80, tags=["caddy.host=a.example.com"]), Code.ROUTE, "Caddy does not take"),
    (serving("a", 80, tags=["lan.http.routers.a.rule=Host(`a`)"]), Code.ROUTE, "under the prefix lan"),
    (stack("labels: {ofelia.job-exec.backup.schedule: '@daily'}"), Code.LOST, "Ofelia does not run here"),
    (stack(image="127.0.0.1:5000/app"), Code.IMAGE, "pull the image from 127.0.0.1:5000"),
    (job("a", image="registry.service.consul:5000/a"), Code.IMAGE, "from registry.service.consul:5000"),
    (stack("environment: {DOCKER_HOST: 'tcp://192.0.2.1:2375'}"), Code.LOST, "Docker's API at 192.0.2.1"),
    (job("a", task='env { NOMAD_ADDR = "http://192.0.2.1:4646" }'), Code.LOST, "Nomad's API at 192.0.2.1"),
    (job("a", config='extra_hosts = ["db:172.17.0.1"]'), Code.SERVICE, "db leads to the node"),
    (stack("volumes: ['/etc/ssl/certs/shop.pem:/a.pem']"), Code.CLAIM, "shop.pem is a path on the node"),
    (stack("volumes: ['/var/log/shop:/logs']"), Code.CLAIM, "/var/log/shop is a path on the node"),
]
HARMLESS = [
    stack("volumes: ['/var/log:/logs:ro', '/etc/ssl/certs/ca-certificates.crt:/ca.crt:ro']"),
    stack("environment: {VIRTUAL_HOST: a.example.com}\nlabels: [traefik.port=80, 'traefik.frontend.rule=Host:a']"),
    serving("a", 80, tags=["caddy", "haproxy"]),
    stack("environment: {POSTGRES_DB: any_cache, URL: 'redis://cache:6379'}", CACHE),
    stack("volumes: ['/etc/localtime:/etc/localtime:ro']"),
    stack(PINNED % 3, DATA),
    stack(POSTGRES, DATA, image="postgres"),
    stack("user: '999'\nvolumes: ['data:/data']", DATA),
    stack("command: [sh, -c, '# why']\nlogging: {driver: json-file}"),
    stack(image="traefik/whoami"),
    nginx("upstream a { server cache:80 resolve; }"),
    calling("a", "localhost:8080", config='network_mode = "host"\nargs = ["--port=8080"]'),
    calling("a", "http://${NOMAD_ADDR_http}", group=PORT),
    job("a", config='network_mode = "host"', group=PORT),
    job("a", group=PORT + CHECKED % 'path = "/"\n interval = "10s"\n timeout = "2s"'),
]


def losses(*texts, **options):
    sources = [Source(Path(f"file{position}"), text) for position, text in enumerate(texts)]
    return [each for each in load_sources(sources, ImportOptions(**options)).findings if each.code is not Code.NOTE]


@pytest.mark.parametrize(("text", "code", "message"), LOSSES, ids=[message for _, _, message in LOSSES])
def test_a_loss_is_a_warning_with_a_line(text, code, message):
    (finding,) = [each for each in losses(text) if message in str(each)]
    assert finding.code is code
    assert finding.place.line


@pytest.mark.parametrize("text", HARMLESS, ids=range(len(HARMLESS)))
def test_what_works_gets_no_warning(text):
    assert losses(text) == []


def test_variables_that_pass_through_without_a_value_are_named():
    source = Source(Path("file"), stack("environment: [SHOP_TOKEN, SHOP_MODE, SHOP_DEBUG]"))
    (finding,) = load_sources([source], ImportOptions(variables={"SHOP_MODE": "live"})).findings
    assert (finding.code, finding.place.line) == (Code.NOTE, 4)
    assert finding.what.endswith(": SHOP_TOKEN, SHOP_DEBUG")


def test_the_patch_that_a_warning_asks_for_ends_it(tmp_path):
    patch = "{spec: {template: {spec: {containers: [{name: web, args: [ping, web]}]}}}}"
    (path := tmp_path / "settings").write_text(f"patches: [{{target: {{kind: Service, name: web}}, patch: {patch}}}]")
    assert losses(stack("command: [ping, host.docker.internal]"), patches=read_settings(path).patches) == []


def test_a_pull_secret_from_a_patch_stands_in_for_registry_credentials(tmp_path):
    patch = "{spec: {groups: [{name: '*', template: {spec: {imagePullSecrets: [{name: registry}]}}}]}}"
    (path := tmp_path / "settings").write_text(f"patches: [{{target: {{kind: Job, name: a}}, patch: {patch}}}]")
    assert losses(job("a", config='auth { password = "hunter2" }'), patches=read_settings(path).patches) == []
