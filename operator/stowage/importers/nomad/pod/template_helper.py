"""Builds the containers that render templates in the pod: one that runs first, and one that keeps files current."""

import re
from dataclasses import replace

from stowage.api.names import Json
from stowage.helper.rendering.spec import Template
from stowage.importers.findings import Code
from stowage.importers.naming import digest
from stowage.importers.nomad import discovery
from stowage.importers.nomad.pod.draft import Pod
from stowage.importers.nomad.pod.environment import Environment
from stowage.importers.nomad.pod.storage import SECRETS_VOLUME, Storage
from stowage.importers.nomad.pod.template_launcher import LAUNCHER_MOUNT
from stowage.importers.nomad.pod.template_sources import name_of, volume_kind
from stowage.importers.nomad.pod.template_writer import WRITER, File, folder_mounts, main_resources
from stowage.importers.non_root import COPIER
from stowage.importers.pods import escape, helper_container, without_empty
from stowage.templating.consul_template import Query, Read

WATCHER = f"{WRITER}-watch"
LATER_WRITER = f"{WRITER}-after-prestart"
STATE = f"/{SECRETS_VOLUME}/{WRITER}"

# A task may take over its folders and files, and the helper must still write there.
_FOR_FILES = ("CHOWN", "DAC_OVERRIDE", "FOWNER")
# To enter a process of root's, the helper needs every capability that it has. These are a task's by default.
_FOR_SCRIPTS = (
    "AUDIT_WRITE", "FSETID", "KILL", "MKNOD", "NET_BIND_SERVICE", "SETFCAP", "SETGID", "SETPCAP", "SETUID",
    "SYS_CHROOT",
)  # fmt: skip
_COPIER_MEBIBYTES = 32  # A task may have less than Python needs.
_QUIET_SECONDS = 5  # Before a restart, so that pods that start together cause only one.
_IGNORES_HEALTH = re.compile(r'\bnomadService\b|\|any"')
_NGINX = re.compile(r"(^|/)nginx(-unprivileged)?([:@]|$)")
_STARTS_WITH_S6 = re.compile(r"(^|/)(linuxserver|hotio|home-?assistant)/|nginx-proxy-manager|paperless-ngx")


def helper_containers(files: list[File], pod: Pod, storage: Storage) -> tuple[list[Json], list[Json]]:
    """Return the containers that start before the prestart tasks, and those that start after them."""
    user = _common_user(files, pod, storage)

    def container(name: str, command: str, chosen: list[File]) -> Json:
        return _Builder(pod, storage, user).container(name, "rendering", [command, STATE], chosen)

    early = [file for file in files if not _waits_for_prestart(file, pod)]
    late = [file for file in files if _waits_for_prestart(file, pod)]
    before = [container(WRITER, "once", early)] if early else []
    if watched := [_reachable(file, pod) for file in files if file.is_watched]:
        before.append(container(WATCHER, "watch", watched) | {"restartPolicy": "Always"})
    return before, [container(LATER_WRITER if early else WRITER, "once", late)] if late else []


def copier(files: list[File], pod: Pod, storage: Storage) -> Json:
    """Return the init container for a pod that has fixed files, and none to render."""
    user, resources = _common_user(files, pod, storage), main_resources(pod)
    container = _Builder(pod, storage, user).container(COPIER, "rendering.copying", [], files)
    if user:  # The Pod Security level `restricted` asks each container to say so.
        container["securityContext"]["runAsNonRoot"] = True
    if (limit := resources.get("limits", {}).get("memory")) and int(limit.removesuffix("Mi")) < _COPIER_MEBIBYTES:
        resources["limits"]["memory"] = f"{_COPIER_MEBIBYTES}Mi"
    return container | {"resources": resources}


def _waits_for_prestart(file: File, pod: Pod) -> bool:
    """Whether a prestart task may write a file that the template reads, or wait for a service that it lists."""
    depends = file.settings.files or (file.reading and file.reading.live)
    return bool(depends) and file.task.starts_late and any(task.role in ("init", "sidecar") for task in pod.tasks)


def _reachable(file: File, pod: Pod) -> File:
    """Let the helper see the task's process, if it has to tell the task of a change."""
    block, mode = file.block, file.settings.change_mode
    if mode == "noop":
        return file
    first = next((each for each in pod.tasks if _STARTS_WITH_S6.search(each.container.get("image", ""))), None)
    if pod.spec.get("hostPID") or first:
        reason = f"the image of {first.block.name} must run as PID 1" if first else "the pod has pid_mode = host"
        what = f"the file is kept current, but the task is not told, as {reason}"
        block.warn("change_mode", what, 'let the task watch the file, with change_mode = "noop"')
        return replace(file, settings=replace(file.settings, change_mode="noop"))
    pod.spec["shareProcessNamespace"] = True
    if is_restarted(file):
        what = "each change restarts the container, and the kubelet waits longer before each restart in a row"
        block.warn("change_mode", what, 'use change_mode = "signal" if the program can reload', Code.NOTE)
        if not block.has("wait"):
            return replace(file, settings=replace(file.settings, min_wait=_QUIET_SECONDS, max_wait=6 * _QUIET_SECONDS))
    elif mode == "restart":
        what = "nginx reloads this file on SIGHUP, in place of a restart"
        block.warn("change_mode", what, 'set change_mode = "restart" if it must restart', Code.NOTE)
        return replace(file, settings=replace(file.settings, change_mode="signal", signal="SIGHUP"))
    return file


def is_restarted(file: File) -> bool:
    """Whether the helper restarts the task when this file changes. A stock nginx is spared that by default."""
    container = file.task.container
    is_nginx = _NGINX.search(container.get("image", "")) and not {"command", "args"} & container.keys()
    reloads = is_nginx and file.location.endswith(".conf") and not file.block.has("change_mode")
    return file.is_watched and file.settings.change_mode == "restart" and not reloads


class _Builder:
    def __init__(self, pod: Pod, storage: Storage, user: int) -> None:
        self._pod = pod
        self._user = user
        self._storage = storage
        self._environment = Environment(pod.annotations, pod.group.report)
        self._mounts = {mount["mountPath"]: mount for mount in folder_mounts(storage)}
        self._names: dict[str, str] = {}  # The helper's variable for each value.

    def container(self, name: str, module: str, arguments: list[str], files: list[File]) -> Json:
        templates = filter(None, map(self._template, files))
        container = helper_container(name, module, [*arguments, *(escape(each.as_argument()) for each in templates)])
        container["securityContext"] |= {"runAsUser": self._user} if self._user else _as_root(files, name == WATCHER)
        fields = {
            "env": self._environment.entries(self._pod.group.at("template")),
            "volumeMounts": list(self._mounts.values()),
            "terminationMessagePolicy": "FallbackToLogsOnError",
        }
        return container | without_empty(fields)

    def _template(self, file: File) -> Template | None:
        mounts = (mount for task in self._pod.tasks for mount in task.container["volumeMounts"])
        settings = replace(file.settings, in_place=any(mount.get("subPath") == file.location for mount in mounts))
        if not self._user and settings.uid < 0:  # The task must be able to read a file that only its owner may.
            settings = replace(settings, uid=_user_of(file) or -1)
        if file.inline:
            self._mounts[path := file.inline["mountPath"]] = file.inline
            fixed = Template(path, settings.destination, settings.task, is_fixed=True)
            return replace(fixed, mode=settings.mode, uid=settings.uid, gid=settings.gid)
        if settings.launcher:
            self._mounts[settings.launcher] = LAUNCHER_MOUNT
        if not (reading := file.reading):
            return replace(settings, variables=self._variables(file, file.task.environment.variables))
        lookups, outcome, path = self._pod.job.discovery, reading.outcome, f"/templates/{file.location}"
        if not (mount := self._storage.inline.mount(file.block.place, path, lookups.rewrite(reading.subject.text))):
            return None
        self._mounts[path] = mount
        return replace(
            settings,
            text=path,
            variables=self._variables(file, outcome.variables),
            stores={read.key: self._folder(read, use.is_required) for read, use in outcome.reads.items()},
            addresses={query.key: list(address) for query, address in reading.addresses.items()},
            lists={query.key: self._srv_name(query, file, reading.subject.text) for query in reading.live},
        )

    def _srv_name(self, query: Query, file: File, text: str) -> str:
        """List a group's own pods also while unready. They may need each other, and one restart would cause more."""
        is_own = discovery.Query(query.name, query.tag).label in self._pod.labels
        with_unready = is_own and (is_restarted(file) or _IGNORES_HEALTH.search(text) is not None)
        return self._pod.job.discovery.srv_name(query.name, query.tag, with_unready)

    def _variables(self, file: File, values: dict[str, str]) -> dict[str, str]:
        for value in (value for value in values.values() if value not in self._names):
            self._names[value] = f"TEMPLATE_{len(self._names)}"
            self._environment.define(self._names[value], file.task.environment.translate_hosts(value), file.block.place)
        return {name: self._names[value] for name, value in values.items()}

    def _folder(self, read: Read, is_required: bool) -> str:
        """Mount a Secret or ConfigMap. Only the helper sees it."""
        kind, name = volume_kind(read), name_of(read)
        new = {kind: {"secretName" if kind == "secret" else "name": name, "optional": True}}
        volume = self._storage.volumes.setdefault(volume_name := f"template-source-{digest(name, 12)}", new)
        if is_required:
            volume[kind].pop("optional", None)
        path = f"/sources/{name}"
        self._mounts[path] = {"name": volume_name, "mountPath": path, "readOnly": True}
        return path


def _user_of(file: File) -> int:
    return int(file.task.container.get("securityContext", {}).get("runAsUser") or 0)


def _common_user(files: list[File], pod: Pod, storage: Storage) -> int:
    """Return the tasks' user if that will do, and else root. The sidecar must be able to rewrite the first files."""
    users = set(map(_user_of, files))
    needs_root = any(task.block.has("artifact") for task in pod.tasks) or any(  # What they unpack belongs to root.
        max(file.settings.uid, file.settings.gid) >= 0 or (file.is_watched and file.settings.change_mode == "script")
        for file in files
    )
    # A sticky disk may still have the folders that the runtime made for read-only files. They belong to root.
    needs_root |= bool(storage.disk.get("sticky")) and any(file.inline for file in files)
    return users.pop() if len(users) == 1 and not needs_root else 0


def _as_root(files: list[File], tells_tasks: bool) -> Json:
    """Return the securityContext for root, with no more rights than are needed."""
    modes = {file.settings.change_mode for file in files} - {"noop"} if tells_tasks else set()
    contexts = [file.task.container.get("securityContext", {}) for file in files]
    added = {*_FOR_FILES, *(["KILL"] if modes else [])}
    if "script" in modes:
        added |= {*_FOR_SCRIPTS, *(name for each in contexts for name in each.get("capabilities", {}).get("add", ()))}
    return {"runAsUser": 0, "runAsGroup": 0, "capabilities": {"drop": ["ALL"], "add": sorted(added)}}
