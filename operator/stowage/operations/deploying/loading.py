"""Converts files for one cluster: with the options that their workloads remember, and routes that it can serve."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from stowage.api.names import Json
from stowage.importers.findings import Code
from stowage.importers.load import check_names, convert_sources, load_sources, read_sources
from stowage.importers.options import ImportOptions
from stowage.importers.patches import check_targets
from stowage.importers.report import Imported
from stowage.model.traffic.routes import is_route
from stowage.model.traffic.transitions import workload_labelled
from stowage.operations.deploying.checks import problem_in
from stowage.operations.deploying.exposure import check_moved_ports
from stowage.operations.deploying.holding import is_open
from stowage.operations.deploying.inventory import (
    Inventory,
    is_traffic,
    namespace_of,
    placed,
    read_inventory,
    read_unlisted,
)
from stowage.operations.deploying.networks import stack_services, with_networks
from stowage.operations.deploying.options import DeployOptions, check_given, check_namesakes, recall
from stowage.operations.deploying.ownership import applied_manifest, kind_and_name
from stowage.operations.deploying.route_access import RouteAccess, route_access
from stowage.operations.errors import InvalidInput
from stowage.operations.lookup import reference_of
from stowage.operations.manifests.merging import is_workload, label_of
from stowage.operations.swarm.pulling import with_kept_image

if TYPE_CHECKING:
    from stowage.kube.client import Client


@dataclass
class Wanted:
    """What a deploy is to bring about. Workloads are given by kind and name."""

    manifests: list[Json]
    inventory: Inventory
    # The workloads whose Services and routes are all among the manifests, each with the options to remember.
    complete: dict[tuple[str, str], DeployOptions | None] = field(default_factory=dict)
    withheld: set[tuple[str, str]] = field(default_factory=set)  # They have a route whose guard cannot be carried.
    stack: str | None = None
    removes_policies: bool = False
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


class Files:
    """Files that have been read, and checked as far as is possible without a cluster."""

    def __init__(self, paths: Sequence[Path], options: ImportOptions) -> None:
        self._sources, self._options = read_sources(paths), options
        self._first = convert_sources(self._sources, options)
        self.objects = self._first.objects  # Without routes and patches.
        check_names(self._first, options)
        check_given(options.routes)
        # Which Services and routes there are depends on the cluster.
        check_targets(self.objects, [each for each in options.patches if any(map(each.is_of_kind, self._workloads))])

    @property
    def has_patches(self) -> bool:
        return bool(self._options.patches)

    @property
    def _workloads(self) -> list[Json]:
        return list(filter(is_workload, self.objects))

    async def for_cluster(self, client: "Client") -> Wanted:
        from stowage.operations.secrets.computed import check_env_files
        from stowage.operations.secrets.external import with_stack_secrets
        from stowage.operations.secrets.needs import without_supplied

        inventory, workloads = Inventory(), placed(self._workloads, client.namespace)
        access = RouteAccess()
        if self._first.converted or any(is_traffic(each) and all(workload_labelled(each)) for each in self.objects):
            inventory = await read_inventory(client, map(namespace_of, workloads), self._options.stack)
            await read_unlisted(client, inventory, placed(self.objects, client.namespace))
        if self._first.routed:
            stored = filter(None, map(inventory.stored, workloads))
            access = await route_access(client, set(map(namespace_of, workloads)), stored)
        has_stack = any(kind == "Service" for kind, _ in self._first.converted)
        wanted = self._wanted(inventory, client.namespace, access, await stack_services(client) if has_stack else [])
        await check_env_files(client, (each for each in workloads if kind_and_name(each) in self._first.converted))
        wanted.manifests = await with_stack_secrets(client, wanted.manifests)
        wanted.warnings = await without_supplied(client, wanted.warnings, self._first.findings)
        await read_unlisted(client, inventory, wanted.manifests)
        return wanted

    def for_snapshot(self, documents: Sequence[Json], namespace: str) -> Wanted:
        return self._wanted(Inventory(documents), namespace, RouteAccess(traefik=None), documents)

    def _wanted(self, inventory: Inventory, namespace: str, access: RouteAccess, elsewhere: Sequence[Json]) -> Wanted:
        converted = [
            each for each in placed(self._workloads, namespace) if kind_and_name(each) in self._first.converted
        ]
        check_namesakes(converted, self._options, inventory)
        stored = list(filter(None, map(inventory.stored, converted)))
        options, to_store, route_flags = recall(self._options, stored, inventory, access.traefik)
        options = with_networks(options, converted, inventory, elsewhere)
        imported = self._first
        if converted or options.patches or options.skip:
            imported = load_sources(self._sources, options if converted else self._options)
        wanted = Wanted(placed(imported.objects, namespace), inventory, stack=options.stack, warnings=imported.warnings)
        wanted.removes_policies = bool(converted) and options.networks == "shared"
        if options.networks and not self._options.networks:
            wanted.notes.append("The stack keeps --networks isolated; --networks shared removes its NetworkPolicies.")
        wanted.manifests = [
            with_kept_image(each, inventory.stored(each)) if kind_and_name(each) in self._first.converted else each
            for each in wanted.manifests
        ]
        wanted.complete = dict.fromkeys(_with_objects(wanted.manifests))
        routed = {(each.workload_kind, each.workload) for each in imported.routed}
        if not access.ingress and to_store == DeployOptions(detected_form="ingress"):
            _leave_out_routes(wanted, routed)
            routed = set()
        for manifest in filter(is_traffic, wanted.manifests):
            if workload_labelled(manifest) in wanted.complete and (problem := problem_in(manifest)):
                raise InvalidInput(f"{label_of(manifest)}: {problem}")
        for workload in converted:
            key = kind_and_name(workload)
            rules = imported.publish_rules(*key)
            update = {"publish": list(map(str, rules))} | ({} if key in routed else {"detected_form": None})
            wanted.complete[key] = to_store.model_copy(update=update)
            if kept := _kept_open(imported, self._first, key):
                wanted.notes.append(f"{reference_of(workload)} keeps {kept}; --publish cluster closes its ports")
                if before := inventory.stored(workload):
                    check_moved_ports(before, inventory, wanted.manifests, self.objects)
        if routed and route_flags:
            wanted.notes.append(f"The routes keep {' '.join(route_flags)}.")
        wanted.withheld = _withheld(imported)
        _close_as_asked(wanted, self._first)
        return wanted


def _with_objects(manifests: Sequence[Json]) -> set[tuple[str, str]]:
    """Return the workloads that come with Services or routes, in each namespace in which the manifests have them."""
    labelled = {(namespace_of(each), workload_labelled(each)) for each in manifests if is_traffic(each)}
    workloads = {(namespace_of(each), kind_and_name(each)) for each in manifests if is_workload(each)}
    return {key for _, key in workloads} - {key for _, key in workloads - labelled}


def _leave_out_routes(wanted: Wanted, routed: set[tuple[str, str]]) -> None:
    if routes := [each for each in wanted.manifests if is_route(each) and workload_labelled(each) in routed]:
        wanted.manifests = [each for each in wanted.manifests if each not in routes]
        wanted.warnings.append("you may not create Ingresses, so no routes are made; ask for that right")


def _kept_open(imported: Imported, without_memory: Imported, key: tuple[str, str]) -> str:
    given = without_memory.publish_rules(*key)
    rules = (rule for rule in imported.publish_rules(*key) if rule not in given and rule.kind != "cluster")
    return " ".join(f"--publish {rule}" for rule in rules)


def _withheld(imported: Imported) -> set[tuple[str, str]]:
    """Return the workloads with a route that was left out for its guard, or all if a finding's place names none."""
    owners: dict[object, set[tuple[str, str]]] = {}
    for service in imported.routed:
        for place in (service.place, *(label.place for label in service.labels)):
            owners.setdefault(place, set()).add((service.workload_kind, service.workload))
    places = (each.place for each in imported.findings if each.code is Code.GUARD)
    return {key for place in places for key in owners.get(place) or set().union(*owners.values())}


def _close_as_asked(wanted: Wanted, without_memory: Imported) -> None:
    """Let `--publish cluster` also close a Service whose type Stowage did not set, which an apply would leave alone."""
    for manifest in filter(is_traffic, wanted.manifests):
        stored, key = wanted.inventory.stored(manifest), workload_labelled(manifest)
        if stored and key in wanted.complete and is_open(stored.get("spec") or {}):
            mine = {None, manifest["metadata"]["name"], key[1]}
            asked = any(
                r.kind == "cluster" and r.service in mine and not r.port for r in without_memory.publish_rules(*key)
            )
            if asked and "type" not in applied_manifest(stored)["spec"]:
                manifest["spec"].setdefault("type", "ClusterIP")
