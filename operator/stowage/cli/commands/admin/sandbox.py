"""`stowage sandbox`."""

import os
import shlex
import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from stowage.api.names import Json
from stowage.cli.app import App
from stowage.cli.options import Output
from stowage.cli.render.text import say, show, table
from stowage.errors import StowageError
from stowage.sandbox import background
from stowage.sandbox.connection import Connection
from stowage.sandbox.folder import Folder
from stowage.sandbox.sandbox import Options
from stowage.sandbox.simulated import control

app = App("Run a local control plane with simulated nodes.")

PodAction = Literal["fail", "crash", "finish", "unready", "ready"]
NodeAction = Literal["down", "up"]
Directory = Annotated[
    Path | None,
    typer.Option("--dir", help="The sandbox's state folder.", show_default="~/.local/state/stowage/sandbox"),
]
Kubeconfig = Annotated[Path | None, typer.Option(help="A sandbox's kubeconfig, in place of --dir.")]
Context = Annotated[str | None, typer.Option(help="The context to use in that kubeconfig.")]


@app.command()
def up(
    directory: Directory = None,
    nodes: Annotated[int, typer.Option(min=0, max=5000, help="How many simulated nodes.")] = Options.nodes,
    operator: Annotated[bool, typer.Option(help="Run Stowage's operator.")] = True,
    operator_flag: Annotated[
        list[str] | None, typer.Option(help="A flag for the operator, as --operator-flag=--name=value. Repeatable.")
    ] = None,
    kube_scheduler: Annotated[
        bool, typer.Option("--kube-scheduler", help="Also run kube-scheduler, for pods that are not Stowage's.")
    ] = False,
) -> None:
    """Start a sandbox in the background. Standard output is for the shell: eval "$(stowage sandbox up)"."""
    if operator_flag and not operator:
        raise StowageError("--operator-flag has no effect with --no-operator")
    folder = _folder(directory)
    if folder.used and not folder.owner():
        print(f"The last sandbox in {folder.path} crashed; replacing it.", file=sys.stderr)
    print("Starting the sandbox...", file=sys.stderr)
    background.up(folder, Options(nodes, operator, kube_scheduler, operator_flag or ()))
    print(f"The sandbox is up, with {nodes} simulated nodes. To use it and its kubectl:\n", file=sys.stderr)
    print(_exports(folder))


@app.command()
def down(directory: Directory = None) -> None:
    """Stop the sandbox and delete everything in it."""
    folder = _folder(directory)
    print("The sandbox is gone." if background.down(folder) else f"There is no sandbox in {folder.path}.")


@app.command()
def status(directory: Directory = None, output: Output = "text") -> None:
    """Show the sandbox's processes and simulated nodes."""
    folder = _folder(directory)
    show(background.status(folder), output, lambda found: say(_describe(found, folder)))


@app.command()
def pod(
    action: PodAction,
    name: str,
    namespace: Annotated[str | None, typer.Option("--namespace", "-n", help="The pod's namespace.")] = None,
    exit_code: Annotated[int | None, typer.Option(min=1, max=255, help="For fail and crash.", show_default="1")] = None,
    directory: Directory = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Make a simulated pod fail for good, keep crashing, finish, turn unready, or be ready again."""
    if exit_code and action not in ("fail", "crash"):
        raise StowageError(f"--exit-code goes with fail and crash, not with {action}")
    what = "run" if action == "ready" else action
    with Connection(_kubeconfig(directory, kubeconfig), context) as api:
        api.run(control.tell_pod(api.client, namespace or api.client.namespace, name, what, exit_code=exit_code))
    verb = f"be {action}" if action in ("ready", "unready") else action
    say(f"Told the simulated pod {name} to {verb}.")


@app.command()
def node(
    action: NodeAction, name: str, directory: Directory = None, kubeconfig: Kubeconfig = None, context: Context = None
) -> None:
    """Take a simulated node down, as in a power cut, or bring it back."""
    with Connection(_kubeconfig(directory, kubeconfig), context) as api:
        api.run(control.tell_node(api.client, name, down=action == "down"))
    say(f"The simulated node {name} is {action}.")


def _folder(directory: Path | None) -> Folder:
    return Folder(directory or background.default_folder())


def _kubeconfig(directory: Path | None, kubeconfig: Path | None) -> Path:
    """Find the sandbox's kubeconfig. $KUBECONFIG counts only if it is a sandbox's."""
    if kubeconfig and directory:
        raise StowageError("pass either --dir or --kubeconfig, not both")
    if kubeconfig:
        return kubeconfig
    exported = Path(os.environ.get("KUBECONFIG", ""))
    if not directory and control.is_sandbox_kubeconfig(exported):
        return exported
    folder = _folder(directory)
    if not folder.owner():
        raise StowageError(f"no sandbox is running in {folder.path}; start one with `stowage sandbox up`")
    return folder.kubeconfig


def _exports(folder: Folder) -> str:
    kubeconfig, programs = shlex.quote(str(folder.kubeconfig)), shlex.quote(str(folder.kubectl.parent))
    return f'export KUBECONFIG={kubeconfig}\nexport PATH={programs}:"$PATH"'


def _describe(found: Json, folder: Folder) -> str:
    headline = f"The sandbox in {folder.path} is {found['state']}."
    if found["state"] == "crashed":
        return f"The sandbox in {folder.path} crashed. Its logs stay in {folder.logs} until the next `up` or `down`."
    if not found["components"]:
        return headline
    components = [
        (each["name"], "running" if each["pid"] else "exited", each["pid"] or "", each["restarts"])
        for each in found["components"]
    ]
    nodes = [
        (
            each["name"],
            "simulated" if each["simulated"] else "other",
            "ready" if each["ready"] else "down",
            *(each[key] for key in ("datacenter", "rack", "storage")),
        )
        for each in found["nodes"]
    ]
    sections = [
        f"{headline}\nAPI server: {found['server']}\nLogs: {folder.logs}",
        table(("COMPONENT", "STATE", "PID", "RESTARTS"), components),
        found.get("error") or table(("NODE", "KIND", "STATE", "DATACENTER", "RACK", "STORAGE"), nodes),
        _exports(folder),
    ]
    return "\n\n".join(sections)
