"""Reads a task's log, signals a task, and stops an allocation."""

from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import aclosing
from typing import NamedTuple

from stowage.api.base import suggestion
from stowage.api.names import Json
from stowage.kube.client import ApiError, Client
from stowage.kube.remote_command import Container
from stowage.kube.resources import PODS
from stowage.operations.allocations import signals
from stowage.operations.allocations.status import AllocationView, find_allocation, tasks_of
from stowage.operations.errors import Ambiguous, NotFound, Refused
from stowage.operations.views import OnMessage

_DEFAULT_CONTAINER = "kubectl.kubernetes.io/default-container"


class LogOptions(NamedTuple):
    follow: bool = False
    previous: bool = False
    timestamps: bool = False
    tail: int | None = None
    stream: str | None = None  # Stdout or Stderr.


async def read_log(
    client: Client, container: Container, options: LogOptions, write: Callable[[bytes], None], warn: OnMessage
) -> None:
    async with aclosing(log_chunks(client, container, options, warn)) as chunks:
        async for chunk in chunks:
            write(chunk)


async def log_chunks(
    client: Client, container: Container, options: LogOptions, warn: OnMessage
) -> AsyncGenerator[bytes, None]:
    path = PODS.path(container.namespace, container.pod, "log")
    query = {name: "true" for name in ("follow", "previous", "timestamps") if getattr(options, name)}
    query["container"] = container.name
    if options.tail is not None:
        query["tailLines"] = str(options.tail)
    if options.stream and await _splits_streams(client, path, container):
        query["stream"] = options.stream
    elif options.stream:
        warn("this cluster serves both streams as one log (the feature PodLogsQuerySplitStreams is off)")
    async with client.stream("GET", path, params=query) as reply:
        async for chunk in reply.content.iter_any():
            yield chunk


async def _splits_streams(client: Client, path: str, container: Container) -> bool:
    """Whether the server can split a log. Only one that can refuses a wrong `stream`; others ignore it."""
    try:
        async with client.stream("GET", path, params={"container": container.name, "stream": "?", "limitBytes": "1"}):
            return False
    except ApiError as error:
        return error.code == 422 and "stream" in str(error)


async def send_signal(
    client: Client, prefix: str, task: str | None, name: str
) -> AsyncIterator[tuple[Container, bool]]:
    """Signal one task, or each that runs. Yields each container, and whether its process handles the signal."""
    found = await find_allocation(client, prefix)
    running: list[str | None] = [each.name for each in tasks_of(found.document) if each.state == "running"]
    containers = [container_of(found, each, running=True) for each in ([task] if task else running or [None])]
    signals.check_deliverable(found.document, name)
    for container in containers:
        yield container, await signals.send(client, found.document, container, name)


async def stop_allocation(client: Client, prefix: str) -> AllocationView:
    """Evict the pod, so that disruption budgets are respected."""
    found = await find_allocation(client, prefix)
    if found.status in ("complete", "failed"):
        raise Refused(f"{found.id} has already ended as {found.status}")
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": found.id}}
    options = {"deleteOptions": {"preconditions": {"uid": found.pod.uid}}}
    try:
        await client.create(PODS.path(found.namespace, found.id, "eviction"), eviction | options)
    except ApiError as error:
        causes = [cause.get("message", "") for cause in (error.status.get("details") or {}).get("causes") or ()]
        raise Refused(" ".join([f"cannot stop {found.id}: {error}", *causes])) from None
    return found


def default_task(document: Json) -> str | None:
    """Return the only main task, or the one that the pod names as its default."""
    main = [container["name"] for container in document["spec"]["containers"]]
    named = (document["metadata"].get("annotations") or {}).get(_DEFAULT_CONTAINER)
    return main[0] if len(main) == 1 else named if any(each.name == named for each in tasks_of(document)) else None


def container_of(found: AllocationView, task: str | None, *, running: bool) -> Container:
    """Return the named task's container, or the default one. Raises if it cannot be reached."""
    pod, document = found.pod, found.document
    tasks = {each.name: each for each in tasks_of(document)}
    if task is not None and task not in tasks:
        raise NotFound(f"{pod.name} has no task {task}{suggestion(task, tasks) or '; it has ' + ', '.join(tasks)}")
    if not pod.node:
        raise Refused(f"{pod.name} has no node yet{': ' * bool(found.reason)}{found.reason}")
    if found.simulated:
        raise Refused(f"{pod.name} is on the simulated node {pod.node}, where no container really runs")
    if found.status == "lost":
        raise Refused(f"{pod.name} is lost: {found.reason}")
    task = task or default_task(document)
    if task not in tasks:
        raise Ambiguous(f"{pod.name} has several tasks; name one of {', '.join(tasks)}")
    if running and tasks[task].state != "running":
        note = tasks[task].note
        raise Refused(f"the task {task} of {pod.name} is not running{': ' * bool(note)}{note}")
    return Container(pod.namespace, pod.name, task)
