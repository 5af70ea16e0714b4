"""The analyses of a group, what is measured for them, and the verdicts that are stored with a rollout."""

import math
from collections.abc import Mapping
from typing import Literal, NamedTuple

from stowage.api import analysis as api
from stowage.api.names import Json
from stowage.api.queries import fill, variables_in
from stowage.api.units import parse_duration

QUERY_SECONDS = 10.0  # The time limit of one query.
_LONGEST_MESSAGE = 300
_POINTS_PER_ANALYSIS = 30
_POINTS_PER_ROLLOUT = 300  # They share an annotation with the rest of its state.

Result = Literal["pending", "pass", "breach", "unknown"]


class Analysis(NamedTuple):
    name: str
    query: str = ""
    max: float | None = None
    min: float | None = None
    max_ratio: float | None = None
    template: Json | None = None
    interval: float = 30.0
    failures: int = 1


def read_analysis(entry: api.Analysis) -> Analysis:
    interval, bounds = parse_duration(entry.interval or "30s"), (entry.max, entry.min, entry.max_ratio)
    return Analysis(entry.name, entry.query or "", *bounds, entry.template, interval, entry.failures or 1)


class Subject(NamedTuple):
    """The pods that a query is about. The fields are the query's variables."""

    namespace: str
    workload: str
    group: str
    version: int
    track: str

    @property
    def variables(self) -> dict[str, str]:
        return {name: str(value) for name, value in self._asdict().items()}


class Query(NamedTuple):
    text: str
    time: float | None = None  # None: now, by Prometheus' clock.


class Sample(NamedTuple):
    """The answer to a query: one finite number, or why there is none."""

    value: float | None = None
    problem: str = ""


class Key(NamedTuple):
    """Identifies an analysis within a workload."""

    version: int
    group: str
    name: str


class Request(NamedTuple):
    """Asks the controller to run queries, or to create a pod."""

    key: Key
    stage: str
    at: float
    queries: tuple[Query, ...] = ()  # For the new version, and with `maxRatio` for the old one too.
    pod: Json | None = None


class Measurement(NamedTuple):
    """The answer to a request. For a pod there is one only if it could not be created."""

    stage: str
    at: float  # When it was asked for, so its values are no older than this.
    samples: tuple[Sample, ...]


# Running clusters hold the next three as JSON arrays, so a new field goes at the end and needs a default.
class Verdict(NamedTuple):
    result: Result = "pending"
    message: str = "not measured yet"
    stage: str = ""
    at: float = 0.0
    value: float | None = None
    baseline: float | None = None
    breaches: int = 0


class AnalysisState(NamedTuple):
    """How the analysis of one group stands."""

    old_version: int
    started: float = 0.0  # When the first new pod was healthy.
    stage: str = ""
    ready_since: float = 0.0  # Since when the stage's pods are all healthy. 0 while they are not.
    verdicts: Mapping[str, Verdict] = {}
    old_time: float = 0.0  # When the old version was about to be replaced.


class Point(NamedTuple):
    """An earlier verdict. These are kept to be plotted, and nothing is decided by them."""

    at: float
    result: Result
    value: float | None
    baseline: float | None


Series = Mapping[str, tuple[Point, ...]]  # By GROUP/ANALYSIS, oldest first.


def with_new_verdicts(series: Series, states: Mapping[str, AnalysisState]) -> Series:
    """Add each verdict that is not in its series yet, and drop the oldest points beyond the limit."""
    verdicts = {f"{group}/{name}": each for group, state in states.items() for name, each in state.verdicts.items()}
    most, result = min(_POINTS_PER_ANALYSIS, _POINTS_PER_ROLLOUT // max(1, len(verdicts))), dict(series)
    for key, verdict in verdicts.items():
        points, point = series.get(key, ()), Point(verdict.at, verdict.result, verdict.value, verdict.baseline)
        if verdict.result != "pending" and points[-1:] != (point,):
            result[key] = (*points, point)[-most:]
    return result


def queries_of(analysis: Analysis, new: Subject, old_version: int, has_old_pods: bool, old_time: float) -> list[Query]:
    """Return the query for the new version, and the one that `maxRatio` compares it with.

    Once the old pods are gone, or the query cannot tell them from the new, it asks about `old_time`.
    """
    queries = [Query(fill(analysis.query, new.variables))]
    if analysis.max_ratio is not None:
        old = new._replace(version=old_version, track="stable")
        side_by_side = has_old_pods and (new.track == "canary" or "version" in variables_in(analysis.query))
        queries.append(Query(fill(analysis.query, old.variables), None if side_by_side else old_time))
    return queries


def judge(analysis: Analysis, measurement: Measurement) -> Verdict:
    """Compare a measurement with the bounds. The verdict's count of breaches is left at 0."""
    new, old = (*measurement.samples, Sample())[:2]
    result, message = _compare(analysis, new, old)
    return Verdict(result, shortened(message), measurement.stage, measurement.at, new.value, old.value)


def shortened(message: str) -> str:
    data = " ".join("".join(c if c.isprintable() else " " for c in message[: 4 * _LONGEST_MESSAGE]).split()).encode()
    return data[:_LONGEST_MESSAGE].decode(errors="ignore") + "..." * (len(data) > _LONGEST_MESSAGE)


def _compare(analysis: Analysis, new: Sample, old: Sample) -> tuple[Result, str]:
    if (value := new.value) is None:
        return "unknown", new.problem
    met = []
    if analysis.max is not None:
        if value > analysis.max:
            return "breach", f"{_apart(value, analysis.max)} is above max {analysis.max:.15g}"
        met.append(f"max {analysis.max:.15g}")
    if analysis.min is not None:
        if value < analysis.min:
            return "breach", f"{_apart(value, analysis.min)} is below min {analysis.min:.15g}"
        met.append(f"min {analysis.min:.15g}")
    if analysis.max_ratio is not None:
        if old.value is None or old.value < 0:
            return "unknown", f"for the old version: {old.problem or 'the value is negative, so it gives no ratio'}"
        bound, limit = (
            f"{analysis.max_ratio:.15g} times the old version's {old.value:g}",
            analysis.max_ratio * old.value,
        )
        if value > limit and not math.isclose(value, limit):
            return "breach", f"{_apart(value, limit)} is above {bound}"
        met.append(bound)
    return "pass", f"{value:g} is within {' and '.join(met)}" if met else f"{value:g}; maxRatio applies in a rollout"


def _apart(value: float, bound: float) -> str:
    """Format the value with enough digits to differ from the bound."""
    return repr(value) if f"{value:g}" == f"{bound:g}" else f"{value:g}"
