"""Gives a group the files in which Nomad keeps its tasks' output, if one of the tasks refers to them.

A sidecar copies them from the kubelet's own files. So any image works, and its command and signals stay as they are.
"""

import re
from collections.abc import Iterable

from stowage.api.names import Json
from stowage.helper.logs import READY_FILE
from stowage.importers.findings import Code
from stowage.importers.nomad.pod.draft import Pod, Task
from stowage.importers.nomad.pod.storage import Storage
from stowage.importers.non_root import LOGS_SIDECAR, POD_LOGS_VOLUME
from stowage.importers.pods import escape, field_variable, helper_container

_STATE = "stowage-logs-state"
_IDENTITY = {"POD_NAMESPACE": "metadata.namespace", "POD_NAME": "metadata.name", "POD_UID": "metadata.uid"}
_DEFAULT_FILES = _DEFAULT_MEGABYTES = 10
# With a folder before it, as in /nomad/alloc/*/alloc/logs, it is in the node's directory of all allocations.
_FOLDER = re.compile(
    r"(?:(?:(?P<of_node>(?<!/task)[\w*})+]/)|\b)alloc|NOMAD_ALLOC_DIR[\"')} ]{0,6})/logs\b(?=(?P<rest>.{0,200}))"
)
_IN_FOLDER = re.compile(r"""[.*]std(out|err|\*|\{)|^/\*+(/\*+)?(\.\*|\.[0-9[]\S*)?([\s"',;]|$)""")
_FILE_NAME = re.compile(r"\.std(out|err|\*)\.[0-9*[]")


def reads_output_of_node(text: str) -> bool:
    """Whether the text names the output of all allocations on a node."""
    return any(match["of_node"] and _IN_FOLDER.search(match["rest"]) for match in _FOLDER.finditer(text))


def _reads_output(texts: Iterable[str]) -> bool:
    """Whether a task names the output of its group. A mount or a `cd` may part the folder from the files' names."""
    texts = list(texts)
    rests = [match["rest"] for text in texts for match in _FOLDER.finditer(text) if not match["of_node"]]
    return any(map(_IN_FOLDER.search, rests)) or (bool(rests) and any(map(_FILE_NAME.search, texts)))


def _reader(pod: Pod) -> Task | None:
    return next((task for task in pod.tasks if _reads_output(text for text, _ in task.block.all_texts())), None)


def report_sidecar(pod: Pod, patched_spec: Json) -> None:
    """Say what the sidecar needs, or that a patch has taken it away."""
    if not (any(each["name"] == LOGS_SIDECAR for each in pod.init_containers) and (reader := _reader(pod))):
        return
    if any(each["name"] == LOGS_SIDECAR for each in patched_spec.get("initContainers") or ()):
        what = f"the sidecar {LOGS_SIDECAR} copies the tasks' output to /alloc/logs, from the node's /var/log/pods"
        instead = (
            "its namespace must allow hostPath volumes, which the Pod Security level baseline does not; "
            "to do without it, give every task logs { disabled = true }"
        )
        pod.group.report.warn(reader.block.place, what, instead, Code.NOTE)
    else:
        what = f"the tasks' output is not in /alloc/logs, as a patch forbids root or removes {LOGS_SIDECAR}"
        pod.group.report.warn(reader.block.place, what, "install a collector on the nodes, and --skip this task")


def add_output_files(pod: Pod, storage: Storage) -> None:
    """Call this before the tasks are configured, which reports the `logs` blocks that have no effect."""
    if not _reader(pod):
        return
    arguments, megabytes, pod.keeps_output = [], 0, True
    for task in pod.tasks:
        if limits := _limits(task):
            # The slash keeps a name that starts with a dash from being read as a flag.
            arguments += [
                "--task",
                task.name,
                escape(f"/{task.block.name.replace('/', '_')}"),
                str(limits[0]),
                str(limits[1] << 20),
            ]
            megabytes += 2 * limits[0] * limits[1]
    if not arguments:
        return
    storage.enlarge_disk(megabytes)
    pod.init_containers.append(_sidecar(arguments, storage))
    pod.volumes += [
        {"name": POD_LOGS_VOLUME, "hostPath": {"path": "/var/log/pods", "type": "Directory"}},
        {"name": _STATE, "emptyDir": {}},
    ]


def _limits(task: Task) -> tuple[int, int] | None:
    """Return how many files of how many megabytes each of the task's streams has, or None if it keeps none."""
    if not (block := task.block.block("logs")):
        return _DEFAULT_FILES, _DEFAULT_MEGABYTES
    files, megabytes = block.integer("max_files"), block.integer("max_file_size")
    if any([block.flag("disabled"), block.flag("enabled") is False]):
        return None
    return files or _DEFAULT_FILES, megabytes or _DEFAULT_MEGABYTES


def _sidecar(arguments: list[str], storage: Storage) -> Json:
    container = helper_container(LOGS_SIDECAR, "logs", [f"/{POD_LOGS_VOLUME}", "/alloc/logs", f"/{_STATE}", *arguments])
    # Only root can read the kubelet's files, and a task may take over the folder that it writes to.
    container["securityContext"] |= {"runAsUser": 0, "capabilities": {"drop": ["ALL"], "add": ["DAC_OVERRIDE"]}}
    own_folder = "_".join(f"$({name})" for name in _IDENTITY)
    return container | {
        "env": [field_variable(*each) for each in _IDENTITY.items()],
        "restartPolicy": "Always",
        "startupProbe": {
            "exec": {"command": ["test", "-e", f"/{_STATE}/{READY_FILE}"]},
            "periodSeconds": 1,
            "failureThreshold": 120,
        },
        "volumeMounts": [
            {"name": POD_LOGS_VOLUME, "mountPath": f"/{POD_LOGS_VOLUME}", "subPathExpr": own_folder, "readOnly": True},
            {"name": storage.directory, "mountPath": "/alloc/logs", "subPath": "alloc/logs"},
            {"name": _STATE, "mountPath": f"/{_STATE}"},
        ],
    }
