"""Gives a group's pods the labels and port names by which lookups find its services, and its canaries theirs."""

import json
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from stowage.api.pod_annotations import CANARY_LABELS
from stowage.importers.nomad.discovery import Query, can_look_up
from stowage.importers.nomad.pod.draft import Pod
from stowage.importers.nomad.pod.network import NomadPort


class Instance(NamedTuple):
    """What one service block registers for each pod."""

    name: str
    port: NomadPort | None
    tags: Sequence[str]
    canary_tags: Sequence[str]

    @property
    def hides_canaries(self) -> bool:
        """Whether canaries lack a tag that the others have, or have tags where those have none."""
        return not set(self.tags) <= set(self.canary_tags) or (bool(self.canary_tags) and not self.tags)

    @property
    def labels(self) -> list[str]:
        """The labels that a pod may have for it, as a canary or not."""
        return sorted({query.label for canary in (False, True) for query in self.queries(canary)})

    def queries(self, canary: bool) -> list[Query]:
        """List the lookups that find a pod."""
        tagged = [Query(self.name, tag) for tag in (self.canary_tags if canary else self.tags) if can_look_up(tag)]
        return tagged if canary and self.hides_canaries else [Query(self.name), *tagged]


def label_pods(pod: Pod, instances: Sequence[Instance]) -> None:
    usual, canary = (
        {query.label: "true" for each in instances for query in each.queries(is_canary)} for is_canary in (False, True)
    )
    pod.labels |= usual
    if changes := {key: canary.get(key) for key in usual.keys() ^ canary.keys()}:
        pod.annotations[CANARY_LABELS] = json.dumps(changes, sort_keys=True)


def port_names(instances: Sequence[Instance]) -> Iterator[tuple[Query, NomadPort]]:
    """Yield each lookup with the port that it leads to. Of several ports for one lookup, the first counts."""
    for each in instances:
        if each.port:
            yield from ((query, each.port) for query in (*each.queries(canary=False), *each.queries(canary=True)))
