"""Turns a kubeconfig's user, or the pod's service account, into what a request needs."""

import base64
import json
import ssl
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from kubernetes.aio import client, config
from yarl import URL

from stowage.errors import StowageError
from stowage.kube.auth import exec_plugin
from stowage.kube.auth.kubeconfig import Choice
from stowage.kube.auth.kubeconfig_schema import AuthProvider, Cluster, User
from stowage.kube.auth.proxies import is_loopback

_POD_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
_FILE_MAX_AGE = 60.0


class Login(NamedTuple):
    authorization: str | None
    certificate: bytes
    ssl_context: ssl.SSLContext
    expires: float


def in_cluster() -> Choice:
    """Return the pod's service account, as if a kubeconfig named it."""
    configuration, where = client.Configuration(), "cannot use the pod's service account"
    try:
        config.load_incluster_config(configuration, try_refresh_token=False)
        namespace = _POD_NAMESPACE.read_text().strip()
    except (config.ConfigException, OSError) as error:
        raise StowageError(f"there is no kubeconfig, and Stowage {where}: {error}") from error
    cluster = Cluster.read({"server": configuration.host, "certificate-authority": configuration.ssl_ca_cert}, where)
    user = User.read({"tokenFile": config.incluster_config.SERVICE_TOKEN_FILENAME}, where)
    return Choice("", namespace, cluster, user)


def impersonation_headers(user: User) -> list[tuple[str, str]]:
    headers = [("Impersonate-User", user.as_user), ("Impersonate-Uid", user.as_uid)]
    headers = [(name, value) for name, value in headers if value]
    headers += [("Impersonate-Group", group) for group in user.as_groups]
    for key, values in user.as_user_extra.items():
        headers += [(f"Impersonate-Extra-{quote(key, safe='')}", value) for value in values]
    return headers


async def log_in(cluster: Cluster, user: User, previous: Login | None = None) -> Login:
    """Read or fetch the user's credentials. While the certificate stays the same, so does the TLS context."""
    _refuse_plain_http(cluster, user)
    expires = time.time() + _FILE_MAX_AGE
    if user.plugin:
        user, expires = await exec_plugin.run(user.plugin, cluster)
    # The library gets only what it reads as kubectl does: certificates, a token and a password.
    static = user.model_copy(update={"token": _token(user), "token_file": "", "auth_provider": None, "exec": None})
    document = {
        "contexts": [{"name": "chosen", "context": {"cluster": "chosen", "user": "chosen"}}],
        "clusters": [{"name": "chosen", "cluster": cluster.given()}],
        "users": [{"name": "chosen", "user": {"password": ""} | static.given()}],
    }
    configuration = client.Configuration()
    try:
        await config.load_kube_config_from_dict(document, "chosen", configuration)
        certificate = Path(configuration.cert_file).read_bytes() if configuration.cert_file else b""
    except (config.ConfigException, OSError) as error:
        raise StowageError(f"cannot use the kubeconfig's certificates: {error}") from error
    context = previous.ssl_context if previous and previous.certificate == certificate else _ssl_context(configuration)
    return Login(configuration.api_key.get("BearerToken"), certificate, context, expires)


def _refuse_plain_http(cluster: Cluster, user: User) -> None:
    """Refuse credentials without TLS, as kubectl sends none. Only a token for a server on loopback is allowed."""
    url = URL(cluster.server)
    if url.scheme == "http":
        unusable = ["client-certificate", "client-certificate-data"]
        if not is_loopback(url):
            unusable += ["token", "tokenFile", "username", "auth-provider", "exec"]
        if key := next((key for key in unusable if key in user.given()), None):
            raise StowageError(f"the kubeconfig's {key} needs a server with https://, which {url} is not")


def _token(user: User) -> str:
    """Return the bearer token. As in kubectl, `token` is used only while `tokenFile` cannot be read."""
    if user.token_file:
        try:
            return _read_token(user.token_file)
        except StowageError:
            if not user.token:
                raise
    return user.token or (_id_token(user.auth_provider) if user.auth_provider else "")


def _read_token(file: str) -> str:
    try:
        token = Path(file).read_text("utf-8-sig", errors="replace").strip()
    except OSError as error:
        raise StowageError(f"cannot read the tokenFile {file}: {error.strerror}") from error
    if not (token and token.isascii() and token.isprintable()):
        raise StowageError(f"the tokenFile {file} must hold one token: a single line of ASCII text")
    return token


def _id_token(provider: AuthProvider) -> str:
    """Return a valid OIDC token. The library would renew it unverified, and lose the new refresh token."""
    token = provider.config.get("id-token", "").strip()
    with suppress(ValueError, LookupError, TypeError):
        claims = json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))
        if token.isprintable() and claims["exp"] > time.time():
            return token
    raise StowageError(
        "the kubeconfig's auth-provider has no valid id-token, and Stowage does not use its refresh-token; "
        "renew it with `kubectl auth whoami`, or use an exec plugin"
    )


def _ssl_context(configuration: client.Configuration) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=configuration.ssl_ca_cert)
    except OSError as error:
        raise StowageError(f"cannot use the kubeconfig's certificate-authority: {error}") from error
    try:
        if configuration.cert_file:
            # With no password at all, OpenSSL would ask for an encrypted key's on the terminal.
            context.load_cert_chain(configuration.cert_file, configuration.key_file, password="")
    except OSError as error:
        raise StowageError(f"cannot use the kubeconfig's client-certificate and client-key: {error}") from error
    # Python 3.13 refuses the CA certificates of many clusters that kubectl accepts.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if not configuration.verify_ssl:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    return context
