"""`stowage deployment`."""

import asyncio
import time
from collections.abc import Callable
from typing import Annotated

import typer

from stowage.api import names
from stowage.api.names import Json
from stowage.cli.applying import is_observed
from stowage.cli.changes import revisions_of
from stowage.cli.common import (
    AllNamespaces,
    Context,
    Format,
    Kubeconfig,
    Namespace,
    NotFound,
    Output,
    find_workload,
    new_app,
    reference_of,
    scope,
    selector_of,
    with_client,
    workload_path,
)
from stowage.cli.details import age, by_prefix, condition_of, print_fields, print_namespaced, print_section, when
from stowage.cli.following import Detach, Timeout, follow, seconds_of
from stowage.cli.text import print_json, say
from stowage.errors import StowageError
from stowage.kube.client import Client
from stowage.kube.resources import DEPLOYMENTS, WORKLOADS
from stowage.model.workloads.revision import ACTIVE_STATES, Revision

app = new_app("Look at rollouts, and steer them.")

Id = Annotated[
    str, typer.Argument(metavar="ID", help="A deployment's name or the start of it; or a workload, for its latest.")
]
_HEADINGS = ("ID", "WORKLOAD", "VERSION", "STATE", "HEALTHY", "AGE", "MESSAGE")
_COUNTS = ("desired", "canaries", "placed", "healthy", "unhealthy")
_PATIENCE = 60.0


def deployment_facts(deployment: Json) -> Json:
    metadata, spec, status = deployment["metadata"], deployment["spec"], deployment.get("status") or {}
    return {
        "id": metadata["name"],
        "namespace": metadata["namespace"],
        "kind": spec["workload"]["kind"],
        "workload": spec["workload"]["name"],
        "version": spec["version"],
        "state": status.get("state", "running"),
        "message": status.get("message", ""),
        "awaitingPromotion": status.get("awaitingPromotion", False),
        **{key: status.get(key, 0) for key in ("desired", "placed", "healthy", "unhealthy")},
        "groups": status.get("groups", []),
        "created": metadata["creationTimestamp"],
    }


def print_groups(title: str, facts: Json) -> None:
    rows = ((group["name"], *(group[key] for key in _COUNTS)) for group in facts["groups"])
    print_section(title, ("GROUP", *(key.upper() for key in _COUNTS)), rows)


@app.command("list")
@app.command("ls", hidden=True)
def list_deployments(
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="Only those of this workload.")] = None,
    all_namespaces: AllNamespaces = False,
    output: Output = Format.text,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    namespace: Namespace = None,
) -> None:
    """List deployments, the latest first."""
    if name is not None and all_namespaces:
        raise StowageError("a workload is in one namespace: pass NAME or --all-namespaces, not both")

    async def body(client: Client) -> None:
        where = scope(client, all_namespaces)
        selector = None if name is None else selector_of(await find_workload(client, name))
        found = [deployment_facts(each) for each in await client.items(DEPLOYMENTS.path(where), selector)]
        found.sort(key=lambda each: (each["created"], each["version"]), reverse=True)
        if output is Format.json:
            print_json(found)
        else:
            print_namespaced(_HEADINGS, [(each["namespace"], _row(each)) for each in found], "deployments", where)

    with_client(body, kubeconfig, context, namespace)


@app.command()
def status(
    deployment: Id,
    output: Output = Format.text,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    namespace: Namespace = None,
) -> None:
    """Show how far a deployment has come, group by group."""

    async def body(client: Client) -> None:
        facts = deployment_facts(await _find(client, deployment))
        if output is Format.json:
            print_json(facts)
            return
        fields = {key.title(): facts[key] for key in ("namespace", "version", "state", "message")}
        print_fields({"ID": facts["id"], "Workload": _workload(facts), **fields, "Created": when(facts["created"])})
        print_groups("Groups", facts)
        if not why_not_promote(facts):
            say(f"\nTo go on: stowage deployment promote {facts['id']}")

    with_client(body, kubeconfig, context, namespace)


@app.command()
def promote(
    deployment: Id,
    detach: Detach = False,
    timeout: Timeout = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    namespace: Namespace = None,
) -> int:
    """Go on past the canaries, if all of them are healthy."""
    limit = seconds_of(timeout)

    async def body(client: Client) -> int:
        found = await _find(client, deployment)
        # The request is latched: made now, it would promote later, with nobody watching.
        if reason := why_not_promote(deployment_facts(found)):
            raise StowageError(f"cannot promote {_name(found)}: {reason}")
        await _ask(client, found, promote=True)
        say(f"Promoted {_name(found)}.")
        return 0 if detach else (await follow(client, await _owner(client, found), timeout=limit)).exit_code

    return with_client(body, kubeconfig, context, namespace)


def why_not_promote(facts: Json) -> str:
    if facts["state"] != "running":
        return f"it is {facts['state']}" + ("; resume it first" if facts["state"] == "paused" else "")
    with_canaries = [group for group in facts["groups"] if group["canaries"]]
    if not facts["awaitingPromotion"]:
        return "it is promoted already" if with_canaries else "it has no canaries"
    short = [group for group in with_canaries if group["healthy"] < group["desired"]]
    if not short and not any(group["healthy"] for group in with_canaries):
        return "no canary is healthy"
    return "; ".join(f"only {g['healthy']} of {g['desired']} canaries of group {g['name']} are healthy" for g in short)


@app.command()
def fail(
    deployment: Id,
    detach: Detach = False,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    namespace: Namespace = None,
) -> None:
    """Give a deployment up, and go back to the last stable version."""

    async def body(client: Client) -> None:
        found = await _ask(client, await _find_active(client, deployment, "fail"), fail=True)
        if detach:
            say(f"Asked {_name(found)} to fail.")
            return
        facts = await _until(client, found, lambda facts, owner: facts["state"] not in ACTIVE_STATES)
        if facts["state"] != "failed":
            raise StowageError(f"too late: {facts['id']} is {facts['state']}; `stowage revert` goes back a version")
        say(f"Deployment {facts['id']}: {facts['message']}")
        latest = await _latest_revision(client, await _owner(client, found))
        if latest.revert and latest.revert.of == facts["version"]:
            say(f"Version {latest.revert.to} runs again, as version {latest.number}.")

    with_client(body, kubeconfig, context, namespace)


@app.command()
def pause(deployment: Id, kubeconfig: Kubeconfig = None, context: Context = None, namespace: Namespace = None) -> None:
    """Replace no further pod, and stop the deadlines' clocks."""

    async def body(client: Client) -> None:
        found = await _ask(client, await _find_active(client, deployment, "pause"), paused=True)
        facts = await _until(client, found, lambda facts, owner: facts["state"] != "running")
        if facts["state"] != "paused":
            raise StowageError(f"too late: {facts['id']} is {facts['state']}")
        say(f"Paused {facts['id']}.")

    with_client(body, kubeconfig, context, namespace)


@app.command()
def resume(
    deployment: Id,
    detach: Detach = False,
    timeout: Timeout = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    namespace: Namespace = None,
) -> int:
    """Go on with a paused deployment."""
    limit = seconds_of(timeout)

    def caught_up(facts: Json, owner: Json) -> bool:
        """It may stay paused for another reason than a person's."""
        return "paused" not in (facts["message"], condition_of(owner, "Ready").get("message"))

    async def body(client: Client) -> int:
        found = await _find_active(client, deployment, "resume")
        if not found["spec"].get("paused"):
            raise StowageError(f"nobody has paused {_name(found)}: {deployment_facts(found)['message']}")
        await _ask(client, found, paused=False)
        say(f"Resumed {_name(found)}.")
        if detach:
            return 0
        await _until(client, found, caught_up)
        return (await follow(client, await _owner(client, found), timeout=limit)).exit_code

    return with_client(body, kubeconfig, context, namespace)


@app.command()
def retry(
    deployment: Id,
    detach: Detach = False,
    timeout: Timeout = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    namespace: Namespace = None,
) -> int:
    """Roll the spec of a failed deployment out again, as a new version."""
    limit = seconds_of(timeout)

    async def body(client: Client) -> int:
        found = await _find(client, deployment)
        owner = await _owner(client, found)
        latest, version = await _latest_revision(client, owner), found["spec"]["version"]
        failed = latest.revert.of if latest.revert else latest.number if latest.rollout.state == "failed" else None
        if version not in (failed, latest.number):
            again = f"stowage revert {reference_of(owner)} {version}"
            raise StowageError(f"cannot retry {_name(found)}: the spec has changed since; `{again}` brings it back")
        if failed is None:
            raise StowageError(f"cannot retry {_name(found)}: it is {latest.rollout.state}, not failed")
        mark = {"uid": owner["metadata"]["uid"], "annotations": {names.RETRY_ANNOTATION: str(failed)}}
        owner = await client.patch(workload_path(owner), {"metadata": mark})
        say(f"Trying version {failed} of {reference_of(owner)} again.")
        return 0 if detach else (await follow(client, owner, timeout=limit, after_version=latest.number)).exit_code

    return with_client(body, kubeconfig, context, namespace)


async def _find(client: Client, reference: str) -> Json:
    if (
        reference
        and "/" not in reference
        and (found := await client.find(DEPLOYMENTS.path(client.namespace, reference)))
    ):
        return found
    try:
        workload = await find_workload(client, reference)
    except NotFound:
        if "/" in reference:
            raise
        deployments = await client.items(DEPLOYMENTS.path(client.namespace))
        where = f"in the namespace {client.namespace}"
        return by_prefix(deployments, reference, lambda d: (_name(d), d["metadata"]["uid"]), "deployment", where)
    if not is_observed(workload):
        raise StowageError(f"the operator has not seen the latest change to {reference_of(workload)} yet; try again")
    name = workload["status"].get("deployment")
    if not name or not (found := await client.find(DEPLOYMENTS.path(client.namespace, name))):
        raise StowageError(f"{reference_of(workload)} has no deployment; work that runs to completion never has")
    return found


async def _find_active(client: Client, reference: str, verb: str) -> Json:
    found = await _find(client, reference)
    if (state := deployment_facts(found)["state"]) not in ACTIVE_STATES:
        raise StowageError(f"cannot {verb} {_name(found)}: it has ended as {state}")
    return found


async def _owner(client: Client, deployment: Json) -> Json:
    owner = deployment["spec"]["workload"]
    return await client.get(WORKLOADS[owner["kind"]].path(client.namespace, owner["name"]))


async def _latest_revision(client: Client, workload: Json) -> Revision:
    if not (revisions := await revisions_of(client, workload)):
        raise StowageError(f"{reference_of(workload)} has no version yet")
    return revisions[-1]


async def _ask(client: Client, deployment: Json, **spec: bool) -> Json:
    patch = {"metadata": {"uid": deployment["metadata"]["uid"]}, "spec": spec}
    return await client.patch(DEPLOYMENTS.path(client.namespace, _name(deployment)), patch)


async def _until(client: Client, deployment: Json, done: Callable[[Json, Json], bool]) -> Json:
    """`done` is given the deployment's facts and its workload."""
    deadline = time.monotonic() + _PATIENCE
    while time.monotonic() < deadline:
        facts = deployment_facts(await client.get(DEPLOYMENTS.path(client.namespace, _name(deployment))))
        if done(facts, await _owner(client, deployment)):
            return facts
        await asyncio.sleep(0.2)
    raise StowageError(f"the request is stored, but the operator has not acted in {_PATIENCE:.0f}s; is it running?")


def _name(deployment: Json) -> str:
    return str(deployment["metadata"]["name"])


def _workload(facts: Json) -> str:
    return f"{facts['kind'].lower()}/{facts['workload']}"


def _row(facts: Json) -> tuple[object, ...]:
    healthy = f"{facts['healthy']}/{facts['desired']}"
    return (
        facts["id"],
        _workload(facts),
        facts["version"],
        facts["state"],
        healthy,
        age(facts["created"]),
        facts["message"],
    )
