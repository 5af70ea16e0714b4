"""Loading a kubeconfig, which reaches no server. tests/integration/cli/test_kubeconfig.py compares with kubectl."""

import asyncio
import base64
import json
import os
import sys

import pytest
import yaml

from stowage.errors import StowageError
from stowage.kube.auth.credentials import Credentials, Target
from tests.support.live.cluster import run_program
from tests.support.live.kubeconfigs import Plugin, kubeconfig, write

SERVER = {"server": "https://localhost"}
PLUGIN = {"apiVersion": "client.authentication.k8s.io/v1", "command": "true"}


def authorization(path, context=None):
    async def load():
        return (await (await Credentials.load(Target(str(path), context))).login()).authorization

    return asyncio.run(load())


def oidc(expiry):
    claims = base64.urlsafe_b64encode(json.dumps({"exp": expiry, "name": "???>>>"}).encode()).decode().rstrip("=")
    return {"auth-provider": {"name": "oidc", "config": {"id-token": f"a.{claims}.c", "refresh-token": "hunter2"}}}


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (kubeconfig(SERVER, {}) | {"users": []}, "it has no user 'main'"),
        (kubeconfig(SERVER, {}) | {"users": [{"name": 7}]}, "every user needs a name that is text"),
        (kubeconfig(SERVER, {}) | {"current-context": "gone"}, "no context 'gone'; it has: main"),
        (kubeconfig(SERVER, {"token": "hunter2\nmore"}), "token: it holds a line break"),
        (kubeconfig(SERVER, {"as": "jane\n"}), "as: it holds a line break"),
        (kubeconfig(SERVER, {"as": "jane", "as-groups": "dev"}), "as-groups: .* list"),
        (kubeconfig(SERVER, {"password": "hunter2"}), "password needs username"),
        (kubeconfig(SERVER, oidc(1)), "no valid id-token"),
        (kubeconfig(SERVER | {"certificate-authority-data": "DATA+OMITTED!"}, {}), "-data: it is not base64"),
        (kubeconfig(SERVER | {"certificate-authority-data": "DATA+OMITTED"}, {}), "certificate-authority"),
        (kubeconfig(SERVER | {"certificate-authority": "absent.crt"}, {}), "absent.crt"),
        (kubeconfig({"server": "localhost:6443"}, {}), "server: write it as https://"),
        (kubeconfig({}, {}), "server: this key is missing"),
        (kubeconfig({"server": "http://example.org"}, {"token": "hunter2"}), "token needs a server with https://"),
        ("", "no current-context"),
        ("- a list", "it must be a mapping"),
        ("users:\n- user: {token: hunter2: x", "line 2"),
    ],
)
def test_a_fault_is_named_and_no_secret_is_shown(tmp_path, content, words):
    with pytest.raises(StowageError, match=words) as refusal:
        authorization(write(tmp_path / "config", content))

    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize("content", [b"", b"\n", b"one\ntwo\n", "token".encode("utf-16")])
def test_a_token_file_without_one_token_is_refused(tmp_path, content):
    (tmp_path / "token").write_bytes(content)

    with pytest.raises(StowageError, match=r"tokenFile .* must hold one token"):
        authorization(write(tmp_path / "config", kubeconfig(SERVER, {"tokenFile": "token"})))


@pytest.mark.parametrize(
    ("user", "header"),
    [
        ({}, None),
        ({"token": "abc\n", "client-key-data": "", "exec": None, "as-user-extra": {}}, "Bearer abc"),
        ({"username": "me", "password": "pw"}, "Basic bWU6cHc="),
        (oidc(2**33), "Bearer " + oidc(2**33)["auth-provider"]["config"]["id-token"]),
    ],
)
def test_each_kind_of_user_gives_its_header(tmp_path, user, header):
    assert authorization(write(tmp_path / "config", kubeconfig(SERVER, user))) == header


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_kubeconfig_saved_on_windows_is_read(tmp_path, encoding):
    text = yaml.safe_dump(kubeconfig(SERVER, {"token": "abc"}))
    (tmp_path / "config").write_text(text, encoding, newline="\r\n")

    assert authorization(tmp_path / "config") == "Bearer abc"


def test_a_name_may_look_like_a_date(tmp_path):
    text = yaml.safe_dump(kubeconfig(SERVER, {"token": "abc"})).replace("main", "2024-01-01")

    assert authorization(write(tmp_path / "config", text), "2024-01-01") == "Bearer abc"


def test_the_flags_choose_files_and_a_context_and_other_contexts_may_be_broken(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    broken = write(tmp_path / "broken", kubeconfig({"sever": "typo"}, {"auth-provider": {"name": "gcp"}}, "broken"))
    good = write(tmp_path / "good", kubeconfig(SERVER, {"token": "good"}))
    colon = write(tmp_path / "arn:aws:eks", kubeconfig(SERVER, {"token": "colon"}))

    assert authorization(f"{broken}{os.pathsep}{good}", "main") == "Bearer good"
    assert authorization("~/good") == "Bearer good"
    assert authorization(colon) == "Bearer colon"


def test_a_renewal_takes_no_token_that_is_meant_for_another_server(tmp_path, caplog):
    path = write(tmp_path / "config", kubeconfig(SERVER, {"token": "ours"}))

    async def scene():
        credentials = await Credentials.load(Target(str(path)))
        write(path, kubeconfig({"server": "https://localhost:2"}, {"token": "theirs"}))
        return await credentials.login(rejected=await credentials.login())

    assert asyncio.run(scene()).authorization == "Bearer ours"
    assert "now has another server" in caplog.text


@pytest.mark.parametrize(("mode", "typed"), [("IfAvailable", "typed"), ("Never", "")])
def test_a_plugin_gets_the_terminal_unless_it_declines(tmp_path, mode, typed):
    plugin = Plugin(tmp_path / "plugin", 'read -r word; printf %s "$word" >"$0.read"', token="abc")
    path = write(tmp_path / "config", kubeconfig(SERVER, plugin.user(interactiveMode=mode)))
    script = (
        "import asyncio, os, sys; from stowage.kube.auth.credentials import Credentials, Target\n"
        "keyboard, terminal = os.openpty(); os.dup2(terminal, 0); os.write(keyboard, b'typed\\n')\n"
        "asyncio.run(Credentials.load(Target(sys.argv[1])))"
    )
    run_program([sys.executable, "-c", script, path])

    assert (tmp_path / "plugin.read").read_text() == typed
    assert plugin.calls[0]["spec"] == {"interactive": bool(typed)}


@pytest.mark.parametrize(
    ("content", "key"),
    [
        (kubeconfig(SERVER, {"token-file": "hunter2"}), "token-file"),
        (kubeconfig(SERVER | {"proxy": "hunter2"}, {}), "proxy"),
        (kubeconfig(SERVER, {}, namespaces="a"), "namespaces"),
        (kubeconfig(SERVER, {"token": "t", "exec": PLUGIN | {"cwd": "/"}}), "cwd"),
        (kubeconfig(SERVER, {}) | {"current_context": "a"}, "current_context"),
        (kubeconfig(SERVER, {}) | {"users": [{"name": "main", "token": "hunter2"}]}, "token"),
    ],
)
def test_a_key_that_kubectl_ignores_stops_nothing_and_is_named_in_a_warning(tmp_path, caplog, content, key):
    authorization(write(tmp_path / "config", content))

    assert [message.partition(" has no effect")[0] for message in caplog.messages] == [f"Warning: {key!r}"]
    assert "hunter2" not in caplog.text
