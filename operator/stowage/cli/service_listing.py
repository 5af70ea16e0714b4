"""Finding and listing services and their tasks, for `stowage service` and `stowage stack`."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated, NamedTuple

import typer

from stowage.api import names
from stowage.api.names import Json
from stowage.cli import common
from stowage.cli.go_template import render_rows
from stowage.cli.service_views import SERVICE_HEADINGS, TASK_HEADINGS, service_row, task_rows
from stowage.cli.text import print_json, print_table, say
from stowage.errors import StowageError
from stowage.importers.naming import legal_name
from stowage.importers.swarm.network import published_name
from stowage.kube.resources import CORE_SERVICES, PODS, SERVICES

if TYPE_CHECKING:
    from stowage.kube.client import Client

Template = Annotated[str | None, typer.Option("--format", metavar="TEMPLATE", help="A Go template, or json.")]
Filters = Annotated[
    list[str] | None, typer.Option("--filter", "-f", metavar="KEY=VALUE", help="Show only the rows that match.")
]
Quiet = Annotated[bool, typer.Option("--quiet", "-q", help="Print only what names each row.")]
NoTrunc = Annotated[bool, typer.Option("--no-trunc", "--no-resolve", hidden=True)]  # Nothing is ever cut or looked up.

_FILTERED = {"id": "ID", "name": "Name", "mode": "Mode", "node": "Node", "desired-state": "DesiredState"}


class Listing(NamedTuple):
    output: common.Format
    template: str | None = None
    filters: Sequence[str] | None = None
    quiet: bool = False

    def show(self, rows: list[Json], headings: Mapping[str, str], identity: str) -> None:
        if sum((self.output is common.Format.json, self.template is not None, self.quiet)) > 1:
            raise StowageError("give only one of -o json, --format and --quiet")
        rows = self._filtered(rows, headings)
        if self.output is common.Format.json:
            print_json(rows)
        elif self.quiet or self.template is not None:
            for line in render_rows(self.template or f"{{{{.{identity}}}}}", rows, headings):
                say(line)
        else:
            print_table(list(headings.values()), [[row[field] for field in headings] for row in rows])

    def _filtered(self, rows: list[Json], headings: Mapping[str, str]) -> list[Json]:
        """As in Docker, a row must match every key, in one of the values given for it. Names match by their start."""
        fields = {key: field for key, field in _FILTERED.items() if field in headings}
        wanted: dict[str, list[str]] = {}
        for rule in self.filters or ():
            key, equals, value = rule.partition("=")
            if key not in fields or not equals:
                raise StowageError(f"--filter takes KEY=VALUE with one of the keys {', '.join(fields)}, not {rule!r}")
            wanted.setdefault(fields[key], []).append(value.lower())
        return [row for row in rows if all(_matches(field, row[field], values) for field, values in wanted.items())]


def _matches(field: str, shown: str, values: list[str]) -> bool:
    if field in ("ID", "Name"):
        return shown.lower().startswith(tuple(values))
    return (shown.replace(" ", "-") if field == "Mode" else shown).lower() in values


async def find_service(client: "Client", reference: str) -> Json:
    """Also under Docker's name for a stack's service: `shop_web` is `web` in the namespace `shop`."""
    if "/" in reference or not reference or (names.is_dns_label(reference) and reference[0].isalpha()):
        return await common.find_workload(client, reference, "Service")
    for name in (reference, legal_name(reference)):
        if names.is_dns_label(name) and (found := await client.find(SERVICES.path(client.namespace, name))):
            return found
    parts = reference.split("_")
    for split in range(1, len(parts)):
        stack, name = "_".join(parts[:split]), legal_name("_".join(parts[split:]))
        for namespace in dict.fromkeys((client.namespace, legal_name(stack))):
            found = await client.find(SERVICES.path(namespace, name))
            if found and stack_of(found) == stack:
                return found
    return await common.find_workload(client, legal_name(reference), "Service")


def stack_of(document: Json) -> str | None:
    return (document["metadata"].get("labels") or {}).get(names.STACK_LABEL)


async def core_services_of(client: "Client", service: Json) -> dict[str, Json]:
    """Those that were made with it."""
    found = await client.items(CORE_SERVICES.path(service["metadata"]["namespace"]), common.selector_of(service))
    return {each["metadata"]["name"]: each for each in found}


async def show_services(client: "Client", services: list[Json], namespace: str, listing: Listing) -> None:
    query = {"labelSelector": f"{names.KIND_LABEL}=Service"}
    core = {_key(each): each for each in await client.items(CORE_SERVICES.path(namespace), query)}
    rows = []
    for service in services:
        home, name = _key(service)
        rows.append({"Namespace": home} | service_row(service, core.get((home, published_name(name)))))
    listing.show(rows, SERVICE_HEADINGS if namespace else {"Namespace": "NAMESPACE"} | SERVICE_HEADINGS, "Name")


async def show_tasks(client: "Client", services: list[Json], listing: Listing) -> None:
    from stowage.cli.allocations import read_allocations

    pods = []
    for service in services:
        pods += await client.items(PODS.path(service["metadata"]["namespace"]), common.selector_of(service))
    listing.show(task_rows(await read_allocations(client, pods), datetime.now(UTC)), TASK_HEADINGS, "ID")


def _key(document: Json) -> tuple[str, str]:
    return document["metadata"]["namespace"], document["metadata"]["name"]
