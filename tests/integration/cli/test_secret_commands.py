"""`stowage var`, `stowage secret` and `stowage config`."""

import base64
import json

import pytest

from tests.support.live.cluster import name_of
from tests.support.live.commands import Commands
from tests.support.objects import service, template


@pytest.fixture
def stowage(cluster):
    return Commands(cluster.kubeconfig)


@pytest.fixture
def file(tmp_path):
    def write(content, name="file"):
        (tmp_path / name).write_bytes(content)
        return tmp_path / name

    return write


def test_a_variable_is_replaced_whole_and_only_on_purpose(cluster, stowage):
    path = "nomad/jobs/web"
    assert "hunter2" not in stowage.ok("var", "put", path, "user=me", "password=hunter2")
    assert cluster.get("secrets", "var.nomad.jobs.web")["data"] == {"user": "bWU=", "password": "aHVudGVyMg=="}
    index = stowage.json("var", "get", path)["ModifyIndex"]
    user = service("web", template=template())
    user["spec"]["template"]["spec"]["containers"][0]["envFrom"] = [{"secretRef": {"name": "var.nomad.jobs.web"}}]
    cluster.apply(user, service("other"))

    assert f"pass -check-index={index}, or -force" in stowage.error("var", "put", path, "password=new")
    code, _, warnings = stowage.run("var", "put", f"-check-index={index}", path, "password=new")

    restart = f"stowage restart -n {cluster.namespace} service/web"
    assert (code, warnings) == (0, f"Warning: service/web runs with the old value until `{restart}`\n")
    assert stowage.json("var", "get", path)["Items"] == {"password": "new"}
    assert stowage.run("var", "put", "-force", path, "password=new")[::2] == (0, "")
    assert "conflict" in stowage.error("var", "purge", f"-check-index={index}", path)
    assert "service/web uses it" in stowage.run("var", "purge", path)[2]
    assert "there is no variable" in stowage.error("var", "get", path)


def test_variables_are_listed_by_path_and_printed_as_nomad_does(cluster, stowage, file):
    exported = b'{"Namespace": "default", "Path": "app/My_Db", "ModifyIndex": 7, "Items": {"key": "hunter2"}}'
    stowage.ok("var", "put", f"@{file(exported)}")
    stowage.ok("var", "put", "other", "a=b")
    stowage.ok("var", "put", "--store=consul", "app/host", "value=db1")

    assert stowage.ok("var", "list", "-out=terse", "app") == "app/My_Db\n"
    assert [each["Path"] for each in json.loads(stowage.ok("var", "list"))] == ["app/My_Db", "other"]
    assert "hunter2" not in stowage.ok("var", "list") + stowage.ok("var", "list", "-out=table")
    assert "hunter2" in stowage.ok("var", "get", "-out=table", "app/My_Db")
    assert stowage.ok("var", "get", "-out=go-template", "-template={{.Items.a}}", "other") == "b\n"
    assert cluster.get("configmaps", "consul.app.host")["data"] == {"value": "db1"}
    assert stowage.json("secret", "ls") == stowage.json("config", "ls") == []

    cluster.stowage("var", "put", "piped", "key=-", input="a\tb\n")
    assert cluster.stowage("var", "get", "-item=key", "piped").stdout == "a\tb\n"


@pytest.mark.parametrize(("noun", "kind", "source"), [("secret", "secrets", "secret"), ("config", "cm", "configMap")])
def test_a_created_file_is_what_a_service_mounts_and_stays_while_it_is_used(cluster, stowage, file, noun, kind, source):
    content = b"hunter2\xff"
    encoded = base64.b64encode(content).decode()
    uid = stowage.ok(noun, "create", "-l", "team=shop", "-l", "note=two words", "db_key", file(content)).strip()
    stowage.ok(noun, "create", "db_key_2", file(b"x"))
    stowage.ok("service", "create", "--detach", "--name=web", f"--{noun}=db_key", "app:1")

    (volume,) = cluster.get("stsvc", "web")["spec"]["template"]["spec"]["volumes"]
    stored = cluster.get(kind, volume[source].get("name") or volume[source]["secretName"])
    assert (stored.get("binaryData") or stored["data"])[volume[source]["items"][0]["key"]] == encoded
    assert "exists already" in stowage.error(noun, "create", "db_key", file(b"other"))
    assert stowage.ok(noun, "ls", "--filter=label=note=two words", "--format={{.Name}}") == "db_key\n"
    assert stowage.ok(noun, "inspect", "-f", "{{.Spec.Name}} {{.Spec.Labels.team}}", uid[:8]) == "db_key shop\n"
    shown = stowage.ok(noun, "inspect", "db_key") + stowage.ok(noun, "inspect", "--pretty", "db_key")
    assert (encoded in shown, "hunter2" in shown) == (noun == "config",) * 2

    assert "is in use by service/web" in stowage.error(noun, "rm", "db_key_2", "db_key")
    assert f"no {noun} 'db'" in stowage.error(noun, "rm", "db")
    stowage.ok("service", "rm", "web")
    assert stowage.ok(noun, "rm", "db_key_2", "db_key") == "db_key_2\ndb_key\n"
    assert stowage.ok(noun, "ls", "-q") == ""


def test_a_secret_can_be_created_before_its_stack_has_a_namespace(cluster, stowage, file):
    home = f"{cluster.namespace}-shop"

    stowage.ok("secret", "create", "-n", home, "token", file(b"x"))

    assert list(map(name_of, cluster.list("secrets", namespace=home))) == ["token"]


STACK = b"""
services:
  api:
    image: api:1
    secrets: [token]
    environment: {URL: "pg://me:${PASSWORD}@db"}
    deploy: {update_config: {monitor: 0s}}
secrets:
  token: {environment: TOKEN}
"""


def values_in(cluster, spec):
    """Return the content of each Secret that a pod's spec mounts or reads."""
    variables = (each["valueFrom"] for each in spec["containers"][0].get("env", ()) if "valueFrom" in each)
    used = [each["secret"]["secretName"] for each in spec["volumes"]] + [v["secretKeyRef"]["name"] for v in variables]
    return [base64.b64decode(cluster.get("secrets", name)["data"]["value"]).decode() for name in used]


def flags(value):
    return f"--var=TOKEN={value}-token", f"--var=PASSWORD={value}-password", "--secret-var=PASSWORD"


def test_a_changed_secret_rolls_out_and_reverts_and_is_never_printed(cluster, operator, stowage, file):
    cluster.add_node("a")
    stack, printed = file(STACK), []

    def run(*arguments, code=0):
        actual, out, err = stowage.run(*arguments)
        assert actual == code, out + err
        printed.append(out + err)

    def running():
        (pod,) = cluster.wait_for_ready_pods("api", 1)
        return values_in(cluster, pod["spec"])

    run("stack", "deploy", "-c", stack, *flags("hunter2"), "--timeout=1m", cluster.namespace)
    run("plan", stack, *flags("hunter2"))
    for output in ("text", "json"):
        run("plan", stack, *flags("swordfish"), "-o", output, code=2)
    run("stack", "deploy", "-c", stack, *flags("swordfish"), "--timeout=1m", cluster.namespace)
    assert running() == ["swordfish-token", "swordfish-password"]

    run("service", "rollback", "--timeout=1m", "api")
    assert running() == ["hunter2-token", "hunter2-password"]

    for command in (["history", "api"], ["service", "inspect", "api"], ["secret", "ls"], ["snapshot"]):
        run(*command)
    for value in (b"hunter2", b"swordfish"):
        assert value.decode() not in str(printed)
        assert base64.b64encode(value[:6]).decode() not in str(printed)


def test_a_stacks_secret_is_still_found_by_its_plain_name(cluster, stowage, file):
    def deploy(value):
        stowage.ok("stack", "deploy", "-c", file(STACK), *flags(value), "--detach", cluster.namespace)

    def mounted(name):
        return values_in(cluster, cluster.get("stsvc", name)["spec"]["template"]["spec"])

    deploy("one")
    stowage.ok("service", "create", "--detach", "--name=made", "--secret=token", "app:1")
    assert mounted("made") == ["one-token"]

    deploy("two")
    stowage.ok("service", "update", "--detach", "--secret-rm=token", "--secret-add=token", "made")
    assert mounted("made") == ["two-token"]

    deploy("one")
    other = file(b"services: {other: {image: app, secrets: [token]}}\nsecrets: {token: {external: true}}", "other")
    stowage.ok("stack", "deploy", "-c", other, "--detach", "-n", cluster.namespace, "other")
    assert mounted("other") == ["one-token"]
    assert {each["action"] for each in json.loads(stowage.run("plan", other, "-o", "json")[1])["objects"]} == {"none"}

    stowage.ok("secret", "create", "token", file(b"by hand", "own"))
    stowage.ok("run", "--detach", other)
    assert mounted("other") == ["by hand"]
