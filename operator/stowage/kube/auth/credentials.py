"""Finds the cluster as kubectl does, and keeps its credentials fresh."""

import asyncio
import logging
import os
import ssl
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from stowage.errors import StowageError

if TYPE_CHECKING:
    from yarl import URL

    from stowage.kube.auth.login import Login

log = logging.getLogger(__name__)

_RETRY_DELAY = 10.0


@dataclass(frozen=True)
class Target:
    """The cluster that the `--kubeconfig` and `--context` flags choose."""

    kubeconfig: str | None = None
    context: str | None = None


@dataclass(repr=False)
class Credentials:
    """How to reach the API server, and as whom. Only the login is ever renewed; the rest stays as it was loaded."""

    server: str
    namespace: str
    proxy: "URL | None"
    tls_server_name: str | None
    impersonation: list[tuple[str, str]]
    _login: "Login"
    _log_in_again: "Callable[[Login], Awaitable[Login]]"
    _renewal: asyncio.Task[None] | None = None

    @classmethod
    async def load(cls, target: Target) -> "Credentials":
        # Importing the client library takes most of a second, which offline commands must not pay.
        from stowage.kube.auth import kubeconfig, login, proxies

        listed = target.kubeconfig or os.environ.get("KUBECONFIG") or "~/.kube/config"
        files = [listed] if target.kubeconfig and os.path.exists(listed) else kubeconfig.existing_files(listed)
        if files:
            choice = kubeconfig.choose(files, target.context)
        elif not target.kubeconfig and not target.context and "KUBERNETES_SERVICE_HOST" in os.environ:
            choice = login.in_cluster()
        else:
            hint = "pass --kubeconfig, or start a cluster with `stowage sandbox up`"
            raise StowageError(f"no kubeconfig at {listed}; {hint}")
        cluster, impersonation = choice.cluster, login.impersonation_headers(choice.user)

        async def log_in_again(previous: "Login") -> "Login":
            # A pipe can be read only once.
            now = kubeconfig.choose(files, choice.name) if files and all(map(os.path.isfile, files)) else choice
            if now.cluster.server != cluster.server or login.impersonation_headers(now.user) != impersonation:
                raise StowageError(f"the context {choice.name!r} now has another server, or impersonates another user")
            return await login.log_in(cluster, now.user, previous)

        proxy = proxies.proxy_for(cluster.server, cluster.proxy_url, os.environ)
        first, tls_name = await login.log_in(cluster, choice.user), cluster.tls_server_name or None
        return cls(cluster.server, choice.namespace, proxy, tls_name, impersonation, first, log_in_again)

    @property
    def ssl_context(self) -> ssl.SSLContext:
        return self._login.ssl_context

    async def login(self, *, rejected: "Login | None" = None) -> "Login":
        """Return the current login. Renew it first if it has expired, or is the one that was just `rejected`."""
        if rejected is self._login or time.time() >= self._login.expires:
            if not self._renewal or self._renewal.done():
                self._renewal = asyncio.create_task(self._renew())
            # A plugin may wait for a person, for longer than one request does.
            await asyncio.shield(self._renewal)
        return self._login

    async def _renew(self) -> None:
        try:
            self._login = await self._log_in_again(self._login)
        except StowageError as error:
            # A file may be in mid-rotation, and the credentials that we have may still serve.
            log.warning("cannot renew the credentials: %s", error)
            self._login = self._login._replace(expires=time.time() + _RETRY_DELAY)
