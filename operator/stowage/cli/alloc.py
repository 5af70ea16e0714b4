"""`stowage alloc`."""

import os
import sys
from typing import Annotated

import aiohttp
import typer

from stowage.api import names
from stowage.api.base import suggestion
from stowage.api.names import Json
from stowage.api.units import format_quantity
from stowage.cli import signals, terminal
from stowage.cli.allocations import (
    ALL_OF_OURS,
    HEADINGS,
    Allocation,
    find_allocation,
    read_allocations,
    task_note,
    tasks_of,
)
from stowage.cli.common import (
    AllNamespaces,
    Context,
    Format,
    Kubeconfig,
    Namespace,
    Output,
    find_workload,
    new_app,
    scope,
    selector_of,
    with_client,
)
from stowage.cli.details import events_of, print_events, print_fields, print_namespaced, print_section, when
from stowage.cli.text import print_json, say, warn
from stowage.errors import StowageError
from stowage.kube import remote_command
from stowage.kube.client import ApiError, Client
from stowage.kube.remote_command import Container
from stowage.kube.resources import PODS

app = new_app("Look at allocations, which are Stowage's pods, and reach into them.")

Id = Annotated[str, typer.Argument(metavar="ID", help="The pod's name or UID, or the start of either.")]
TaskArgument = Annotated[str | None, typer.Argument(metavar="[TASK]", help="The container, if there are several.")]
TaskOption = Annotated[
    str | None, typer.Option("--task", "--container", "-c", metavar="TASK", help="The container, if there are several.")
]
_DEFAULT_CONTAINER = "kubectl.kubernetes.io/default-container"


@app.command("list")
@app.command("ls", hidden=True)
def list_allocations(
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="Only those of this workload.")] = None,
    all_namespaces: AllNamespaces = False,
    output: Output = Format.text,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    namespace: Namespace = None,
) -> None:
    """List allocations, each pending, running, complete, failed or lost."""
    if name is not None and all_namespaces:
        raise StowageError("a workload is in one namespace: pass NAME or --all-namespaces, not both")

    async def body(client: Client) -> None:
        selector = ALL_OF_OURS if name is None else selector_of(await find_workload(client, name))
        where = scope(client, all_namespaces)
        found = await read_allocations(client, await client.items(PODS.path(where), selector))
        if output is Format.json:
            print_json([each.to_json() for each in found])
        else:
            print_namespaced(HEADINGS, [(each.pod.namespace, each.row()) for each in found], "allocations", where)

    with_client(body, kubeconfig, context, namespace)


@app.command()
def status(
    alloc: Id,
    output: Output = Format.text,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    namespace: Namespace = None,
) -> None:
    """Show one allocation: its state and why, its tasks, and its events."""

    async def body(client: Client) -> None:
        found = await find_allocation(client, alloc)
        pod, events = found.pod, await events_of(client, found.document)
        facts = found.to_json() | {
            "address": found.document.get("status", {}).get("podIP"),
            "requests": {name: format_quantity(name, n) for name, n in pod.shape.requests.items() if name != "pods"},
            "replaces": pod.record.replaces or None,
            "failuresInARow": pod.record.failures_in_a_row,
            "tasks": tasks_of(found.document),
            "events": [each for each in events if not (pod.record.failed_at and each["reason"] == "DeadlineExceeded")],
        }
        if output is Format.json:
            print_json(facts)
        else:
            _print_status(found, facts)

    with_client(body, kubeconfig, context, namespace)


def _print_status(found: Allocation, facts: Json) -> None:
    print_fields(
        {
            "ID": facts["id"],
            "Namespace": facts["namespace"],
            "Workload": found.workload,
            "Group": facts["group"],
            "Index": None if found.pod.record.node else facts["index"],
            "Version": f"{facts['version']}{' (canary)' * facts['canary']}",
            "Node": found.node,
            "Address": facts["address"],
            "Desired": facts["desired"],
            "Status": facts["status"],
            "Reason": facts["reason"],
            "Ready": "yes" if facts["ready"] else "no",
            "Requests": ", ".join(f"{name} {amount}" for name, amount in facts["requests"].items()),
            "Replaces": facts["replaces"],
            "Earlier failures": facts["failuresInARow"] or None,
            "Created": when(facts["created"]),
        }
    )
    rows = (
        (
            task["name"],
            task["image"],
            task["state"],
            "yes" if task["ready"] else "no",
            task["restarts"],
            task_note(task),
        )
        for task in facts["tasks"]
    )
    print_section("Tasks", ("NAME", "IMAGE", "STATE", "READY", "RESTARTS", "NOTE"), rows)
    print_events(facts["events"])
    if names.EXPLANATION_ANNOTATION in found.document["metadata"].get("annotations", {}):
        say(f"\n`stowage explain {found.workload}` says why it is there.")


@app.command()
def logs(
    alloc: Id,
    task: TaskArgument = None,
    task_option: TaskOption = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Keep printing until the task ends.")] = False,
    stderr: Annotated[
        bool, typer.Option("--stderr", help="Only standard error, if the cluster keeps it apart.")
    ] = False,
    stdout: Annotated[bool, typer.Option("--stdout", help="Only standard output, likewise.")] = False,
    tail: Annotated[int | None, typer.Option(min=0, metavar="LINES", help="Start this far from the end.")] = None,
    previous: Annotated[bool, typer.Option("--previous", "-p", help="The log from before the last restart.")] = False,
    timestamps: Annotated[bool, typer.Option("--timestamps", help="Put its time before each line.")] = False,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    namespace: Namespace = None,
) -> None:
    """Print a task's log."""

    async def body(client: Client) -> None:
        container = _container(await find_allocation(client, alloc), _one_task(task, task_option), running=False)
        path = PODS.path(container.namespace, container.pod, "log")
        switches = {"follow": follow, "previous": previous, "timestamps": timestamps}
        query = {"container": container.name, **{name: "true" for name, wanted in switches.items() if wanted}}
        if tail is not None:
            query["tailLines"] = str(tail)
        if stderr != stdout:
            if await _keeps_streams_apart(client, path, container):
                query["stream"] = "Stderr" if stderr else "Stdout"
            else:
                warn("this cluster serves both streams as one log (the feature PodLogsQuerySplitStreams is off)")
        async with client.stream("GET", path, params=query, timeout=aiohttp.ClientTimeout(sock_connect=10)) as reply:
            async for chunk in reply.content.iter_any():
                terminal.write(sys.stdout, chunk)

    with_client(body, kubeconfig, context, namespace)


async def _keeps_streams_apart(client: Client, path: str, container: Container) -> bool:
    """A server without the feature drops the parameter in silence, so only one with it refuses a wrong value."""
    try:
        async with client.stream("GET", path, params={"container": container.name, "stream": "?", "limitBytes": "1"}):
            return False
    except ApiError as error:
        return error.code == 422 and "stream" in str(error)


@app.command("exec", context_settings={"allow_interspersed_args": False})
def execute(
    alloc: Id,
    command: Annotated[list[str], typer.Argument(metavar="[TASK] COMMAND...", help="What to run, and where.")],
    task: TaskOption = None,
    stdin: Annotated[bool, typer.Option("--stdin/--no-stdin", "-i", help="Pass on standard input.")] = True,
    tty: Annotated[
        bool | None, typer.Option("--tty/--no-tty", "-t", help="Give it a terminal.", show_default="if this is one")
    ] = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    namespace: Namespace = None,
) -> int:
    """Run a command in a task, and exit with its code. Flags go before ID."""
    terminal_wanted = stdin and os.isatty(0) and os.isatty(1) if tty is None else tty

    async def body(client: Client) -> int:
        found = await find_allocation(client, alloc)
        named, words = split_command(command, [] if task else [each["name"] for each in tasks_of(found.document)])
        container = _container(found, task or named, running=True)
        async with remote_command.start(client, container, words, stdin=stdin, tty=terminal_wanted) as running:
            return await terminal.attach(running, stdin=stdin, tty=terminal_wanted)

    return with_client(body, kubeconfig, context, namespace)


def split_command(words: list[str], tasks: list[str]) -> tuple[str | None, list[str]]:
    """The first word names the task if it can, and a command follows: `nginx -t` is a command, `nginx ls` is not."""
    task = None
    if len(words) > 1 and words[0] in tasks and (words[1] == "--" or not words[1].startswith("-")):
        task, *words = words
    if words[0] == "--":
        words = words[1:]
    elif words[0].startswith("-"):
        raise StowageError(f"{words[0]} is not a command; flags go before the allocation's ID")
    if not words:
        raise StowageError("there is no command to run")
    return task, words


@app.command("signal")
def send_signal(
    alloc: Id,
    signal: Annotated[str, typer.Option("--signal", "-s", metavar="SIGNAL", help="Its name or number, as SIGHUP.")],
    task: TaskArgument = None,
    task_option: TaskOption = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    namespace: Namespace = None,
) -> None:
    """Send a signal to a task's main process; without TASK, to each running task's."""
    name, chosen = signals.signal_name(signal), _one_task(task, task_option)

    async def body(client: Client) -> None:
        found = await find_allocation(client, alloc)
        running = [each["name"] for each in tasks_of(found.document) if each["state"] == "running"]
        containers = [_container(found, each, running=True) for each in ([chosen] if chosen else running or [None])]
        signals.check_deliverable(found.document, name)
        for container in containers:
            heard = await signals.send(client, found.document, container, name)
            say(f"Sent SIG{name} to {container.name} in {container.pod}.")
            if not heard:
                warn(f"{container.name} has no handler for SIG{name}, and Linux drops what a PID 1 does not handle")

    with_client(body, kubeconfig, context, namespace)


@app.command()
def stop(alloc: Id, kubeconfig: Kubeconfig = None, context: Context = None, namespace: Namespace = None) -> None:
    """Evict an allocation, so that it is replaced. Disruption budgets are respected."""

    async def body(client: Client) -> None:
        found = await find_allocation(client, alloc)
        pod = found.pod
        if found.state in ("complete", "failed"):
            raise StowageError(f"{pod.name} has already ended as {found.state}")
        eviction = {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": pod.name},
            "deleteOptions": {"preconditions": {"uid": pod.uid}},
        }
        try:
            await client.create(PODS.path(pod.namespace, pod.name, "eviction"), eviction)
        except ApiError as error:
            causes = [cause.get("message", "") for cause in (error.status.get("details") or {}).get("causes") or ()]
            raise StowageError(" ".join([f"cannot stop {pod.name}: {error}", *causes])) from None
        say(f"Stopping {pod.name}; {found.workload} will replace it.")

    with_client(body, kubeconfig, context, namespace)


def _one_task(argument: str | None, option: str | None) -> str | None:
    if argument and option and argument != option:
        raise StowageError(f"both {argument} and {option} are given as the task")
    return argument or option


def _container(found: Allocation, task: str | None, *, running: bool) -> Container:
    pod, document = found.pod, found.document
    tasks = {each["name"]: each for each in tasks_of(document)}
    main = [container["name"] for container in document["spec"]["containers"]]
    if task is not None and task not in tasks:
        raise StowageError(f"{pod.name} has no task {task}{suggestion(task, tasks) or '; it has ' + ', '.join(tasks)}")
    if not pod.node:
        raise StowageError(f"{pod.name} has no node yet{': ' * bool(found.reason)}{found.reason}")
    if found.simulated:
        raise StowageError(f"{pod.name} is on the simulated node {pod.node}, where no container really runs")
    if found.state == "lost":
        raise StowageError(f"{pod.name} is lost: {found.reason}")
    task = task or (main[0] if len(main) == 1 else document["metadata"].get("annotations", {}).get(_DEFAULT_CONTAINER))
    if task not in tasks:
        raise StowageError(f"{pod.name} has several tasks; name one of {', '.join(tasks)}")
    if running and tasks[task]["state"] != "running":
        note = task_note(tasks[task])
        raise StowageError(f"the task {task} of {pod.name} is not running{': ' * bool(note)}{note}")
    return Container(pod.namespace, pod.name, task)
