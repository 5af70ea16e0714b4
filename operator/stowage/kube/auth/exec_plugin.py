"""Runs a kubeconfig's credential plugin as kubectl does.

The client library hides the plugin's prompts, tells it nothing of the cluster, and goes on anonymously when it fails.
"""

import asyncio
import base64
import math
import os
import shutil
from asyncio.subprocess import DEVNULL, PIPE
from contextlib import suppress
from pathlib import Path
from typing import Any

import orjson
from pydantic import AwareDatetime, ConfigDict, Field
from pydantic.alias_generators import to_camel

from stowage.errors import StowageError
from stowage.kube.auth.kubeconfig_schema import Cluster, Exec, Section, Token, User

_CLUSTER_EXTENSION = "client.authentication.k8s.io/exec"


class _Status(Section):
    model_config = ConfigDict(alias_generator=to_camel, extra="ignore")

    token: Token = ""
    client_certificate_data: str = ""
    client_key_data: str = ""
    expiration_timestamp: AwareDatetime | None = Field(None, strict=False)


async def run(plugin: Exec, cluster: Cluster) -> tuple[User, float]:
    """Run the plugin. Return a user who has its credentials, and the time at which they expire."""
    who = f"the kubeconfig's exec plugin {plugin.command}"
    try:
        output = await _output(plugin, cluster, who)
    except (OSError, ValueError, orjson.JSONEncodeError) as error:
        raise StowageError(f"cannot run {who}: {error}") from error
    status = _parse(output, plugin, who)
    pair = {"client-certificate-data": status.client_certificate_data, "client-key-data": status.client_key_data}
    user = User.read({"token": status.token, **{key: _base64(text.encode()) for key, text in pair.items()}}, who)
    return user, status.expiration_timestamp.timestamp() if status.expiration_timestamp else math.inf


async def _output(plugin: Exec, cluster: Cluster, who: str) -> bytes:
    # The command is looked for on our own PATH, whatever the plugin's `env` sets.
    if not (program := shutil.which(plugin.command)):
        raise StowageError(f"{who} was not found, or is not executable\n{plugin.install_hint}".strip())
    interactive = plugin.interactive_mode != "Never" and os.isatty(0)
    if plugin.interactive_mode == "Always" and not interactive:
        raise StowageError(f"{who} has interactiveMode: Always, but standard input is not a terminal")
    spec: dict[str, Any] = {"interactive": interactive}
    if plugin.provide_cluster_info:
        spec["cluster"] = _cluster_info(cluster)
    request = {"kind": "ExecCredential", "apiVersion": plugin.api_version, "spec": spec}
    environment = {**os.environ, **{each.name: each.value for each in plugin.env}}
    environment["KUBERNETES_EXEC_INFO"] = orjson.dumps(request, option=orjson.OPT_NON_STR_KEYS).decode()
    stdin = None if interactive else DEVNULL
    process = await asyncio.create_subprocess_exec(program, *plugin.args, env=environment, stdin=stdin, stdout=PIPE)
    try:
        output, _ = await process.communicate()
    except asyncio.CancelledError:
        with suppress(ProcessLookupError):
            process.kill()
        raise
    if process.returncode:
        raise StowageError(f"{who} exited with {process.returncode}")
    return output


def _cluster_info(cluster: Cluster) -> dict[str, Any]:
    info = cluster.given()
    info.pop("extensions", None)
    if file := info.pop("certificate-authority", None):
        info["certificate-authority-data"] = _base64(Path(file).read_bytes())
    info["config"] = next((each.extension for each in cluster.extensions if each.name == _CLUSTER_EXTENSION), None)
    return info


def _parse(output: bytes, plugin: Exec, who: str) -> _Status:
    """Read the plugin's ExecCredential. An error does not show the output, which may hold a secret."""
    try:
        credential = orjson.loads(output)
    except orjson.JSONDecodeError:
        credential = None
    if not isinstance(credential, dict) or credential.get("kind") != "ExecCredential":
        raise StowageError(f"{who} did not print an ExecCredential in JSON")
    if (version := credential.get("apiVersion")) != plugin.api_version:
        raise StowageError(f"{who} answered in {version}, but its apiVersion is {plugin.api_version}")
    status = _Status.read(credential.get("status") or {}, f"the answer of {who}")
    if bool(status.client_certificate_data) != bool(status.client_key_data):
        raise StowageError(f"{who} gave only one of clientCertificateData and clientKeyData")
    if not status.token and not status.client_certificate_data:
        raise StowageError(f"{who} gave neither a token nor a certificate")
    return status


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()
