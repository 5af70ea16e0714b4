"""Keeps the reading of specs from blocking the event loop, which also renews the Lease and serves other namespaces.

A spec is parsed in one piece when it enters the snapshot. That is quick once its regexps have been checked.
"""

import asyncio
import time
from contextlib import suppress
from typing import Any
from weakref import WeakValueDictionary

import orjson

from stowage.api.base import MAX_PATTERNS, MAX_TEXT
from stowage.api.names import Json
from stowage.api.placement.comparisons import regexp_problem

KINDS_WITH_SPECS = ("Service", "Job", "ControllerRevision")
_BYTES_BETWEEN_BREAKS = 64 * 1024
_BREAK = 0.005
_BYTES_FREE_A_SECOND = 64 * 1024  # A trickle of small specs blocks nothing, and so earns no break.


class SpecPacer:
    def __init__(self) -> None:
        self._bytes, self._read_at = 0.0, 0.0  # Read since the last break, and when the latest were.
        self._turn = asyncio.Lock()
        # Only one document of each kind and namespace waits for the turn, so a backlog delays only its own namespace.
        self._queues: WeakValueDictionary[tuple[str, str], asyncio.Lock] = WeakValueDictionary()

    async def prepare(self, document: Json) -> None:
        """Check the document's regexps one at a time, and take a break if one is due. Parse it right afterwards."""
        data = _children([document], "data")  # A revision has its spec there, and after a revert the failed spec too.
        specs = _children([document, *data, *_children(data, "revert")], "spec")
        patterns = [pattern for spec in specs for pattern in _patterns(spec)]
        now = time.monotonic()
        self._bytes, self._read_at = max(self._bytes - (now - self._read_at) * _BYTES_FREE_A_SECOND, 0), now
        with suppress(orjson.JSONEncodeError):  # It is nested too deeply, and parsing refuses that first.
            self._bytes += len(orjson.dumps(specs))
        if not patterns and self._bytes < _BYTES_BETWEEN_BREAKS:
            return
        self._bytes = 0
        async with self._queues.setdefault((document["kind"], document["metadata"]["namespace"]), asyncio.Lock()):
            for pattern in patterns:
                async with self._turn:
                    regexp_problem(pattern)
                    await asyncio.sleep(0)
            async with self._turn:
                await asyncio.sleep(_BREAK)


def _patterns(spec: Json) -> set[str]:
    """Return the regexps that validation will compile. It refuses too many, or too long a one, without that."""
    rules = _children([spec, *_children([spec], "groups")], "constraints", "affinities")
    patterns = {str(rule.get("value")) for rule in rules if rule.get("operator") == "regexp"}
    return {each for each in patterns if len(each) <= MAX_TEXT} if len(patterns) <= MAX_PATTERNS else set()


def _children(parents: list[Json], *keys: str) -> list[Json]:
    """Return the mappings under these keys, alone or in lists. Nothing has validated them yet."""
    values: list[Any] = [parent.get(key) for parent in parents for key in keys]
    return [each for value in values for each in (value if type(value) is list else [value]) if type(each) is dict]
