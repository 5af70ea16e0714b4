"""Stowage and the real kubectl read the same kubeconfig, and must reach the same cluster as the same user."""

import asyncio
import base64
import csv
import json
import os
import socket

import pytest

from stowage.errors import StowageError
from stowage.kube import remote_command
from stowage.kube.auth.credentials import Target
from stowage.kube.client import ApiError, connect
from stowage.sandbox.certificates import write_identity
from stowage.sandbox.processes import LOOPBACK
from tests.support.live.cluster import run_program
from tests.support.live.kubeconfigs import Plugin, kubeconfig, write
from tests.support.live.tunnels import CertificateGateway, ConnectProxy, server_tls
from tests.support.live.versions import since
from tests.support.objects import service

ADMIN, OTHER = "admin", "kube-scheduler"
PAST = "2001-01-01T00:00:00Z"


async def user_of(client):
    review = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}
    return (await client.create("/apis/authentication.k8s.io/v1/selfsubjectreviews", review))["status"]["userInfo"]


class Desk:
    """A folder of kubeconfigs, and the environment that both programs get."""

    def __init__(self, plane, folder, monkeypatch):
        self.plane, self.folder, self._monkeypatch = plane, folder, monkeypatch
        with (plane.folder.keys / "tokens.csv").open() as file:
            self.tokens = {row[1]: row[0] for row in csv.reader(file)}
        self.authority = plane.folder.keys / "apiserver-ca.crt"

    def config(self, user=ADMIN, name="main", cluster=None, **context):
        cluster = {"server": self.plane.server, "certificate-authority": str(self.authority), **(cluster or {})}
        user = {"token": self.tokens[user]} if isinstance(user, str) else user
        return kubeconfig(cluster, user, name, **context)

    def use(self, *contents):
        """Lists a file for each in KUBECONFIG, each in a folder of its own. None stands for a missing file."""
        paths = [self.folder / str(number) / "config" for number in range(len(contents))]
        for path, content in zip(paths, contents, strict=True):
            if content is not None:
                write(path, content)
        self._monkeypatch.setenv("KUBECONFIG", os.pathsep.join(map(str, paths)))
        return paths[0]

    def kubectl(self, *arguments, check=True):
        return run_program([self.plane.kubectl, f"--cache-dir={self.folder}/cache", *arguments], check=check)

    def kubectl_user(self):
        return json.loads(self.kubectl("auth", "whoami", "-o", "json").stdout)["status"]["userInfo"]

    def run(self, body=user_of):
        async def connected():
            async with connect(Target()) as client:
                return await body(client)

        return asyncio.run(connected())

    def agreed_user(self):
        user = self.kubectl_user()
        assert self.run() == user
        return user


@pytest.fixture
def desk(control_plane, tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.chdir(tmp_path)
    return Desk(control_plane, tmp_path, monkeypatch)


@pytest.fixture
def proxy(control_plane):
    with ConnectProxy(control_plane) as proxy:
        yield proxy


def test_the_first_file_to_set_a_value_wins(desk):
    async def place(client):
        return client.credentials.server, client.namespace

    elsewhere = {"server": f"https://localhost:{desk.plane.port}"}
    a, b = desk.config(ADMIN, "a", namespace="of-a"), desk.config(OTHER, "b", elsewhere, namespace="of-b")
    for files, user in [
        ((a, b), ADMIN),
        ((b, a), OTHER),
        ((a | {"current-context": ""}, b), OTHER),
        ((a, b | {"current-context": ""}), ADMIN),
        (("", "# nothing\n", {"current-context": "b"}, a, b, None), OTHER),
        ((a, desk.config(OTHER, "a", elsewhere)), ADMIN),
        ((a | {"users": None}, desk.config(OTHER, "a", elsewhere)), OTHER),
    ]:
        desk.use(*files)
        view = json.loads(desk.kubectl("config", "view", "--minify", "-o", "json").stdout)

        assert desk.run(place) == (
            view["clusters"][0]["cluster"]["server"],
            view["contexts"][0]["context"]["namespace"],
        )
        assert desk.agreed_user()["username"] == user


def test_a_path_is_relative_to_the_file_that_has_it(desk):
    config = desk.config({"tokenFile": "token"}, cluster={"certificate-authority": "ca.crt"})
    write(desk.folder / "1/ca.crt", desk.authority.read_text())
    write(desk.folder / "2/token", desk.tokens[OTHER])
    desk.use(config | {"clusters": [], "users": []}, {"clusters": config["clusters"]}, {"users": config["users"]})

    assert desk.agreed_user()["username"] == OTHER


def test_every_impersonation_key_counts(desk):
    extra = {"example.org/scopes": ["view", "edit"], "100%": ["sure"]}
    keys = {"as": "zoë", "as-uid": "7", "as-groups": ["dev", "ops, night"], "as-user-extra": extra}
    desk.use(desk.config({"token": desk.tokens[ADMIN], **keys}))

    groups = ["dev", "ops, night", "system:authenticated"]
    assert desk.agreed_user() == {"username": "zoë", "uid": "7", "groups": groups, "extra": extra}


@pytest.mark.parametrize("text", ["{}\n", "{}\r\n", "  {}\n\n"])
def test_white_space_around_a_files_token_is_left_out(desk, text):
    desk.use(desk.config({"tokenFile": str(write(desk.folder / "token", text.format(desk.tokens[OTHER])))}))

    assert desk.agreed_user()["username"] == OTHER


def test_a_token_file_comes_before_a_token_and_a_token_before_a_plugin(desk):
    plugin = Plugin(desk.folder / "plugin", token=desk.tokens[OTHER])
    desk.use(desk.config({"token": desk.tokens[ADMIN], "tokenFile": "token", **plugin.user()}))
    assert desk.agreed_user()["username"] == ADMIN

    write(desk.folder / "0/token", desk.tokens[OTHER])
    assert desk.agreed_user()["username"] == OTHER
    assert plugin.calls == []


def test_a_running_client_takes_a_new_token_but_not_the_user_of_a_new_current_context(desk):
    async def rotate(client):
        desk.use(desk.config(ADMIN, "switched"), desk.config(OTHER))
        return await user_of(client)

    desk.use(desk.config({"token": "revoked"}), "")

    assert desk.run(rotate)["username"] == OTHER


def test_what_kubectl_refuses_is_refused_by_name(desk):
    token, data = {"token": desk.tokens[ADMIN]}, base64.b64encode(desk.authority.read_bytes()).decode()
    twice = desk.config()
    twice["users"] *= 2
    for config, words in [
        (desk.config(token | {"as-groups": ["dev"]}), "as-groups needs as"),
        (desk.config(token | {"as-uid": "7"}), "as-uid needs as"),
        (desk.config(token | {"username": "me", "password": "secret"}), "token and username"),
        (desk.config(token | {"client-certificate": str(desk.authority)}), "client-key"),
        (desk.config({"tokenFile": "absent"}), "tokenFile"),
        (desk.config({"auth-provider": {"name": "azure"}}), "auth-provider"),
        (desk.config(cluster={"certificate-authority-data": data}), "certificate-authority-data"),
        (desk.config(cluster={"insecure-skip-tls-verify": True}), "insecure-skip-tls-verify"),
        (desk.config(cluster={"insecure-skip-tls-verify": "false"}), "insecure-skip-tls-verify"),
        (desk.config(cluster={"proxy-url": f"ftp://{LOOPBACK}:{desk.plane.port}"}), "proxy-url"),
        (twice, "two users"),
    ]:
        desk.use(config)

        assert desk.kubectl("auth", "whoami", check=False).returncode == 1, words
        with pytest.raises(StowageError, match=words):
            desk.run()


def test_proxy_url_gets_its_own_password_and_nothing_of_the_user(desk, proxy, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "*")
    user = {"token": desk.tokens[ADMIN], "as": "jane"}
    desk.use(desk.config(user, cluster={"proxy-url": f"http://me:s%40cret@{proxy.address}"}))

    assert desk.agreed_user()["username"] == "jane"
    assert len(proxy.requests) == 2
    for request in proxy.requests:
        assert f"Proxy-Authorization: Basic {base64.b64encode(b'me:s@cret').decode()}" in request
        assert "jane" not in request
        assert user["token"] not in request

    proxy.refusing = True
    with pytest.raises(ApiError, match=f"the proxy http://{proxy.address}.*407") as refusal:
        desk.run()
    assert "cret" not in str(refusal.value)


def test_a_proxy_may_speak_tls(desk):
    identity = write_identity(desk.folder, "proxy")
    authorities = write(desk.folder / "both.crt", desk.authority.read_text() + identity.authority.read_text())
    with ConnectProxy(desk.plane, server_tls(identity)) as proxy:
        desk.use(
            desk.config(cluster={"proxy-url": f"https://{proxy.address}", "certificate-authority": str(authorities)})
        )

        assert desk.agreed_user()["username"] == ADMIN
        assert len(proxy.requests) == 2


@pytest.mark.parametrize(
    ("host", "variables", "proxied"),
    [
        ("0.0.0.0", {"HTTPS_PROXY": "http://{proxy}"}, True),
        ("0.0.0.0", {"HTTPS_PROXY": "", "https_proxy": "{proxy}"}, True),
        ("0.0.0.0", {"HTTP_PROXY": "{proxy}", "ALL_PROXY": "{proxy}"}, False),
        ("0.0.0.0", {"HTTPS_PROXY": "{proxy}", "no_proxy": "example.org, 0.0.0.0/8"}, False),
        ("0.0.0.0", {"HTTPS_PROXY": "{proxy}", "NO_PROXY": "0.0.0.0:{port}"}, False),
        ("0.0.0.0", {"HTTPS_PROXY": "{proxy}", "NO_PROXY": "0.0.0.0:1", "no_proxy": "*"}, True),
        pytest.param(
            *("0.0.0.0", {"HTTPS_PROXY": "{proxy}", "NO_PROXY": ".0.0"}, True),
            marks=since(34, "kubectl matches no domain against an address"),
        ),
        (LOOPBACK, {"HTTPS_PROXY": "{proxy}"}, False),
        ("localhost", {"HTTPS_PROXY": "{proxy}"}, False),
    ],
)
def test_the_environment_chooses_the_proxy(desk, proxy, monkeypatch, host, variables, proxied):
    # 0.0.0.0 reaches this machine's loopback, but is not among the addresses that never get a proxy.
    desk.use(desk.config(cluster={"server": f"https://{host}:{desk.plane.port}", "tls-server-name": "localhost"}))
    for name, value in variables.items():
        monkeypatch.setenv(name, value.format(proxy=proxy.address, port=desk.plane.port))

    for ask in (desk.kubectl_user, desk.run):
        proxy.requests.clear()
        assert ask()["username"] == ADMIN
        assert bool(proxy.requests) == proxied


def test_a_plugin_is_found_and_told_what_kubectl_tells_it(desk, proxy, capfd):
    first = 'echo "log in: $1, $WHERE, in $(pwd), input [$(cat)]" >&2'
    plugin = Plugin(desk.folder / "0/bin/plugin", first, token=desk.tokens[OTHER])
    options = {"command": "./bin/plugin", "args": ["a b"], "env": [{"name": "WHERE", "value": "here"}]}
    cluster = {
        "proxy-url": f"http://{proxy.address}",
        "tls-server-name": "localhost",
        "disable-compression": True,
        "extensions": [
            {"name": "another", "extension": {"other": 1}},
            {"name": "client.authentication.k8s.io/exec", "extension": {"audience": "ours", "since": [1, True]}},
        ],
    }
    for provide in (False, True):
        desk.use(desk.config(plugin.user(**options, provideClusterInfo=provide), cluster=cluster))

        assert desk.agreed_user()["username"] == OTHER
        of_kubectl, ours = plugin.calls[-2:]
        assert ours == of_kubectl
        assert ("cluster" in ours["spec"]) == provide
        assert capfd.readouterr().err == desk.kubectl("auth", "whoami").stderr
    assert desk.kubectl("auth", "whoami").stderr == f"log in: a b, here, in {desk.folder}, input []\n"


def test_a_plugin_runs_again_only_when_its_token_has_expired_or_is_rejected(desk):
    plugin = Plugin(desk.folder / "plugin", token="revoked")
    desk.use(desk.config(plugin.user()))

    async def scene(client):
        plugin.answer(token=desk.tokens[ADMIN], expirationTimestamp=PAST)
        seen = [await user_of(client)]
        plugin.answer(token=desk.tokens[OTHER], expirationTimestamp="2999-01-01T00:00:00Z")
        seen += await asyncio.gather(*(user_of(client) for _ in range(3)))
        return [each["username"] for each in (*seen, await user_of(client))]

    assert desk.run(scene) == [ADMIN, OTHER, OTHER, OTHER, OTHER]
    assert len(plugin.calls) == 3


def test_a_login_outlasts_the_request_that_began_it(desk):
    gate = desk.folder / "gate"
    plugin = Plugin(desk.folder / "plugin", f"[ ! -p {gate} ] || cat {gate}", token="old", expirationTimestamp=PAST)
    desk.use(desk.config(plugin.user()))

    async def scene(client):
        os.mkfifo(gate)
        plugin.answer(token=desk.tokens[OTHER])
        with pytest.raises(ApiError, match="timed out"):
            await client.call("GET", "/version", timeout=0.1)
        await asyncio.to_thread(gate.write_text, "")
        return await user_of(client)

    assert desk.run(scene)["username"] == OTHER
    assert len(plugin.calls) == 2


def test_a_plugin_that_fails_is_an_error_that_says_why(desk):
    good = {"token": desk.tokens[ADMIN]}
    for first, status, options, words in [
        ("exit 3", good, {}, "exited with 3"),
        ("echo Welcome", good, {}, "did not print an ExecCredential"),
        ("", {}, {}, "neither a token nor a certificate"),
        ("", {"clientCertificateData": "x"}, {}, "clientKeyData"),
        ("", good | {"apiVersion": "client.authentication.k8s.io/v1beta1"}, {}, "v1beta1"),
        ("", good, {"interactiveMode": "Always"}, "standard input is not a terminal"),
        ("", good, {"command": "plugin", "installHint": "Ask the platform team."}, "Ask the platform team."),
    ]:
        desk.use(desk.config(Plugin(desk.folder / "0/plugin", first, **status).user(**options)))

        assert desk.kubectl("auth", "whoami", check=False).returncode == 1, words
        with pytest.raises(StowageError, match=words):
            desk.run()


def test_a_plugins_certificate_is_used_beside_its_token_and_replaced_when_it_expires(desk):
    front, first, second = (write_identity(desk.folder, name) for name in ("front", "first", "second"))

    def answer(identity, **more):
        pair = {"clientCertificateData": identity.certificate.read_text(), "clientKeyData": identity.key.read_text()}
        return {"token": desk.tokens[OTHER], **pair, **more}

    async def scene(client):
        await user_of(client)
        plugin.answer(**answer(second))
        return await user_of(client)

    plugin = Plugin(desk.folder / "plugin", **answer(first, expirationTimestamp=PAST))
    with CertificateGateway(desk.plane, front, [first.authority, second.authority]) as gateway:
        cluster = {"server": f"https://{gateway.address}", "certificate-authority": str(front.authority)}
        desk.use(desk.config(plugin.user(), cluster=cluster))

        assert desk.run(scene) == desk.kubectl_user()
        assert gateway.clients == ["first", "second", "second"]

        own = {"token": desk.tokens[ADMIN], "client-certificate": "../first.crt"}
        own["client-key-data"] = base64.b64encode(first.key.read_bytes()).decode()
        desk.use(desk.config(own, cluster=cluster))

        assert desk.agreed_user()["username"] == ADMIN
        assert gateway.clients[3:] == ["first", "first"]


def test_kopf_and_websockets_have_the_same_user_and_proxy(cluster, desk, proxy, start_operator):
    async def run_command(client):
        await remote_command.output_of(client, remote_command.Container(cluster.namespace, "absent", "main"), ["true"])

    # This account may do nothing but impersonate, and the server's address answers only through the proxy.
    cluster.kubectl("create", "clusterrole", cluster.namespace, "--verb=impersonate", "--resource=users,groups")
    account = f"--serviceaccount={cluster.namespace}:default"
    cluster.kubectl("create", "clusterrolebinding", cluster.namespace, f"--clusterrole={cluster.namespace}", account)
    token = cluster.kubectl("create", "token", "default").stdout.strip()
    with socket.socket() as closed:
        closed.bind((LOOPBACK, 0))
        route = {"server": f"https://{LOOPBACK}:{closed.getsockname()[1]}", "proxy-url": f"http://{proxy.address}"}
        path = desk.use(desk.config({"token": token, "as": "jane", "as-groups": ["system:masters"]}, cluster=route))
        with pytest.raises(ApiError, match='pods "absent" not found'):
            desk.run(run_command)

        cluster.add_node("a")
        operator = start_operator("--resync-period", "1h", kubeconfig=path)
        cluster.apply(service("web", 1))
        cluster.wait_for_ready_pods("web", 1)
        assert "forbidden" not in operator.log.lower()
        assert operator.stop() == 0
