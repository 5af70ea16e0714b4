"""Templates together with prestart tasks, artifacts, other users and the group's own service."""

import pytest

from stowage.importers.findings import InputError
from tests.unit.importers.nomad.jobs import Converted, convert, other_task
from tests.unit.importers.nomad.rendering import Pod, helpers, settings, template

KEY = '{{ key "level" }}'
SIGNAL = 'change_mode = "signal"\n change_signal = "SIGHUP"'
PRESTART = 'lifecycle { hook = "prestart" }\n'
PEER = 'network {\n port "peer" {}\n}\n service {\n name = "nats"\n port = "peer"\n}\n'
ARTIFACT = 'artifact { source = "https://example.com/app.tgz" }\n'


def start_order(job):
    return [container["name"] for container in job.pod["initContainers"]]


def users(job):
    return {command: helper["securityContext"]["runAsUser"] for command, helper in helpers(job).items()}


def each(query, function="service"):
    return f'{{{{ range {function} "{query}" }}}}  nats://{{{{ .Address }}}}:{{{{ .Port }}}}\n{{{{ end }}}}'


def test_the_sidecar_runs_as_the_user_who_wrote_the_files_that_it_rewrites():
    task = 'user = "1000"\n' + template(KEY, more=SIGNAL)
    assert users(convert(task=task)) == {"once": 1000, "watch": 1000}
    assert users(convert(task=task, group=other_task("other", template(KEY)))) == {"once": 0, "watch": 0}


def test_a_file_can_be_rendered_into_a_folder_that_an_artifact_unpacks_and_still_belongs_to_the_task():
    job = convert(task='user = "1000"\n' + ARTIFACT + template(KEY, "local/conf/app.ini", 'perms = "600"'))
    assert users(job) == {"once": 0}
    assert [each.uid for each in settings(job)] == [1000]


@pytest.mark.parametrize("data", ['{{ file "alloc/data/token" }}', each("db")])
def test_what_a_prestart_task_may_provide_is_read_after_it(data):
    task, job = template(data, more="once = true"), 'type = "batch"'
    alone = convert(job, other_task("first", PRESTART), task)
    assert start_order(alone) == ["first", "nomad-templates"]
    assert "the pod waits for the file" not in alone.warnings
    both = convert(job, other_task("first", PRESTART + template(KEY)), task)
    assert start_order(both) == ["nomad-templates", "first", "nomad-templates-after-prestart"]


def test_a_file_that_only_a_later_task_writes_is_reported():
    last = other_task(
        "last", 'lifecycle { hook = "poststop" }\n' + template('{{ file "alloc/out" }}'), 'command = "sh"'
    )
    assert "the pod waits for the file alloc/out" in convert('type = "batch"', last).warnings


def test_a_url_on_each_line_is_a_list():
    assert "nats-pods-for-shop" in convert(task=template(each("nats"))).services


@pytest.mark.parametrize(
    ("group", "data", "more", "with_unready"),
    [
        (PEER, each("nats"), "", True),
        (PEER, each("nats|any"), SIGNAL, True),
        (PEER, each("nats", "nomadService"), 'change_mode = "noop"', True),
        (PEER, each("nats"), SIGNAL, False),
        ("", each("nats", "nomadService"), "", False),
    ],
)
def test_a_group_finds_its_own_pods_before_they_are_ready(group, data, more, with_unready):
    job = convert(group=group, task=template(data, more=more))
    for command in helpers(job):
        [name] = settings(job, command)[0].lists.values()
        service = job.services[name.removeprefix("_service._tcp.")]["spec"]
        assert (service["clusterIP"], service.get("publishNotReadyAddresses", False)) == ("None", with_unready)


@pytest.mark.parametrize("more", ["", KEY])
@pytest.mark.parametrize(
    ("address", "said"),
    [
        ('{{ env "attr.unique.network.ip-address" }}:8500', "port 8500 is that of Consul's agent"),
        ('{{ env "NOMAD_IP_peer" }}:5432', "port 5432 is called at"),
        ('{{ env "NOMAD_ADDR_peer" }}', ""),
    ],
)
def test_a_call_to_the_node_is_reported_in_a_file_that_the_pod_writes(address, said, more):
    warnings = convert(group=PEER, task=template(f"server: '{address}' {more}")).warnings
    assert said in warnings if said else "is called" not in warnings


def test_a_task_may_have_the_name_of_a_container_that_its_group_does_not_need():
    group = other_task("nomad-artifacts")
    assert convert(group=group).container["name"] == "nomad-artifacts"
    with pytest.raises(InputError, match="needs a container named nomad-artifacts"):
        convert(group=group, task=ARTIFACT)


def test_a_faulty_splay_is_only_a_warning():
    assert "'soon' is not a duration" in convert(task=template("text", more='splay = "soon"')).warnings


@pytest.mark.parametrize(("argument", "needs_launcher"), [("--quiet", False), ("${LEVEL}", True)])
def test_a_program_in_the_exec_image_gets_computed_variables_from_a_shell_if_it_can(argument, needs_launcher):
    variables = template('LEVEL={{ key "level" | toUpper }}', "secrets/env", "env = true")
    task = f'driver = "exec"\n config {{\n command = "local/app"\n args = ["{argument}"]\n}}\n{variables}'
    job = Converted(f'job "shop" {{\n task "app" {{\n {task} }}\n}}\n', exec_image="debian:12")
    assert ("launch.py" in str(job.args)) == needs_launcher
    assert "launcher" not in job.warnings
    wrapped = ["/bin/sh", "-c", 'set -a; . /secrets/.variables-0; exec "$@"', "app", "/task/local/app", argument]
    assert needs_launcher or job.args == wrapped


@pytest.mark.parametrize(
    ("data", "address"),
    [
        ('{{ range service "db" }}{{ .Address }}{{ end }}:5432', "db:5432"),
        ('{{ (index (nomadService "db") 0).Address }}:5432', "db:5432"),
        ('db.service.consul:{{ range service "db" }}{{ .Port }}{{ end }}', "db-for-shop:20000"),
        ('{{ range service "db" }}{{ .Name }}.service.consul:{{ .Port }}{{ end }}', "db-for-shop:20000"),
    ],
)
def test_a_host_and_a_port_from_different_sources_belong_to_one_service(data, address, tmp_path, monkeypatch):
    job = convert(task=template(f"DB={data}", "local/env", "env = true"))
    assert job.env["DB"] == address
    assert "only the port" not in job.warnings
    pod = Pod(convert(task=template(data + '{{ keyOrDefault "suffix" "" | toLower }}')), tmp_path, monkeypatch)
    assert pod.start()
    assert pod.read() == f"{address}\n"


def test_a_port_without_its_host_is_reported():
    port = template('PORT={{ range service "db" }}{{ .Port }}{{ end }}', "local/env", "env = true")
    assert "that port answers only at db-for-shop" in convert(task=port).warnings


@pytest.mark.parametrize(("host", "is_reported"), [("api.service.consul", True), ("example.com", False)])
def test_a_resolver_that_would_not_find_a_service_is_reported(host, is_reported):
    job = convert(task=template(f"resolver 10.0.0.2;\nset $backend {host};"))
    assert ("sets a resolver" in job.warnings) == is_reported
