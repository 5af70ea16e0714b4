"""What `plan`, `run` and `stowage var` do for jobs whose templates read stored values."""

import base64
import json
import re
import shlex

import pytest

from stowage.importers.load import load_files
from stowage.importers.options import ImportOptions
from tests.support.live.commands import Commands
from tests.unit.importers.nomad.jobs import job_text, other_task
from tests.unit.importers.nomad.rendering import template


@pytest.fixture
def stowage(cluster):
    return Commands(cluster.kubeconfig)


@pytest.fixture
def job(tmp_path):
    def write(task, other_group=""):
        (path := tmp_path / "shop.nomad").write_text(job_text(job=other_group, task=task))
        return path

    return write


def commands_in(stowage, path):
    _, output, warnings = stowage.run("plan", path)
    return [shlex.split(command) for command in re.findall(r"`stowage (var .*?)`", output + warnings)]


def test_a_plan_lists_the_missing_values_with_commands_that_supply_them(cluster, stowage, job):
    data = """{{ with nomadVar "db" }}{{ .user }}{{ .password }}{{ end }}{{ (secret "kv/data/a b").Data.data.x }}
    {{ key "level" }}{{ keyOrDefault "optional" "x" }}{{ range ls "flags" }}{{ .Key }}{{ end }}"""
    path = job(template(data))
    stowage.ok("var", "put", "db", "user=me", "note=keep")

    commands = commands_in(stowage, path)

    here = ["-n", cluster.namespace]
    assert commands == [
        ["var", "put", *here, "-force", "db", "note=...", "password=...", "user=..."],
        ["var", "put", *here, "--store", "vault", "kv/data/a b", "x=..."],
        ["var", "put", *here, "--store", "consul", "level", "value=..."],
        ["var", "collect", *here, "--store", "consul", "flags"],
    ]
    for command in commands:
        stowage.ok(*command)
    assert commands_in(stowage, path) == []


def test_a_new_value_restarts_only_the_groups_that_ask_for_it(cluster, stowage, job):
    follows = other_task("follows", template('{{ key "level" }}', more='change_mode = "noop"'))
    path = job(template('A={{ key "level" }}', more="env = true"), f'group "other" {{\n {follows} }}')
    put = ("var", "put", "--store", "consul", "-force", "level")
    stowage.ok(*put, "value=1")
    stowage.ok("run", "--detach", path)

    def restarted():
        groups = cluster.get("stjob", "shop")["spec"]["groups"]
        return [group["name"] for group in groups if "restarted" in str(group["template"]["metadata"]).lower()]

    assert stowage.run(*put, "value=1")[2] == ""
    assert "job/shop runs with the old value" in stowage.run(*put, "--no-restart", "value=2")[2]
    assert restarted() == []
    assert "job/shop restarts with the new value" in stowage.run(*put, "value=3")[2]
    assert restarted() == ["web"]
    stowage.ok("run", "--detach", path)
    assert restarted() == ["web"]


def test_put_and_purge_keep_a_listing_current(cluster, stowage):
    consul = ("--store", "consul")
    stowage.ok("var", "put", *consul, "app/a", "value=1")
    stowage.ok("var", "collect", *consul, "app/")
    for path in ("app/b", "apple/c"):
        stowage.ok("var", "put", *consul, path, "value=2")
    assert cluster.get("configmaps", "all-consul.app")["data"] == {"a": "1", "b": "2"}

    stowage.ok("var", "purge", *consul, "app/a")

    assert cluster.get("configmaps", "all-consul.app")["data"] == {"b": "2"}
    assert [each["Path"] for each in stowage.json("var", "list", *consul)] == ["app/b", "apple/c"]


def computed(cluster):
    """Return the variable A of each computed Secret."""
    found = (each for each in cluster.list("secrets") if each["metadata"]["name"].startswith("computed."))
    return sorted(base64.b64decode((each.get("data") or {}).get("A", "")).decode() for each in found)


def test_computed_variables_follow_their_value_in_every_version_of_the_job(cluster, stowage, job):
    def run(function):
        data = f'A={{{{ (nomadVar "db").password | {function} }}}}'
        return stowage.run("run", "--detach", job(template(data, more="env = true")))[2]

    assert "the task app of job/shop is waiting for db" in run("toUpper")
    stowage.ok("var", "put", "db", "password=a/")
    run("urlquery")
    assert computed(cluster) == ["A/", "a%2F"]

    assert "job/shop restarts" in stowage.run("var", "put", "-force", "db", "password=b/")[2]
    assert computed(cluster) == ["B/", "b%2F"]
    assert stowage.run("var", "put", "-force", "db", "password=b/", "unused=1")[2] == ""

    assert "its new pods cannot start" in stowage.run("var", "purge", "db")[2]
    assert computed(cluster) == ["", ""]
    owners = [each["metadata"]["ownerReferences"] for each in cluster.list("secrets")]
    assert [owner["uid"] for (owner,) in owners] == [cluster.get("stjob", "shop")["metadata"]["uid"]] * 2


def test_a_command_computes_the_variables_after_other_tools(cluster, stowage, job):
    def store(value):
        cluster.apply(
            {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "var.db"}, "stringData": {"a": value}}
        )

    store("x")
    path = job(template('A={{ (nomadVar "db").a | toUpper }}', more="env = true"))
    cluster.apply(load_files([path], ImportOptions()).objects)
    assert stowage.run("var", "compute")[2] == ""
    assert computed(cluster) == ["X"]

    store("y")
    assert "job/shop restarts" in stowage.run("var", "compute")[2]
    store("z")
    stowage.ok("restart", "--detach", "shop")
    assert computed(cluster) == ["Z"]

    store("w")
    said = [stowage.run("run", "--detach", path)[2] for _ in range(2)]
    assert ["with the old value until `stowage restart" in each for each in said] == [True, False]

    store('"')
    status, _, said = stowage.run("var", "compute")
    assert (status, "line 1 of the result is not NAME=VALUE" in said, computed(cluster)) == (1, True, ["W"])


def test_a_job_whose_pods_an_older_cluster_would_refuse_is_not_stored(cluster, stowage, job):
    if int(json.loads(cluster.kubectl("get", "--raw", "/version").stdout)["minor"]) >= 35:
        pytest.skip("this cluster's kubelets read variables from files")
    status, _, said = stowage.run("run", "--detach", job(template("A={{ sprig_uuidv4 }}", more="env = true")))
    assert (status, "must name the image's ENTRYPOINT" in said, cluster.list("stjob")) == (1, True, [])
