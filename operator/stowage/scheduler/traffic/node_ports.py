"""Decides when a chosen node port can pass from one core Service to another. Only one can have it at a time."""

from collections.abc import Container, Sequence

from stowage.api.names import Json
from stowage.scheduler.traffic.services import Ports, after_rollout, node_ports


def given_up(live: Json, after: Json) -> set[int]:
    return node_ports(live) - node_ports(after_rollout(live, live, after))


def handover_order(changes: Sequence[tuple[Json, Json]]) -> list[int]:
    """Order pairs of a live and a wanted spec, by index, so that each Service finds its node ports free.

    Those that would wait for each other, or for a number that another keeps, are left out.
    """
    order: list[int] = []
    taken = {number for live, _ in changes for number in node_ports(live)}
    waiting = {at: node_ports(after) - node_ports(live) for at, (live, after) in enumerate(changes)}
    while free := [at for at, wanted in waiting.items() if wanted.isdisjoint(taken)]:
        for at in free:
            del waiting[at]
            taken -= given_up(*changes[at])
        order += free
    return order


def with_free_ones(live: Json, before: Json, after: Json, taken: Container[int]) -> list[Json] | None:
    """Return the live ports with the chosen node ports that are no longer `taken`, or None if there are none.

    A port that had another node port before the deploy keeps that until the end.
    """
    old, new, ports = Ports(before).by_number, Ports(after).by_number, []
    for number, port in Ports(live).by_number.items():
        chosen, earlier = (each.get(number, {}).get("nodePort") for each in (new, old))
        is_due = "nodePort" in port and chosen and chosen not in taken and earlier in (None, chosen)
        ports.append(port | {"nodePort": chosen} if is_due else port)
    return None if ports == Ports(live).all else ports
