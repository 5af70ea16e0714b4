"""Finds clashes between two lists of host ports, in time linear in their lengths."""

from collections.abc import Iterable

from stowage.model.shape import Port


class PortIndex:
    """Indexes one pod's host ports, so that they can be checked against those of many other pods."""

    def __init__(self, ports: tuple[Port, ...]) -> None:
        # For each number and protocol: the position in the list, by address. The key None has the first position.
        self._positions: dict[tuple[int, str], dict[str | None, int]] = {}
        for position, (number, protocol, address) in enumerate(ports):
            self._positions.setdefault((number, protocol), {None: position}).setdefault(address, position)

    def first_clash(self, others: Iterable[Port]) -> int | None:
        """Return the position of the first port that one of the others clashes with, or None."""
        clashes = (
            by_address[key]
            for number, protocol, address in others
            if (by_address := self._positions.get((number, protocol)))
            for key in ((address, "") if address else (None,))
            if key in by_address
        )
        return min(clashes, default=None)
