"""Warns where a deploy meets Services and routes that Stowage did not make."""

from collections.abc import Iterator, Sequence

from stowage.api.names import Json
from stowage.operations.deploying.checks import problem_in
from stowage.operations.deploying.inventory import Inventory, is_traffic, namespace_of
from stowage.operations.deploying.ownership import claimant
from stowage.operations.deploying.route_rules import rules_of
from stowage.operations.lookup import reference_of
from stowage.operations.manifests.merging import identity_of, label_of


def overlaps(workload: Json, objects: Sequence[Json], inventory: Inventory) -> Iterator[str]:
    """Name each such object that the workload's `objects` replace, or that shares a host with a new route."""
    own = set(map(identity_of, objects))
    hosts = {host for rule in rules_of(each for each in objects if not inventory.stored(each)) for host in rule.hosts}
    for stored in filter(is_traffic, inventory.within(namespace_of(workload))):
        if claimant(stored):
            continue
        if identity_of(stored) in own:
            yield f"{label_of(stored)} was not made for {reference_of(workload)}, which takes it over and may remove it"
        elif hosts and not problem_in(stored):
            for host in sorted(hosts & {host for rule in rules_of([stored]) for host in rule.hosts}):
                yield (
                    f"{label_of(stored)} also serves {host}, and its guards do not hold for the new route of "
                    f"{reference_of(workload)}; remove it, or keep it alone with --routes none"
                )
