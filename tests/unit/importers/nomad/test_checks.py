"""Groups with several checks or services, and what `on_update` does."""

import json
import subprocess

import pytest

from stowage.api.service_checks import SERVICE_CHECKS
from tests.unit.importers.nomad.jobs import convert, other_task
from tests.unit.importers.ports.files import port, service

PORTS = port("http", to=8080) + port("metrics", to=9100)
RULE = "traefik.http.routers.shop.rule=Host(`shop.example.com`)"


def check(kind="http", more=""):
    return f'check {{\n type = "{kind}"\n {more}\n}}\n'


def probes(job):
    return {
        (container["name"], field): (probe.get("httpGet") or probe["tcpSocket"])["port"]
        for container in job.pod["containers"]
        for field, probe in container.items()
        if field.endswith("Probe")
    }


def deciders(job):
    """For each service, its tasks and what the readiness probes of its checks test."""
    containers = {each["name"]: each for each in job.pod["containers"] + job.pod.get("initContainers", [])}

    def tested(name):
        probe = containers[name]["readinessProbe"]
        return probe["exec"]["command"][0] if "exec" in probe else (probe.get("httpGet") or probe["tcpSocket"])["port"]

    services = json.loads(job.annotations.get(SERVICE_CHECKS, "[]"))
    return {s["labels"][-1].partition("/")[2]: (s["tasks"], list(map(tested, s["checks"]))) for s in services}


def beside_routed_task(name, more=""):
    other = other_task(name, service("metrics", "metrics", body=check(more=more)))
    return convert(group=PORTS + other, task=service("shop", "http", RULE, body=check()))


def test_each_tasks_check_decides_only_its_own_service():
    job = beside_routed_task("cache")
    assert deciders(job) == {"metrics": (["cache"], [9100]), "shop": (["app"], [8080])}
    assert "initContainers" not in job.pod


@pytest.mark.parametrize(("name", "more"), [("exporter", ""), ("stats", 'path = "/metrics"')])
def test_an_exporters_check_holds_up_the_start_but_never_interrupts_the_route(name, more):
    job = beside_routed_task(name, more)
    assert probes(job) == {("app", "readinessProbe"): 8080, (name, "startupProbe"): 9100}
    assert deciders(job) == {"metrics": ([name], []), "shop": (["app"], [8080])}
    assert "metrics keeps a pod that fails this" in job.warnings


def test_a_helping_tasks_check_that_rollouts_ignore_is_no_probe():
    job = beside_routed_task("cache", 'on_update = "ignore"')
    assert probes(job) == {("app", "readinessProbe"): 8080}
    assert "metrics keeps a pod that fails this" in job.warnings


def test_a_script_keeps_its_tasks_probe_and_each_other_test_gets_one_container():
    services = service("shop", "http", body=check() + check("tcp")) + service("same", "http", body=check())
    services += service("script", "http", body=check("script", 'command = "true"')) + service("plain", "metrics")
    job = convert(group=PORTS, task=services)
    assert {name: tests for name, (_, tests) in deciders(job).items()} == {
        "shop": [8080],
        "same": [8080],
        "script": ["true"],
        "plain": [],
    }
    assert len(job.pod["initContainers"]) == 1
    assert "another check" not in job.warnings


def test_a_tasks_second_script_is_reported_and_its_service_follows_the_first():
    services = (service(name, "http", body=check("script", f'command = "{name}"')) for name in "ab")
    job = convert(group=PORTS, task="".join(services))
    assert deciders(job) == {"a": (["app"], ["a"]), "b": (["app"], ["a"])}
    assert "has its one readinessProbe from another check" in job.warnings


def test_services_with_the_same_checks_share_the_pods_readiness():
    job = convert(group=PORTS, task=service("a", "http", body=check()) + service("b", "http", body=check()))
    assert (deciders(job), probes(job)) == ({}, {("app", "readinessProbe"): 8080})


def test_a_second_check_goes_to_a_task_without_one_or_else_runs_at_the_start():
    checked = service("shop", "http", body=check() + check("tcp", 'port = "metrics"'))
    beside = convert(group=PORTS + other_task("other"), task=checked)
    assert probes(beside) == {("app", "readinessProbe"): 8080, ("other", "readinessProbe"): 9100}
    assert probes(convert(group=PORTS, task=checked)) == {
        ("app", "readinessProbe"): 8080,
        ("app", "startupProbe"): 9100,
    }


def test_a_rollout_ignores_the_checks_that_say_so_and_traffic_does_not():
    job = convert(group=PORTS + service("shop", "http", body='on_update = "ignore"\n' + check()))
    assert (job.group["update"], probes(job)) == ({"healthCheck": "task_states"}, {("app", "readinessProbe"): 8080})


@pytest.mark.parametrize(("code", "passes"), [(0, True), (1, True), (2, False)])
def test_a_script_that_only_warns_passes_if_warnings_are_ignored(code, passes):
    script = check("script", f'command = "sh"\n args = ["-c", "exit {code}"]\n on_update = "ignore_warnings"')
    command = convert(group=PORTS, task=service("shop", "http", body=script)).container["readinessProbe"]["exec"]
    assert (subprocess.run(command["command"], check=False).returncode == 0) is passes


def test_a_script_gets_runtime_values_and_its_other_words_stay_text():
    words = '["%s|", "http://${NOMAD_ADDR_http}/a b", "`id`; $HOME \'x\'", ""]'
    job = convert(
        group=PORTS, task=service("shop", "http", body=check("script", f'command = "printf"\n args = {words}'))
    )
    command = job.container["readinessProbe"]["exec"]["command"]
    env = {name: value.replace("<status.podIP>", "10.0.0.1") for name, value in job.env.items()}
    printed = subprocess.run(command, env=env | {"PATH": "/usr/bin:/bin"}, capture_output=True, text=True, check=True)
    assert printed.stdout == "http://10.0.0.1:8080/a b|`id`; $HOME 'x'||"
