"""Has a template's variables computed outside the pod, for a task whose command only its image knows."""

import re
from collections import Counter

from stowage.importers.findings import Code
from stowage.importers.naming import digest
from stowage.importers.nomad.pod.draft import Pod
from stowage.importers.nomad.pod.environment import MARK, is_constant
from stowage.importers.nomad.pod.template_reading import Reading
from stowage.importers.nomad.pod.template_sources import Source, label_of
from stowage.importers.nomad.pod.template_values import BRANCH_END, pod_values
from stowage.importers.nomad.pod.template_variables import Variables
from stowage.importers.nomad.pod.template_writer import File
from stowage.importers.secrets.computed import POD_VALUE, READY_KEY, Computation, part_key
from stowage.templating import env_files

_MAX_BYTES = 64 << 10  # All of a pod's annotations together may have 256 KiB.
_KEY = re.compile(r"[\w.-]{1,240}", re.ASCII)


def computed_outside(file: File, reading: Reading, names: Variables, pod: Pod) -> Variables | None:
    """Return the variables as references to a computed Secret, or None if only the pod can compute them."""
    own, inner = file.task.environment.variables, _pod_values_by_variable(reading.outcome.text)
    is_storable = all(_KEY.fullmatch(name) and is_constant(own.get(name, "")) for name in names.values)
    if reading.outcome.needs_pod or inner is None or not is_storable:
        return None
    computation = _computation(file, reading, inner, pod)
    encoded = computation.encode()
    if len(encoded.encode()) > _MAX_BYTES or _has_secret_variable(computation, pod):
        return None
    pod.annotations[computation.annotation] = encoded

    def source(key: str) -> Source:
        return Source("secretKeyRef", {"name": computation.secret, "key": key})

    found = Variables({READY_KEY: _marked(source(READY_KEY).path)}, computed_secret=computation.secret)
    for name in names.values:
        default = pod.job.discovery.rewrite(own[name]) if name in own else None
        found.values[name] = _marked(source(name).optional(default).path)
    for name, paths in inner.items():
        first, *rest = (_marked(source(part_key(name, number)).path) for number in range(len(paths) + 1))
        found.values[name] = first + "".join(_marked(path) + part for path, part in zip(paths, rest, strict=True))
    if names.lacks_names or names.sources:
        found.sources.append({"secretRef": {"name": computation.secret}})
    what = f"`stowage run` and `stowage var put` compute its variables into the Secret {computation.secret}"
    instead = "after another tool applies the Job or changes a value, run `stowage var compute`"
    file.block.warn("data", what, f"{instead}, or set entrypoint so that the pod computes them", Code.SECRET)
    return found


def _computation(file: File, reading: Reading, inner: dict[str, list[str]], pod: Pod) -> Computation:
    rewrite, outcome, stem = pod.job.discovery.rewrite, reading.outcome, f"computed.{pod.job.name}."
    unnamed = Computation(
        secret=stem + digest("", 12),
        task=file.task.name,
        text=rewrite(reading.subject.text),
        owner=reading.subject.owner,
        delimiters=reading.subject.delimiters,
        strict_keys=reading.subject.strict_keys,
        variables={name: POD_VALUE.join(rewrite(value).split(MARK)[::2]) for name, value in outcome.variables.items()},
        stores={read.key: label_of(read) for read in outcome.reads},
        addresses={query.key: address for query, address in reading.addresses.items()},
        pod_values={name: len(paths) for name, paths in inner.items()},
    )
    # Each version of the template has its own Secret, so a rollout or a revert does not change the other's.
    return unnamed.model_copy(update={"secret": stem + digest(unnamed.encode(), 12)})


def _pod_values_by_variable(text: str) -> dict[str, list[str]] | None:
    """Return the pod's values in each variable that has some, or None if that depends on the stored values."""
    counts = Counter(match[1] for part in re.split(f"[\n{BRANCH_END}]", text) if (match := _assignment(part)))
    found = {}
    for line in text.split("\n"):
        if (paths := pod_values(line)) and not line.lstrip().startswith("#"):
            if not (match := _assignment(line)) or counts[match[1]] > 1:
                return None
            found[match[1]] = paths
    return found


def _assignment(line: str) -> re.Match[str] | None:
    return env_files.ASSIGNMENT.match(line.strip())  # This strips BRANCH_END too.


def _has_secret_variable(computation: Computation, pod: Pod) -> bool:
    text = pod.job.options.masks.reveal("\n".join([computation.text, *computation.variables.values()]))
    return any(value and value in text for value in pod.job.secret_values)


def _marked(path: str) -> str:
    return f"{MARK}{path}{MARK}"
