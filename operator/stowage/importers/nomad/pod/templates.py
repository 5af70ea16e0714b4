"""Converts `template` blocks to variables, inline files, or files that an init container writes."""

import re

from stowage.api.names import Json
from stowage.importers.findings import Code
from stowage.importers.nomad import unsupported
from stowage.importers.nomad.block import Block
from stowage.importers.nomad.hcl.values import Budget, LimitExceeded
from stowage.importers.nomad.pod import template_functions
from stowage.importers.nomad.pod.draft import Pod, Task
from stowage.importers.nomad.pod.environment import MARK, Environment, is_constant, report_consul_names
from stowage.importers.nomad.pod.storage import SECRETS_VOLUME, Storage
from stowage.importers.pods import escape
from stowage.templating.go_template import NotRenderable, OverLimit

HELPER_IMAGE = "busybox:1.37"
HELPER_IMAGE_VARIABLE = "STOWAGE_HELPER_IMAGE"
WRITER = "nomad-templates"
# Linux takes at most 128 KiB in one variable.
_MAX_WRITTEN_BYTES = 100 << 10
# Folders are open to every user, as are those that the kubelet makes.
_WRITE = (
    'umask 0; while [ "$#" -gt 0 ]; do mkdir -p "${1%/*}"; eval "printf %s \\"\\$$4\\"" >"$1"; '
    'chown "$3" "$1"; chmod "$2" "$1"; shift 4; done'
)
_SOURCES = (
    (("secret", "pkiCert", "caLeaf", "caRoots"), "reads Vault", "use a Secret, filled by the Vault Secrets Operator"),
    (("nomadVar",), "reads Nomad's variables", "use a Secret or a ConfigMap"),
    (("service", "nomadService", "connect", "node", "datacenters"), "discovers services", "use the Service's DNS name"),
    (("key", "ls", "tree", "safe"), "reads Consul's key-value store", "use a ConfigMap"),
)
_ASSIGNMENT = re.compile(r"(?:export\s+)?([A-Za-z_][\w./-]*)\s*=\s*(.*)")
_VALUE_PART = re.compile(r""""((?:[^"\\]|\\.)*)"|'([^']*)'|(#.*)|([^"'#]+)|(.)""")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t", "b": "\b", "f": "\f"}


class Templates:
    def __init__(self, pod: Pod, storage: Storage, budget: Budget) -> None:
        self._pod = pod
        self._storage = storage
        self._budget = budget
        self._writer = Environment(pod.annotations, pod.group.report)
        self._arguments: list[str] = []
        self._image = pod.job.options.environment.get(HELPER_IMAGE_VARIABLE) or HELPER_IMAGE

    def add(self, task: Task) -> None:
        assignments = []
        for block in task.block.blocks("template"):
            block.report_unsupported(unsupported.TEMPLATE)
            # These keys react to changing data. Here the data changes only with a new version.
            for key in ("change_mode", "splay", "once", "error_on_missing_key"):
                block.consume(key)
            destination = task.environment.constant(block, "destination", block.required("destination"))
            content, is_env = self._render(task, block), block.flag("env")
            mode, owner = _mode(block), [max(block.integer(key, least=-1) or 0, 0) for key in ("uid", "gid")]
            if content is not None and is_env:
                assignments += [(name, value, block.place) for name, value in _assignments(content, block)]
            if destination is not None:
                location = self._storage.locate(destination, task, block.at("destination"))
                is_public = content and not self._pod.job.options.masks.names_in(content)
                if is_public and self._storage.volume_of(location) == SECRETS_VOLUME:
                    what = "this text is kept in the Job and its pods, for all who may read them"
                    block.warn("destination", what, "keep passwords in a Secret, as --secret-var does", Code.NOTE)
                if content is None or (is_env and not is_constant(content)):
                    self._storage.files[location] = None
                    if content is not None:
                        block.warn("destination", "the variables are set, but no file is written", "read them instead")
                elif is_constant(content) and not any(owner):
                    report_consul_names(content, block.place, block.report)
                    self._storage.files[location] = self._storage.inline.mount(block.place, location, content, mode)
                else:
                    self._write_at_start(block, location, content, mode, "{}:{}".format(*owner))
        for assignment in assignments:
            task.environment.define(*assignment)

    def init_containers(self) -> list[Json]:
        """Build the init container that writes templates with runtime values, so the task's image needs no shell."""
        if not self._arguments:
            return []
        container = {
            "name": WRITER,
            "image": self._image,
            "command": ["sh", "-ec", escape(_WRITE), WRITER, *map(escape, self._arguments)],
            "env": self._writer.entries(self._pod.group.at("template")),
            "resources": self._resources(),
            "volumeMounts": [{"name": v, "mountPath": f"/{v}"} for v in (self._storage.directory, SECRETS_VOLUME)],
        }
        return [container]

    def _resources(self) -> Json:
        """Copy the main task's resources, so that the pod requests no more and a quota finds what it requires."""
        resources = self._pod.main_task.container["resources"]
        return {
            kind: {name: amount for name, amount in amounts.items() if name in ("cpu", "memory")}
            for kind, amounts in resources.items()
        }

    def _render(self, task: Task, block: Block) -> str | None:
        data = block.text("data")
        delimiters = block.text("left_delimiter", "{{"), block.text("right_delimiter", "}}")
        if source := block.text("source"):
            block.refuse("source", f"{source} is a file on the node", 'use data = file("...")')
            return None

        def variable(name: str) -> str | None:
            value = task.environment.lookup(name, block.place)
            if value is None and name.startswith("NOMAD_") and not name.startswith("NOMAD_META_"):
                block.warn("data", f"{name} is not set", "set it in env")
            return value

        try:
            return template_functions.render(data, delimiters, variable, self._budget)
        except NotRenderable as needs:
            block.refuse("data", *_explain(needs.args[0]))
        except (LimitExceeded, OverLimit) as error:
            raise block.at("data").error(str(error)) from None
        except ValueError as error:
            what = f"the template cannot be rendered: {error}"
            block.refuse("data", what, "correct it, or set other delimiters", Code.INVALID)
        return None

    def _write_at_start(self, block: Block, location: str, content: str, mode: int, owner: str) -> None:
        if len(content.encode()) > _MAX_WRITTEN_BYTES:
            what = f"a template that is written at the start has a limit of {_MAX_WRITTEN_BYTES >> 10} KiB"
            block.refuse("data", what, "move the fixed part to a template of its own")
            self._storage.files[location] = None
            return
        what = f"an init container from {self._image} writes this file"
        block.report.warn(
            block.place, what, f"set {HELPER_IMAGE_VARIABLE} to use another image with a shell", Code.NOTE
        )
        variable = f"TEMPLATE_{len(self._arguments) // 4}"
        self._writer.define(variable, content, block.place)
        self._arguments += [f"/{self._storage.volume_of(location)}/{location}", f"{mode:o}", owner, variable]


def _explain(function: str) -> tuple[str, str]:
    for prefixes, what, instead in _SOURCES:
        if function.startswith(prefixes):
            return f"the template {what} ({function})", instead
    return f"{function} cannot be worked out before the pod runs", "compute it in the task's start script"


def _mode(block: Block) -> int:
    if not re.fullmatch(r"[0-7]{1,5}", perms := block.text("perms", "644")):
        raise block.at("perms").error('must be octal, such as "644"')
    if (mode := int(perms, 8)) > 0o777:
        block.warn("perms", "the setuid, setgid and sticky bits are left out", "put such a file in the image")
    return mode & 0o777


def _assignments(content: str, block: Block) -> list[tuple[str, str]]:
    """Parse the lines of an env template. Messages give only a line's number, as its value may be a secret."""
    # A runtime value holds quotes, so a number stands in for it during parsing.
    parts = content.split(MARK)
    paths, parts[1::2] = parts[1::2], map(str, range(len(parts) // 2))
    found = []
    for number, line in enumerate(MARK.join(parts).split("\n"), start=1):
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        match = _ASSIGNMENT.fullmatch(line.strip())
        if not match or (value := _env_value(match[2])) is None:
            block.refuse("data", f"line {number} of the result is not NAME=VALUE", "check its quotes", Code.INVALID)
            continue
        pieces = value.split(MARK)
        pieces[1::2] = [paths[int(position)] for position in pieces[1::2]]
        found.append((match[1], MARK.join(pieces)))
    return found


def _env_value(text: str) -> str | None:
    pieces = []
    for match in _VALUE_PART.finditer(text):
        double, single, comment, bare, stray = match.groups()
        if stray:
            return None
        if comment:
            break
        if double is not None:
            pieces.append(re.sub(r"\\(u(?!0000|[dD][89a-fA-F])[0-9a-fA-F]{4}|.)", _unescape, double))
        else:
            pieces.append(single if bare is None else bare.rstrip() if text.startswith("#", match.end()) else bare)
    return "".join(pieces)


def _unescape(match: re.Match[str]) -> str:
    return chr(int(match[1][1:], 16)) if len(match[1]) > 1 else _ESCAPES.get(match[1], match[1])
