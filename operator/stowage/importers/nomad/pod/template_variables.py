"""Turns a template that has `env = true` into the container's `env` and `envFrom`, so that it needs no helper."""

import posixpath
import re
from dataclasses import dataclass, field, replace

from stowage.api.names import Json
from stowage.importers.findings import Code
from stowage.importers.nomad.block import Block
from stowage.importers.nomad.pod.draft import Task
from stowage.importers.nomad.pod.drivers import runs_program
from stowage.importers.nomad.pod.environment import MARK, is_constant
from stowage.importers.nomad.pod.template_reading import Reading
from stowage.importers.nomad.pod.template_secrets import texts_of
from stowage.importers.nomad.pod.template_sources import Source, name_of, volume_kind
from stowage.importers.nomad.pod.template_values import BRANCH_END, EACH_NAME, EACH_NAME_IN_CAPITALS, Guard, Outcome
from stowage.importers.pods import escape, without_empty
from stowage.templating import env_files
from stowage.templating.consul_template import Read
from stowage.templating.go_template import NotRenderable

_MOST_GUARDS = 30
_SHELLS = ("sh", "bash", "ash", "dash")
_COPY_OF_EACH = re.compile(
    rf"^[ \t]*(?:export +)?(?P<prefix>\w*)(?P<name>{EACH_NAME}|{EACH_NAME_IN_CAPITALS}) *= *"
    rf"""(?P<quote>["']?){MARK}each value (?P<number>[0-9]+){MARK}(?P=quote)[ \t\r]*$""",
    re.MULTILINE,
)
_COMPUTED_NAME = re.compile(rf"^[ \t]*(?:export +)?[\w.-]*{MARK}", re.MULTILINE)


@dataclass
class Variables:
    values: dict[str, str] = field(default_factory=dict)
    sources: list[Json] = field(default_factory=list)  # For `envFrom`.
    in_capitals: list[Read] = field(default_factory=list)
    faulty_lines: list[int] = field(default_factory=list)
    lacks_names: bool = False  # Some are known only in the pod.
    computed_secret: str = ""  # The Secret that holds them, if they are computed outside the pod.

    def report(self, block: Block) -> None:
        """Messages give only a line's number, as its value may be a secret."""
        for number in self.faulty_lines:
            block.refuse("data", f"line {number} of the result is not NAME=VALUE", "check its quotes", Code.INVALID)
        if self.lacks_names:
            what = "the names of some variables are known only in the pod, too late for the kubelet"
            block.refuse("data", what, "name the image's ENTRYPOINT in entrypoint")
        for read in self.in_capitals:
            what = f"the items of {read.path} become variables under their own names, and not in capitals"
            block.warn("data", what, "store them under the names that the task expects", Code.SECRET)


def copied_variables(reading: Reading, earlier: dict[str, str]) -> Variables | None:
    """Return the variables, if the kubelet can fill them all in. `earlier` are those that the task has anyway."""
    rest = _COPY_OF_EACH.sub("", reading.outcome.text)
    if _COMPUTED_NAME.search(rest) or f"{MARK}each " in rest:
        return None
    if not reading.outcome.is_computed:
        return _parse(reading.outcome)
    guards = list(reading.outcome.guards)
    if not 0 < len(guards) <= _MOST_GUARDS:
        return None
    # A test for a path or an item does no harm, if all that depends on it is whether that item is copied.
    try:
        outcomes = [reading.survey.outcome(reading.instances, each) for each in (set(), *({each} for each in guards))]
        outcomes.append(reading.survey.outcome(reading.instances, set(guards)))
    except (ValueError, NotRenderable):
        return None
    if any(outcome.is_computed for outcome in outcomes):
        return None
    present, *others = map(_parse, outcomes)
    defaults: dict[str, str | None] = {}
    for absent, other in zip([*([each] for each in guards), guards], others, strict=True):
        if other.sources != present.sources:
            return None
        for name in {**present.values, **other.values}:
            if (value := present.values.get(name, "")) == other.values.get(name) and name in present.values:
                continue
            default = other.values.get(name, earlier.get(name))
            is_copy = _is_guarded(outcomes[0].items.get(value), absent)
            if not is_copy or not is_constant(default or "") or defaults.setdefault(name, default) != default:
                return None
    for name, default in defaults.items():
        source = Source.of_item(*outcomes[0].items[present.values[name]])
        present.values[name] = f"{MARK}{source.optional(default).path}{MARK}"
    return present


def computed_names(outcome: Outcome) -> Variables:
    """Return every variable that the template may set, as far as its name is known."""
    rest = _COPY_OF_EACH.sub("", outcome.text)
    matches = (env_files.ASSIGNMENT.match(line.strip()) for line in re.split(f"[\n{BRANCH_END}]", rest))
    values = {match[1]: "" for match in matches if match}
    return replace(_parse(outcome), values=values, faulty_lines=[], lacks_names=bool(_COMPUTED_NAME.search(rest)))


def check_fixed_lines(reading: Reading, block: Block) -> None:
    """Warn of a line in a computed template that is no assignment, whatever the values are."""
    written = reading.subject.text.split("\n")
    for line in reading.outcome.text.split("\n"):
        is_fixed = is_constant(line) and BRANCH_END not in line
        if is_fixed and any(value is None for _, _, value in env_files.assignments(line)):
            which = f"its line {written.index(line) + 1}" if line in written else "a line of the result"
            block.warn("data", f"{which} is not NAME=VALUE, so the task cannot start", "check its quotes", Code.INVALID)
            return


def can_read_in_shell(task: Task, variables: Variables) -> bool:
    """Whether the task is known to have a shell, which can then set the variables before it runs the command."""
    config = task.config
    words = [*config.words("entrypoint"), *filter(None, [config.text("command")]), *config.texts("args")]
    is_shell = bool(words) and posixpath.basename(words[0]) in _SHELLS
    if not (is_shell or runs_program(task.block)) or not all(map(str.isidentifier, variables.values)):
        return False
    # Nomad would fill ${NAME} in. The shell does so only in its script, and only if the task has no such variable.
    script = words[2] if is_shell and len(words) > 2 and re.fullmatch("-[a-z]*c", words[1]) else None
    named = (name for word in texts_of(config) for name in re.findall(r"\$\{(\w+)\}", word) if word != script)
    is_replaced = any(
        name in task.environment.variables and f"${{{name}}}" in (script or "") for name in variables.values
    )
    return not is_replaced and variables.values.keys().isdisjoint(named)


def read_in_shell(task: Task, path: str) -> None:
    """Put a shell before the task's command, which exports the variables in a file."""
    words = task.container.get("command") or task.container["args"]
    shell = "/bin/sh" if runs_program(task.block) else words[0]
    words[:0] = [shell, "-c", escape(f'set -a; . {path}; exec "$@"'), task.name]


def _is_guarded(item: Guard | None, guards: list[Guard]) -> bool:
    return item is not None and (item in guards or (item[0], "") in guards)


def _parse(outcome: Outcome) -> Variables:
    found = Variables()
    for match in _COPY_OF_EACH.finditer(outcome.text):
        read = outcome.copied[int(match["number"])]
        reference = {"name": name_of(read)} | ({} if outcome.reads[read].is_required else {"optional": True})
        found.sources.append(without_empty({"prefix": match["prefix"], f"{volume_kind(read)}Ref": reference}))
        found.in_capitals += [read] * (match["name"] == EACH_NAME_IN_CAPITALS)
    # A runtime value holds quotes, so a number stands in for it during parsing.
    parts = _COPY_OF_EACH.sub("", outcome.text).split(MARK)
    paths, parts[1::2] = parts[1::2], map(str, range(len(parts) // 2))
    for number, name, value in env_files.assignments(MARK.join(parts)):
        pieces = (value or "").split(MARK)
        pieces[1::2] = [paths[int(position)] for position in pieces[1::2]]
        if value is None:
            found.faulty_lines.append(number)
        else:
            found.values[name] = MARK.join(pieces)
    return found
