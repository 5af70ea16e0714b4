"""Converts volumes and mounts.

One volume is laid out as Nomad's allocation directory: `alloc/` for all tasks, and `TASK/local/` for each. A
location is a path in that layout.
"""

import posixpath
import re
from typing import Any

from stowage.api import volumes
from stowage.api.names import Json
from stowage.importers.findings import Code, Place
from stowage.importers.losses.containers import check_host_path
from stowage.importers.naming import digest, legal_name, legal_names
from stowage.importers.nomad import unsupported
from stowage.importers.nomad.block import Block
from stowage.importers.nomad.hcl.values import as_text
from stowage.importers.nomad.pod import programs
from stowage.importers.nomad.pod.draft import Pod, Task
from stowage.importers.nomad.pod.drivers import runs_program
from stowage.importers.nomad.pod.environment import MARK, is_constant
from stowage.importers.nomad.policies import ON_EVERY_NODE
from stowage.importers.pods import FILES_VOLUME, InlineFiles, warn_of_volume_name, without_empty
from stowage.model.workloads.naming import name_stem

CLAIM_SIZE = "1Gi"
SECRETS_VOLUME = "nomad-secrets"
_FOLDERS = ("/alloc", "/alloc/data", "/alloc/logs", "/alloc/tmp", "/local", "/secrets")
_SOCKETS = ("docker.sock", "podman.sock")
_PROPAGATION = {
    **dict.fromkeys(("host-to-task", "slave", "rslave"), "HostToContainer"),
    **dict.fromkeys(("bidirectional", "shared", "rshared"), "Bidirectional"),
}
_ACCESS_MODES = {
    "single-node-reader-only": "ReadWriteOnce",
    "single-node-writer": "ReadWriteOnce",
    "single-node-single-writer": "ReadWriteOncePod",
    "single-node-multi-writer": "ReadWriteOnce",
    "multi-node-reader-only": "ReadOnlyMany",
    "multi-node-single-writer": "ReadWriteMany",
    "multi-node-multi-writer": "ReadWriteMany",
}


class Storage:
    def __init__(self, pod: Pod, count: int) -> None:
        self._pod = pod
        self._has_replicas = count > 1 or pod.job.type in ON_EVERY_NODE
        self.disk = _ephemeral_disk(pod.group)
        self.directory = "ephemeral-disk" if self.disk else "nomad-alloc"
        self.inline = InlineFiles(pod.group.report)
        self.files: dict[str, Json | None] = {}
        """The mount of each inline file by its location, and None for a template that was left out."""
        self.claims: dict[str, Json] = {}
        self._prepared: dict[str, str] = {}  # The volumes that start empty, each with NO_COPY or nothing.
        self.volumes: dict[str, Json] = {} if self.disk else {self.directory: {"emptyDir": {}}}
        self.volumes[SECRETS_VOLUME] = {"emptyDir": {"medium": "Memory"}}
        blocks = pod.group.labelled("volume")
        self._names = legal_names((block.name for block in blocks), 40)
        self._read_only = {block.name: self._add_group_volume(block) for block in blocks}

    def locate(self, path: str, task: Task, place: Place) -> str:
        """Return the location of a path that is relative to the task's directory, or absolute in its container."""
        path = posixpath.normpath(path.lstrip("/"))
        first, _, rest = posixpath.normpath(path if path.split("/")[0] == "alloc" else f"./_/{path}").partition("/")
        folders = {each.block.name: each.name for each in self._pod.tasks} | {"_": task.name, "alloc": "alloc"}
        if first not in folders:
            raise place.error(f"{path} leads out of the task's directory")
        return f"{folders[first]}/{rest}".rstrip("/")

    def volume_of(self, location: str) -> str:
        is_secret = location.split("/")[1:2] == ["secrets"] and not location.startswith("alloc/")
        return SECRETS_VOLUME if is_secret else self.directory

    def enlarge_disk(self, megabytes: int) -> None:
        """Add to the size of an `ephemeral_disk`. Nomad does not enforce that, and the kubelet evicts the pod."""
        if self.disk:
            self.disk["size"] = f"{int(self.disk['size'].removesuffix('Mi')) + megabytes}Mi"

    def mount_all(self, task: Task) -> None:
        """Set a task's mounts, after all templates are added. A later mount replaces an earlier one at its path."""
        mounts = [mount for folder in _FOLDERS for mount in self._folder(task, task.block.place, folder, folder, False)]
        if runs_program(task.block):
            mounts += self._task_directory(task)
        for block in task.block.blocks("volume_mount"):
            mounts += self._volume_mount(task, block)
        mounts += self._driver_mounts(task)
        task.container["volumeMounts"] = list({mount["mountPath"]: mount for mount in mounts}.values())
        if task is self._pod.main_task:  # The operator prepares the mounts of the first container.
            self._ask_for_preparation(task)

    def _task_directory(self, task: Task) -> list[Json]:
        """Mount a program's working directory. Under `exec` that is also its root, so its files are there as well."""
        targets = [(path, f"{programs.TASK_DIRECTORY}/{path}") for path in (".", "secrets", "alloc", "tmp")]
        targets += [(path, path) for path in programs.root_paths(task)]
        return [
            mount for path, target in targets for mount in self._folder(task, task.block.place, path, target, False)
        ]

    def _add_group_volume(self, block: Block) -> bool:
        block.report_unsupported(unsupported.VOLUME)
        kind, source = block.choice("type", "host", "csi") or "host", block.required("source")
        name, read_only = self._names[block.name], bool(block.flag("read_only"))
        warn_of_volume_name(block.name, name, (self.directory, SECRETS_VOLUME, FILES_VOLUME), block.place, block.report)
        access = _ACCESS_MODES.get(block.choice("access_mode", *_ACCESS_MODES), "ReadWriteOnce")
        if block.choice("attachment_mode", "file-system", "block-device") == "block-device":
            block.refuse("attachment_mode", "it is mounted as a file system", "use volumeDevices for a block device")
        per_index = True in (block.flag("per_alloc"), block.flag("sticky"))
        is_written_by_several = kind == "host" and self._has_replicas and not read_only
        if per_index:
            self._add_claim(name, source, block.place, access)
            self._prepared[name] = volumes.NO_COPY
            return read_only
        claim = legal_name(source)
        what = f"the {kind} volume {source} becomes the PersistentVolumeClaim {claim}"
        instead = "create that claim, with the volume's data"
        if is_per_node := kind == "host" and self._pod.job.type in ON_EVERY_NODE:
            instead = "create it as ReadWriteMany, with a hostPath PersistentVolume, so each pod gets its node's folder"
        block.report.warn_if_shared(block.place, f"{kind} volume {source}", f"PersistentVolumeClaim {claim}")
        if is_written_by_several and not self._pod.job.block.has("parameterized"):
            # Such pods once got claims of their own. In this form, a pod that has one keeps it.
            annotations = {volumes.CLAIM_NAME: claim, volumes.EXTERNAL: "true", volumes.SHARED_BY: self._pod.job.name}
            self.claims[name] = _claim_template({"name": name, "annotations": annotations}, access)
            what += ", which all pods share, except those that already have a claim of their own"
            if not is_per_node:
                instead += ", as ReadWriteMany for pods on several nodes; if each node had its own data, set per_alloc"
        else:
            reference = without_empty({"claimName": claim, "readOnly": read_only or None})
            self.volumes[name] = {"persistentVolumeClaim": reference}
        block.report.warn(block.place, what, instead, Code.CLAIM)
        return read_only

    def _add_claim(self, name: str, source: str, place: Place, access: str = "ReadWriteOnce") -> None:
        what = f"the volume {source} becomes an empty claim of {CLAIM_SIZE} for each pod"
        instead = "set its size in volumeClaimTemplates, and copy the data"
        if self._pod.job.type not in ON_EVERY_NODE:
            stem = name_stem("Job", self._pod.job.name, self._pod.name)
            instead += f", or first create {name}-{stem}-0 and so on with it"
        self._pod.group.report.warn(place, what, instead, Code.CLAIM)
        self.claims[name] = _claim_template({"name": name}, access)

    def _ask_for_preparation(self, task: Task) -> None:
        """Have the operator make the task's new volumes writable, and copy the image's files in as Docker does."""
        mounted = dict.fromkeys(mount["name"] for mount in task.container["volumeMounts"])
        if items := [name + self._prepared[name] for name in mounted if name in self._prepared]:
            self._pod.annotations[volumes.PREPARE] = ",".join(items)

    def _volume_mount(self, task: Task, block: Block) -> list[Json]:
        block.report_unsupported(unsupported.VOLUME_MOUNT)
        volume, read_only = block.required("volume"), block.flag("read_only")
        if volume not in self._read_only:
            raise block.at("volume").error(f"the group has no volume {volume}")
        propagation = block.choice("propagation_mode", "private", "host-to-task", "bidirectional")
        target = task.environment.constant(block, "destination", block.required("destination"))
        if target is None:
            return []
        # A program also reaches it from its working directory.
        targets = [target, *([f"{programs.TASK_DIRECTORY}/{target}"] if runs_program(task.block) else [])]
        extra = _propagation(task, block, "propagation_mode", propagation)
        return [
            _mount(self._names[volume], each, bool(read_only or self._read_only[volume])) | extra for each in targets
        ]

    def _driver_mounts(self, task: Task) -> list[Json]:
        config, mounts = task.config, []
        has_driver = bool(config.text("volume_driver"))
        for entry in config.texts("volumes"):
            # A runtime value holds no colon, so expanding first does not move the separators.
            source, target, options = [*task.environment.expand(entry, config.at("volumes")).split(":"), "", ""][:3]
            if not target:
                source, target = "", source
            flags = options.split(",")
            if others := [f for f in flags if f not in ("", "ro", "rw", "private", "rprivate", *_PROPAGATION)]:
                config.warn(
                    "volumes", f"the option {', '.join(others)} is left out", "set it on the node's mount", Code.CLUSTER
                )
            kind = "volume" if not source or (has_driver and not source.startswith("/")) else "bind"
            extra = _propagation(task, config, "volumes", next((f for f in flags if f in _PROPAGATION), ""))
            mounts += self._attach(task, config.at("volumes"), kind, source, target, "ro" in flags, extra)
        for block in config.blocks("mount") + config.blocks("mounts"):
            mounts += self._mount_block(task, block)
        for target in config.texts("tmpfs"):
            mounts.append(_mount(self._memory(task, target, 0), target, False))
        if size := config.get("shm_size", _bytes):
            mounts.append(_mount(self._memory(task, "/dev/shm", size), "/dev/shm", False))
        return mounts + self._devices(task)

    def _mount_block(self, task: Task, block: Block) -> list[Json]:
        kind = block.choice("type", "bind", "volume", "tmpfs") or "volume"
        written = block.text("source"), block.required("target")
        source, target = (task.environment.expand(text, block.place) for text in written)
        read_only, bind, tmpfs = bool(block.flag("readonly")), block.block("bind_options"), block.block("tmpfs_options")
        options = block.block("volume_options")
        if options and (options.children or options.attributes.keys() - {"no_copy"}):
            what = "a claim takes its options from its StorageClass"
            block.warn("volume_options", what, "name one in the claim", Code.CLAIM)
        if tmpfs and tmpfs.consume("mode"):
            tmpfs.warn("mode", "the folder is open to all users", "change that when the task starts", Code.NOTE)
        if kind == "tmpfs" and is_constant(target):
            return [_mount(self._memory(task, target, tmpfs.get("size", _bytes) if tmpfs else 0), target, read_only)]
        extra = _propagation(task, bind, "propagation", bind.text("propagation")) if bind else {}
        mounts = self._attach(task, block.place, kind, source, target, read_only, extra)
        if options:
            options.mark_reported()
            if options.flag("no_copy") and mounts and kind == "volume":
                self._prepared[mounts[0]["name"]] = volumes.NO_COPY
        return mounts

    def _attach(
        self, task: Task, place: Place, kind: str, source: str, target: str, read_only: bool, extra: Json
    ) -> list[Json]:
        report = task.block.report
        on_node = kind == "bind" and source.startswith("/") and f"/{source.split('/')[1]}" not in _FOLDERS
        if kind == "volume":  # Each pod has a claim of its own anyway.
            source = "*".join(source.split(MARK)[::2])
        if not is_constant(target) or not (is_constant(source) or on_node):
            report.refuse(place, "this mount is known only when the pod runs", "use a volume with per_alloc")
            return []
        if not source:
            name = _name("scratch", f"{task.name}/{target}")
            self.volumes[name], self._prepared[name] = {"emptyDir": {}}, ""
        elif kind == "volume":
            self._add_claim(name := _name("volume", source), source, place)
            self._prepared[name] = ""
        elif not on_node:
            return self._folder(task, place, source, target, read_only)
        elif source.endswith(_SOCKETS):
            what = "Kubernetes nodes have no Docker socket"
            report.refuse(place, what, "use the Kubernetes API, or a rootless builder")
            return []
        else:
            folder = source if is_constant(source) else source.partition(MARK)[0].rpartition("/")[0]
            if folder != source:
                extra = extra | {"subPathExpr": task.environment.for_kubelet(source[len(folder) + 1 :], place)}
            check_host_path(_absolute(folder), place, report)
            name = self._host_path(folder or "/")
        return [_mount(name, target, read_only) | extra]

    def _folder(self, task: Task, place: Place, source: str, target: str, read_only: bool) -> list[Json]:
        """Mount part of the allocation directory, and the inline files in it."""
        location, target = self.locate(source, task, place), _absolute(target)
        inside = [
            mount | {"mountPath": target + path.removeprefix(location)}
            for path, mount in self.files.items()
            if mount and f"{path}/".startswith(f"{location}/")
        ]
        if location in self.files:
            return inside
        # The runtime cannot make mount points in a folder that is read-only.
        return [_mount(self.volume_of(location), target, read_only and not inside) | {"subPath": location}, *inside]

    def _devices(self, task: Task) -> list[Json]:
        config = task.config
        listed = config.attributes.get("devices")
        if isinstance(listed, list) and all(isinstance(entry, str) for entry in listed):
            paths = [(entry.split(":")[0], [*entry.split(":"), ""][1]) for entry in config.texts("devices")]
        else:
            paths = [(each.required("host_path"), each.text("container_path")) for each in config.blocks("devices")]
            for device in config.blocks("devices"):
                device.consume("cgroup_permissions")  # A privileged container has them all.
        if paths and not config.flag("privileged"):
            return []  # This is judged with the patches, which may request the device from a plugin.
        return [_mount(self._host_path(source), target or source, False) for source, target in paths]

    def _host_path(self, path: str) -> str:
        self.volumes[name := _name("host", _absolute(path))] = {"hostPath": {"path": _absolute(path)}}
        return name

    def _memory(self, task: Task, target: str, size: int | None) -> str:
        limit = {"sizeLimit": str(size)} if size else {}
        self.volumes[name := _name("memory", f"{task.name}/{target}")] = {"emptyDir": {"medium": "Memory"} | limit}
        return name


def _claim_template(metadata: Json, access: str) -> Json:
    return {"metadata": metadata, "spec": {"accessModes": [access], "resources": {"requests": {"storage": CLAIM_SIZE}}}}


def _ephemeral_disk(group: Block) -> Json:
    if not (block := group.block("ephemeral_disk")):
        return {}
    size = block.integer("size", least=1) or 300
    return without_empty({"size": f"{size}Mi", "sticky": block.flag("sticky"), "migrate": block.flag("migrate")})


def _propagation(task: Task, block: Block, key: str, mode: str) -> Json:
    if _PROPAGATION.get(mode) == "Bidirectional" and not task.config.flag("privileged"):
        block.refuse(key, "only a privileged container can pass mounts to the node", "set privileged = true")
        return {}
    return {"mountPropagation": _PROPAGATION[mode]} if mode in _PROPAGATION else {}


def _mount(volume: str, target: str, read_only: bool) -> Json:
    return {"name": volume, "mountPath": _absolute(target)} | ({"readOnly": True} if read_only else {})


def _absolute(path: str) -> str:
    return posixpath.normpath("/" + path.lstrip("/"))


def _name(kind: str, path: str) -> str:
    return f"{legal_name(f'{kind}-{posixpath.basename(path)}', 30)}-{digest(path)}"


def _bytes(value: Any) -> int:
    if not (match := re.fullmatch(r"([0-9]{1,15})([kmg]?)b?", as_text(value).lower())):
        raise ValueError("must be a size such as 67108864 or 64m")
    return int(match[1]) << (10 * " kmg".index(match[2] or " "))
