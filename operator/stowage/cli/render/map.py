"""Draws the map as lines for a terminal."""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from stowage.api.names import Json
from stowage.cli.render.text import safe, table
from stowage.operations.wording import node_title, plural

_BAR_WIDTH = 10
_OWNERS_SHOWN = 6
_MARKS_PER_LINE = 50
_STATE_MARKS = {"down": "x", "gone": "x", "unknown": "?", "drain": "d", "pause": "p"}


class Glyphs(NamedTuple):
    full: str
    empty: str
    levels: str  # One character per level, from an empty node to a full one.


BLOCKS = Glyphs("█", "░", "·▁▂▃▄▅▆▇█")
ASCII = Glyphs("#", ".", ".123456789")


def map_lines(view: Json, glyphs: Glyphs, compact: bool = False) -> list[str]:
    nodes = view["nodes"]
    owners = {pod["workload"] for node in nodes for pod in node["pods"]}
    titles = _titles(owners | {each["workload"] for each in (*view["rollouts"], *view["blocked"])})
    lines = [_totals(nodes) + (f" in {view['namespace']}" if view["namespace"] else "")]
    for each in view["rollouts"]:
        title = f"{titles[each['workload']]}, version {each['version']}"
        lines.append(safe(f"Rollout: {title}, {each['state']}: {each['message']}"))
    for each in view["blocked"]:
        lines.append(safe(f"Blocked: {plural(each['count'], 'pod')} of {titles[each['workload']]}: {each['message']}"))
    if nodes:
        lines += ["", *(_by_rack(nodes, glyphs) if compact else _by_node(nodes, glyphs, titles))]
    return lines


def _totals(nodes: list[Json]) -> str:
    simulated = sum(node["simulated"] for node in nodes)
    note = f" ({simulated} simulated)" if simulated else ""
    return f"{plural(len(nodes), 'node')}{note}, {plural(sum(len(node['pods']) for node in nodes), 'pod')}"


def _titles(owners: set[str]) -> dict[str, str]:
    """Give each workload its bare name, unless another workload has the same one."""
    bare = {owner: owner.rpartition("/")[2] for owner in owners}
    uses = Counter(bare.values())
    return {owner: name if uses[name] == 1 else owner for owner, name in bare.items()}


def _racks(nodes: list[Json]) -> Iterator[tuple[str, str, list[Json]]]:
    """Yield each rack with its nodes. A datacenter is named only beside its first rack."""
    for datacenter, within in groupby(nodes, lambda node: node["datacenter"]):
        for position, (rack, members) in enumerate(groupby(within, lambda node: node["rack"])):
            yield "" if position else datacenter or "-", rack or "-", list(members)


def _by_node(nodes: list[Json], glyphs: Glyphs, titles: dict[str, str]) -> list[str]:
    rows: list[tuple[str, ...]] = []
    for datacenter, rack, members in _racks(nodes):
        if datacenter and rows:
            rows.append(("",) * 7)
        for node in members:
            place = (datacenter, rack) if node is members[0] else ("", "")
            gauges = _bar(node["cpu"], glyphs), _bar(node["memory"], glyphs)
            title = node_title(node["name"], node["simulated"])
            rows.append((*place, title, node["state"], *gauges, _owners(node["pods"], titles)))
    return table(("DATACENTER", "RACK", "NODE", "STATE", "CPU", "MEMORY", "PODS"), rows).splitlines()


def _by_rack(nodes: list[Json], glyphs: Glyphs) -> list[str]:
    rows = []
    for datacenter, rack, members in _racks(nodes):
        marks = "".join(_mark(node, glyphs) for node in members)
        facts = datacenter, rack, len(members), sum(len(node["pods"]) for node in members)
        for start in range(0, len(marks), _MARKS_PER_LINE):
            rows.append((*(("",) * 4 if start else facts), marks[start : start + _MARKS_PER_LINE]))
    key = f"One mark per node: {glyphs.levels} from empty to full, x down, d drain, p pause, ? unknown."
    return [*table(("DATACENTER", "RACK", "NODES", "PODS", "FULLNESS"), rows).splitlines(), "", key]


def _bar(gauge: Json, glyphs: Glyphs) -> str:
    if (percent := gauge["percent"]) is None:
        return f"{gauge['requested']} of ?"
    filled = _steps(percent, _BAR_WIDTH)
    return f"{glyphs.full * filled}{glyphs.empty * (_BAR_WIDTH - filled)} {percent:3}%"


def _mark(node: Json, glyphs: Glyphs) -> str:
    percent = max(node["cpu"]["percent"] or 0, node["memory"]["percent"] or 0)
    return _STATE_MARKS.get(node["state"]) or glyphs.levels[_steps(percent, len(glyphs.levels) - 1)]


def _steps(percent: int, most: int) -> int:
    """Scale a percentage to `most` steps. Anything above zero gets at least one."""
    return min(most, max(percent > 0, round(percent * most / 100)))


def _owners(pods: list[Json], titles: dict[str, str]) -> str:
    counts = Counter(titles[pod["workload"]] + " (canary)" * pod["canary"] for pod in pods)
    shown = dict(list(counts.items())[:_OWNERS_SHOWN])
    more = len(pods) - sum(shown.values())
    return ", ".join([*(f"{count} {title}" for title, count in shown.items()), *([f"{more} more"] if more else [])])


def fitted(view: Json, glyphs: Glyphs, compact: bool, height: int) -> list[str]:
    """Draw the map to fit the window: by node if possible, else by rack, and cut off if that is still too tall."""
    warnings = [f"Warning: {safe(warning)}" for warning in view["warnings"]]
    lines = warnings + map_lines(view, glyphs, compact or len(view["nodes"]) > height)
    if len(lines) > height:
        lines = warnings + map_lines(view, glyphs, compact=True)
    if len(lines) > height:
        lines[height - 1 :] = [f"{len(lines) - height + 1} more lines do not fit; `stowage ui` shows all."]
    return lines
