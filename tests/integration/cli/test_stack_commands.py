"""`stowage stack`, and what the API server makes of converted stacks."""

import base64
from pathlib import Path

import pytest

from stowage.importers.load import load_files
from stowage.importers.options import ImportOptions
from stowage.importers.publishing import PublishRule
from tests.support.live.cluster import condition, name_of
from tests.support.live.commands import Commands
from tests.support.live.waiting import wait_for

SHOP = """
x-deploy: &deploy {update_config: {monitor: 0s}}
services:
  web: {image: "web:1", ports: ["80:8080"], secrets: [token], depends_on: [db], deploy: {<<: *deploy, replicas: 2}}
  db: {image: "db:1", deploy: *deploy}
secrets:
  token: {environment: TOKEN}
"""
SMALLER = 'services: {web: {image: "web:1"}}'


def names(cluster, kind, namespace=None):
    return [name_of(each) for each in cluster.list(kind, namespace=namespace)]


@pytest.fixture
def stowage(cluster):
    return Commands(cluster.kubeconfig)


@pytest.fixture
def deploy(stowage, tmp_path):
    """Returns all that the command printed."""

    def run(text, stack, *flags, code=0):
        (path := tmp_path / "stack.yml").write_text(text)
        actual, out, err = stowage.run(
            "stack", "deploy", "-c", path, "--var=TOKEN=hunter2", "--timeout=1m", *flags, stack
        )
        assert actual == code, out + err
        return out + err

    return run


def test_a_stack_runs_in_its_own_namespace_until_it_is_removed(cluster, operator, stowage, deploy):
    cluster.add_node("a")
    stack, home = f"{cluster.namespace}_Shop", f"{cluster.namespace}-shop"

    deploy(SHOP, stack)

    tasks = stowage.json("stack", "ps", stack)
    assert [(task["Name"], task["CurrentState"].split()[0]) for task in tasks] == [
        ("db.0", "Running"),
        ("web.0", "Running"),
        ("web.1", "Running"),
    ]
    assert names(cluster, "svc", home) == ["db", "web", "web-published"]
    assert stowage.ok("service", "ps", f"{stack}_db", "--format", "{{.Node}}") == "a\n"
    assert stowage.ok("stack", "ls", "--format", "{{.Name}} {{.Services}}") == f"{stack} 2\n"
    assert "configured" not in deploy(SHOP, stack)

    cluster.create({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "theirs", "namespace": home}})
    stowage.ok("stack", "rm", stack)
    assert [names(cluster, kind, home) for kind in ("stsvc", "svc", "secrets")] == [[], [], ["theirs"]]
    assert "there is no stack" in stowage.error("stack", "ps", stack)


def test_what_never_ran_loses_a_dropped_port_at_once_and_a_dropped_service_only_when_pruned(cluster, deploy):
    deploy(SHOP, cluster.namespace, "--detach")

    assert "db is no longer in the files" in deploy(SMALLER, cluster.namespace, "--detach")
    assert [names(cluster, kind) for kind in ("stsvc", "svc", "secrets")] == [["db", "web"], ["db", "web"], []]

    deploy(SMALLER, cluster.namespace, "--detach", "--prune")
    assert [names(cluster, kind) for kind in ("stsvc", "svc", "secrets")] == [["web"], ["web"], []]


def test_a_stack_does_not_take_over_what_is_not_its_own(cluster, deploy):
    deploy(SMALLER, "first", "--detach", "-n", cluster.namespace)

    refused = deploy(SHOP, "second", "--detach", "-n", cluster.namespace, code=1)

    assert "belongs to the stack first" in refused
    assert (names(cluster, "stsvc"), names(cluster, "secrets")) == (["web"], [])


def test_a_plan_finds_a_deployed_stack_unchanged_and_never_shows_a_secret(cluster, operator, stowage, deploy, tmp_path):
    cluster.add_node("a")
    deploy(SHOP, cluster.namespace)

    assert stowage.run("plan", tmp_path / "stack.yml", "--var=TOKEN=hunter2")[0] == 0
    for output in ("text", "json"):
        code, out, err = stowage.run("plan", tmp_path / "stack.yml", "--var=TOKEN=swordfish", "-o", output)
        assert code == 2
        for secret in ("hunter2", "swordfish"):
            assert secret not in out + err
            assert base64.b64encode(secret.encode()).decode() not in out + err


@pytest.mark.parametrize("publish", ["cluster", "nodeport", "loadbalancer"])
def test_the_api_server_accepts_every_key_and_the_pods_that_come_of_them(cluster, operator, publish):
    cluster.apply(
        load_files(
            [Path(__file__).with_name("every_key.stack.yml")], ImportOptions(publish=(PublishRule(publish),))
        ).objects
    )

    valid = wait_for(lambda: condition(cluster.get("stsvc", "web"), "Valid"), "the operator's verdict")
    assert valid["status"] == "True", valid["message"]
    wait_for(lambda: len(cluster.pods("web")) == 2, "the pods")
