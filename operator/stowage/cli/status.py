"""`stowage status`."""

from typing import Annotated

import typer

from stowage.api.names import Json
from stowage.api.workloads import TYPE_OF_MODE
from stowage.cli import allocations
from stowage.cli.common import (
    AllNamespaces,
    Context,
    Format,
    Kubeconfig,
    Namespace,
    Output,
    find_workload,
    new_app,
    reference_of,
    scope,
    selector_of,
    with_client,
)
from stowage.cli.deployment import deployment_facts, print_groups
from stowage.cli.details import age, events_of, print_events, print_fields, print_namespaced, print_section, when
from stowage.cli.evaluations import evaluations_of
from stowage.cli.progress import assess
from stowage.cli.text import print_json, say
from stowage.errors import StowageError
from stowage.kube.client import Client
from stowage.kube.resources import DEPLOYMENTS, PODS, WORKLOADS, Resource

app = new_app()

_HEADINGS = ("NAME", "TYPE", "PRIORITY", "VERSION", "READY", "STATUS", "AGE", "MESSAGE")
_COUNTS = ("desired", "placed", "ready", "updated", "blocked", "misplaced", "completed", "failed")
_RUN_FIELDS = ("id", "time", "state", "completed", "failed")
_ALLOCATIONS_SHOWN = 50
_EVALUATIONS_SHOWN = 3
_REASONS_SHOWN = 5


@app.command()
def status(
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="NAME, job/NAME or service/NAME.")] = None,
    all_namespaces: AllNamespaces = False,
    output: Output = Format.text,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    namespace: Namespace = None,
) -> None:
    """List the Jobs and Services, or show one with its groups, deployment and allocations."""
    if name is not None and all_namespaces:
        raise StowageError("a workload is in one namespace: pass NAME or --all-namespaces, not both")

    async def body(client: Client) -> None:
        if name is None:
            await show_all(client, list(WORKLOADS.values()), scope(client, all_namespaces), output)
        else:
            await show_one(client, await find_workload(client, name), output)

    with_client(body, kubeconfig, context, namespace)


async def show_all(client: Client, kinds: list[Resource], namespace: str, output: Format) -> None:
    workloads = [each for kind in kinds for each in await client.items(kind.path(namespace))]
    deployments = {_key(each): each for each in await client.items(DEPLOYMENTS.path(namespace))}
    summaries = [
        _summary(each, deployments.get((_key(each)[0], each.get("status", {}).get("deployment"))))
        for each in sorted(workloads, key=_key)
    ]
    if output is Format.json:
        print_json(summaries)
    else:
        nouns = " or ".join(f"{kind.kind}s" for kind in kinds)
        print_namespaced(_HEADINGS, [(each["namespace"], _row(each)) for each in summaries], nouns, namespace)


async def show_one(client: Client, workload: Json, output: Format) -> None:
    namespace, reported = workload["metadata"]["namespace"], workload.get("status") or {}
    current = reported.get("deployment")
    deployment = await client.find(DEPLOYMENTS.path(namespace, current)) if current else None
    pods = await allocations.read_allocations(client, await client.items(PODS.path(namespace), selector_of(workload)))
    facts: Json = _summary(workload, deployment) | {
        **{key: reported.get(key) or [] for key in ("groups", "conditions", "warnings")},
        "deployment": deployment_facts(deployment) if deployment else None,
        "schedule": reported.get("schedule"),
        "evaluations": evaluations_of(workload),
        "allocations": [each.to_json() for each in pods],
        "events": await events_of(client, workload),
    }
    if output is Format.json:
        print_json(facts)
        return
    _print_overview(facts)
    _print_allocations(pods, reference_of(workload))
    latest = facts["evaluations"][-_EVALUATIONS_SHOWN:]
    rows = ((each["id"], each["trigger"], each["state"], age(each["time"]), each["message"]) for each in latest)
    print_section("Latest evaluations", ("ID", "TRIGGER", "STATE", "AGE", "MESSAGE"), rows)
    print_events(facts["events"])


def _key(document: Json) -> tuple[str, str]:
    return document["metadata"]["namespace"], document["metadata"]["name"]


def _summary(workload: Json, deployment: Json | None) -> Json:
    spec, reported, outcome = workload["spec"], workload.get("status") or {}, assess(workload, deployment)
    return {
        "kind": workload["kind"],
        "namespace": workload["metadata"]["namespace"],
        "name": workload["metadata"]["name"],
        "type": spec.get("type") or TYPE_OF_MODE[spec.get("mode", "replicated")],
        "priority": spec.get("priority"),
        "version": reported.get("version"),
        "desired": reported.get("desired", 0),
        "ready": reported.get("ready", 0),
        "status": outcome.state.value,
        "message": outcome.message,
        "created": workload["metadata"]["creationTimestamp"],
    }


def _row(summary: Json) -> tuple[object, ...]:
    return (
        *(f"{summary['kind'].lower()}/{summary['name']}", summary["type"], summary["priority"]),
        *(summary["version"] or "-", f"{summary['ready']}/{summary['desired']}", summary["status"]),
        *(age(summary["created"]), "" if summary["status"] == "ready" else summary["message"]),
    )


def _print_overview(facts: Json) -> None:
    schedule = facts["schedule"] or {}
    print_fields(
        {
            **{key.title(): facts[key] for key in ("name", "kind", "namespace", "type", "priority", "version")},
            "Status": ": ".join(filter(None, (facts["status"], facts["message"]))),
            "Next run": schedule.get("next"),
            "Created": when(facts["created"]),
        }
    )
    print_section("Warnings", (), ((warning,) for warning in facts["warnings"]))
    counts = [key for key in _COUNTS if any(key in group for group in facts["groups"])]
    rows = ((group["name"], *(group.get(key, 0) for key in counts)) for group in facts["groups"])
    print_section("Groups", ("NAME", *(key.upper() for key in counts)), rows)
    runs = ([run.get(key) for key in _RUN_FIELDS] for run in schedule.get("runs") or ())
    print_section("Runs", [key.upper() for key in _RUN_FIELDS], runs)
    conditions = ((each["type"], each["status"], each["reason"], each["message"]) for each in facts["conditions"])
    print_section("Conditions", ("TYPE", "STATUS", "REASON", "MESSAGE"), conditions)
    if (deployment := facts["deployment"]) and deployment["state"] != "successful":
        print_groups(f"Deployment {deployment['id']} is {deployment['state']}: {deployment['message']}", deployment)


def _print_allocations(pods: list[allocations.Allocation], reference: str) -> None:
    """Of a long list, those that need a look come first."""
    if len(pods) > _ALLOCATIONS_SHOWN:
        pods = sorted(pods, key=lambda each: each.state == "complete" or (each.state == "running" and each.pod.ready))
    rows = [allocations.HEADINGS, *(each.row() for each in pods[:_ALLOCATIONS_SHOWN])]
    headings, *cells = [(row[0], *row[2:]) for row in rows]  # Without the workload's name.
    print_section("Allocations", [str(heading) for heading in headings], cells)
    if (more := len(pods) - _ALLOCATIONS_SHOWN) > 0:
        say(f"  and {more} more: stowage alloc list {reference}")
    troubled = (each for each in pods if each.reason and each.pod.node and each.state != "complete")
    newest = sorted(troubled, key=lambda each: -each.pod.created)[:_REASONS_SHOWN]
    print_section("Latest problems", ("ID", "REASON"), ((each.pod.name, each.reason) for each in newest))
