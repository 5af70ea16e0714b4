"""Filters and prints lists of services and tasks as Docker does."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Annotated

import typer

from stowage.api.names import Json
from stowage.cli.app import OptionGroup
from stowage.cli.docker.service_formats import SERVICE_HEADINGS, TASK_HEADINGS, service_row, task_rows
from stowage.cli.docker.templates import render_rows
from stowage.cli.options import Output
from stowage.cli.render.text import print_json, print_table, say
from stowage.errors import StowageError
from stowage.kube.client import Client
from stowage.operations.swarm.services import with_published

Template = Annotated[str | None, typer.Option("--format", metavar="TEMPLATE", help="A Go template, or json.")]
Filters = Annotated[
    list[str] | None, typer.Option("--filter", "-f", metavar="KEY=VALUE", help="Show only the rows that match.")
]
Quiet = Annotated[bool, typer.Option("--quiet", "-q", help="Print only what names each row.")]
NoTrunc = Annotated[bool, typer.Option("--no-trunc", "--no-resolve", hidden=True)]  # Output is never cut or resolved.
_FILTERED = {"id": "ID", "name": "Name", "mode": "Mode", "node": "Node", "desired-state": "DesiredState"}


@dataclass
class Listing(OptionGroup):
    template: Template = None
    filters: Filters = None
    quiet: Quiet = False
    output: Output = "text"

    async def show_services(self, client: Client, services: list[Json], namespace: str) -> None:
        pairs = await with_published(client, services, namespace)
        rows = [{"Namespace": each["metadata"]["namespace"]} | service_row(each, ports) for each, ports in pairs]
        self.show(rows, SERVICE_HEADINGS if namespace else {"Namespace": "NAMESPACE"} | SERVICE_HEADINGS, "Name")

    def show(self, rows: list[Json], headings: Mapping[str, str], identity: str) -> None:
        if sum((self.output == "json", self.template is not None, self.quiet)) > 1:
            raise StowageError("give only one of -o json, --format and --quiet")
        rows = self._filtered(rows, headings)
        if self.output == "json":
            print_json(rows)
        elif self.quiet or self.template is not None:
            for line in render_rows(self.template or f"{{{{.{identity}}}}}", rows, headings):
                say(line)
        else:
            print_table(list(headings.values()), [[row[field] for field in headings] for row in rows])

    def _filtered(self, rows: list[Json], headings: Mapping[str, str]) -> list[Json]:
        """Keep the rows that match one of the values of every key, as Docker does. Names match by their start."""
        fields = {key: field for key, field in _FILTERED.items() if field in headings}
        wanted: dict[str, list[str]] = {}
        for rule in self.filters or ():
            key, equals, value = rule.partition("=")
            if key not in fields or not equals:
                raise StowageError(f"--filter takes KEY=VALUE with one of the keys {', '.join(fields)}, not {rule!r}")
            wanted.setdefault(fields[key], []).append(value.lower())
        return [row for row in rows if all(_matches(field, row[field], values) for field, values in wanted.items())]


@dataclass
class TaskListing(Listing):
    no_trunc: NoTrunc = False

    async def show_tasks(self, client: Client, services: list[Json]) -> None:
        from stowage.operations.allocations.status import allocations_of  # It imports the scheduler, which is slow.

        self.show(task_rows(await allocations_of(client, *services), datetime.now(UTC)), TASK_HEADINGS, "ID")


def _matches(field: str, shown: str, values: list[str]) -> bool:
    if field in ("ID", "Name"):
        return shown.lower().startswith(tuple(values))
    return (shown.replace(" ", "-") if field == "Mode" else shown).lower() in values
