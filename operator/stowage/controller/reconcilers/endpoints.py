"""Keeps a pod that fails one service's check in its other Services, as `scheduler/traffic/endpoints.py` decides.

Services and EndpointSlices are not watched. They are listed when such a pod changes, and every few seconds while it
passes only some of its checks.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

from stowage.api.names import Json
from stowage.controller.writer import Writer
from stowage.kube.client import ApiError
from stowage.kube.resources import CORE_SERVICES, ENDPOINT_SLICES, PODS
from stowage.model.pod import Pod
from stowage.scheduler.traffic import endpoints
from stowage.tasks import Spawn

log = logging.getLogger(__name__)

_COOLDOWN = 0.1
_PERIOD = 2.0
_OWN_SLICES = {"labelSelector": ",".join(f"{key}={value}" for key, value in endpoints.MANAGED_BY.items())}


class EndpointReconciler:
    def __init__(self, writer: Writer, spawn: Spawn) -> None:
        self._writer, self._snapshot, self._spawn = writer, writer.cache.snapshot, spawn
        # By namespace.
        self._wakeups: dict[str, asyncio.Event] = {}
        self._pods: dict[str, set[str]] = {}  # The names of those that pass only some checks, or did so just now.

    async def run(self) -> None:
        for pod in self._snapshot.pods:
            self.on_change(None, pod)

    def on_change(self, old: Pod | None, new: Pod | None) -> None:
        if not (new and new.checks) or (old and _what_matters(old) == _what_matters(new)):
            return
        self._pods.setdefault(new.namespace, set()).add(new.name)
        if new.namespace not in self._wakeups:
            self._wakeups[new.namespace] = asyncio.Event()
            self._spawn(self._follow(new.namespace))
        self._wakeups[new.namespace].set()

    async def _follow(self, namespace: str) -> None:
        wakeup, last_error = self._wakeups[namespace], ""
        while True:
            while not self._writer.cache.fresh:
                await asyncio.sleep(_COOLDOWN)
            wakeup.clear()
            try:
                errors = await self._reconcile(namespace)
            except ApiError as error:
                errors = [error]
            if errors and str(errors[0]) != last_error:
                log.warning("keeping pods of %s in the Services whose checks pass: %s", namespace, errors[0])
            last_error = str(errors[0]) if errors else ""
            await asyncio.sleep(_COOLDOWN)
            if not (errors or self._pods[namespace]):
                break
            with suppress(TimeoutError):
                await asyncio.wait_for(wakeup.wait(), _PERIOD)
        del self._wakeups[namespace], self._pods[namespace]

    async def _reconcile(self, namespace: str) -> list[ApiError]:
        """Make the writes that are due. One pod's error does not hold up the others."""
        writer, client = self._writer.for_namespace(namespace), self._writer.client
        listed = await client.items(ENDPOINT_SLICES.path(namespace), _OWN_SLICES)
        slices: dict[str, list[Json]] = {}
        for each in listed:
            owner: Json = next(iter(each["metadata"].get("ownerReferences") or ()), {})
            slices.setdefault(owner.get("name", ""), []).append(each)
        self._pods[namespace] = {name for name in self._pods[namespace] if self._is_mixed(namespace, name)} | {*slices}
        if not (names := list(self._pods[namespace])):
            return []
        services, served = await client.items(CORE_SERVICES.path(namespace)), await self._served(namespace, slices)
        errors: list[ApiError] = []

        async def attempt(write: Callable[[], Awaitable[object]]) -> bool:
            try:
                await write()
            except ApiError as error:
                errors.extend([] if error.outdated else [error])
                return False
            return True

        async def reconcile_pod(name: str) -> None:
            pod = self._snapshot.pods.get((namespace, name)) or Pod(namespace, name)
            node = self._snapshot.nodes.get(pod.node)
            passing = endpoints.passing_labels(pod, bool(node and node.ready), time.time())
            changes = endpoints.endpoint_changes(pod, passing, services, slices.get(name, ()), served)
            # With the version, a label that a promotion has just taken off is not put back.
            version = writer.cache.stores["Pod"].version_of(pod.key, pod.uid)
            made = [await attempt(partial(writer.create, ENDPOINT_SLICES.path(namespace), e)) for e in changes.create]
            labels = {key: value for key, value in changes.labels.items() if all(made) or value != endpoints.PASSING}
            if labels and version:
                patch = {"metadata": {"labels": labels, "resourceVersion": version}}
                await attempt(partial(writer.patch, PODS.path(*pod.key), patch))
            for metadata in (each["metadata"] for each in changes.delete):
                await attempt(
                    partial(writer.delete, ENDPOINT_SLICES.path(namespace, metadata["name"]), metadata["uid"])
                )

        await writer.each(names, reconcile_pod)
        return errors

    def _is_mixed(self, namespace: str, name: str) -> bool:
        """Whether the pod passes only some of its checks, or still has the labels of one that does."""
        if not ((pod := self._snapshot.pods.get((namespace, name))) and pod.checks):
            return False
        return endpoints.PASSING in pod.labels.values() or pod.checks.some_pass

    async def _served(self, namespace: str, slices: dict[str, list[Json]]) -> set[tuple[str, str]]:
        """Find out which of the pods that are ready again Kubernetes has put back by itself."""
        ready = (name for name in slices if (pod := self._snapshot.pods.get((namespace, name))) and pod.ready)
        if not (services := {endpoints.service_of(each) for name in ready for each in slices[name]} - {""}):
            return set()
        query = {"labelSelector": f"{endpoints.SERVICE_NAME_LABEL} in ({','.join(sorted(services))})"}
        return endpoints.ready_endpoints(await self._writer.client.items(ENDPOINT_SLICES.path(namespace), query))


def _what_matters(pod: Pod) -> tuple[object, ...]:
    return pod.uid, pod.checks, pod.labels, pod.phase, pod.deleting
