"""Converts `template` blocks, each in the plainest way that works.

In that order: variables, a fixed file that is copied, a file that a shell writes, and a file that the helper renders.
"""

import posixpath
import re
from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from stowage.api.names import Json
from stowage.helper.rendering.spec import Template
from stowage.importers.findings import Code
from stowage.importers.nomad import dispatch, policies
from stowage.importers.nomad.block import Block
from stowage.importers.nomad.hcl.values import Budget
from stowage.importers.nomad.pod.draft import Pod, Task
from stowage.importers.nomad.pod.environment import MARK, NAMESPACE, is_constant
from stowage.importers.nomad.pod.storage import SECRETS_VOLUME, Storage
from stowage.importers.nomad.pod.template_computed import computed_outside
from stowage.importers.nomad.pod.template_helper import copier, helper_containers, is_restarted
from stowage.importers.nomad.pod.template_launcher import LAUNCHER, can_launch, launch
from stowage.importers.nomad.pod.template_mentions import Mentions
from stowage.importers.nomad.pod.template_reading import Reading, read_template
from stowage.importers.nomad.pod.template_secrets import check_vault, define_secrets
from stowage.importers.nomad.pod.template_settings import read_settings
from stowage.importers.nomad.pod.template_sources import Source, label_of
from stowage.importers.nomad.pod.template_survey import Subject
from stowage.importers.nomad.pod.template_values import Use
from stowage.importers.nomad.pod.template_variables import (
    Variables,
    can_read_in_shell,
    check_fixed_lines,
    computed_names,
    copied_variables,
    read_in_shell,
)
from stowage.importers.nomad.pod.template_writer import WRITER, File, shell_writer
from stowage.importers.secrets.needs import FOLLOW_ANNOTATION, RESTART_ANNOTATION
from stowage.templating.consul_template import Read

__all__ = ["WRITER", "Templates"]

_NEAR_CALL = re.compile(rf"{MARK}(status\.podIP|status\.hostIP|spec\.nodeName){MARK}:([0-9]{{2,5}})\b")
_COMPUTED_PATH = re.compile(r"\b(?:secret|nomadVar\w*|key\w*|ls|tree|pkiCert)\s+[($]|\|\s*(?:secret|nomadVar|key)\b")


class Templates:
    def __init__(self, pod: Pod, storage: Storage, budget: Budget) -> None:
        self._pod = pod
        self._storage = storage
        self._budget = budget
        self._namespace = pod.job.options.namespace or pod.job.block.text("namespace", "default")
        self._mentions = Mentions(pod)
        self._files: list[File] = []
        self._reads_vault: set[str] = set()  # The names of those tasks.

    def define_secrets(self, task: Task) -> None:
        """Read the task's `secret` blocks. Call this before its variables are defined."""
        job = self._pod.job
        known = {
            "NAMESPACE": self._namespace,
            "REGION": job.block.text("region", "global"),
            "JOB_ID": job.id,
            "JOB_NAME": job.display_name,
            "GROUP_NAME": self._pod.group.name,
            "TASK_NAME": task.block.name,
        }
        reads = define_secrets(self._owners(task), task.environment, known)
        self._record(task, task.block, reads, "")

    def add(self, task: Task) -> None:
        found = [(block, self._add(task, block)) for block in task.block.blocks("template")]
        for block, variables in found:
            variables.report(block)
            for name, value in variables.values.items():
                task.environment.define(name, value, block.place)
            if variables.sources:
                task.container.setdefault("envFrom", []).extend(variables.sources)
        check_vault(self._owners(task), task.name in self._reads_vault)

    def init_containers(self) -> tuple[list[Json], list[Json]]:
        """Build the containers that write files: those that go before the prestart tasks, and those that go after."""
        fixed, filled = ([file for file in self._files if bool(file.inline) == each] for each in (True, False))
        by_helper = any(file.plain_text is None for file in filled)
        for file in filled:
            self._check_inputs(file)
            text = file.reading.outcome.text if file.reading else ""
            text = text if by_helper else file.task.environment.translate_hosts(text)
            file.task.near_calls += [(field, int(port)) for field, port in _NEAR_CALL.findall(text)]
        # The outermost shell reads its file first, and a later template's variables win.
        for file in (file for file in reversed(self._files) if file.settings.for_shell):
            read_in_shell(file.task, f"/secrets/{posixpath.basename(file.settings.env_file)}")
        for task in self._pod.tasks:
            if launched := [file for file in filled if file.task is task and file.settings.launcher]:
                launch(task, launched, self._storage)
        if by_helper:
            return helper_containers(self._files, self._pod, self._storage)
        writers = [copier(fixed, self._pod, self._storage)] if fixed else []
        return writers + ([shell_writer(filled, self._pod, self._storage)] if filled else []), []

    def restart_policy(self, written: Json) -> Json:
        """Keep the helper's restarts from failing the pod, unless the job has chosen a mode."""
        return ({"mode": "delay"} if any(map(is_restarted, self._files)) else {}) | written

    def _check_inputs(self, file: File) -> None:
        """Warn of a file that the pod would wait for, although only a task that starts later can write it."""
        tasks, written = self._pod.tasks, {each.settings.destination for each in self._files}
        is_fetched = any(task.block.has("artifact") or task.block.has("dispatch_payload") for task in tasks)
        if is_fetched or (file.task.starts_late and any(task.role in ("init", "sidecar") for task in tasks)):
            return
        for name in (name for name, path in file.settings.files.items() if path not in written):
            what = f"the pod waits for the file {name}, which nothing writes before the template is rendered"
            file.block.warn("data", what, "write it in a prestart task, or read it in the task's command")

    def _add(self, task: Task, block: Block) -> Variables:
        settings = read_settings(block, task, f"{self._pod.job.id}/{task.block.name}")
        destination = task.environment.constant(block, "destination", block.required("destination"))
        is_env, is_once, data = bool(block.flag("env")), block.flag("once"), block.text("data")
        location = self._storage.locate(destination or "local/_", task, block.at("destination"))
        settings = replace(settings, destination=self._path(location))
        if block.text("source"):
            self._add_from_artifact(File(task, block, location, settings, None), is_env)
            return Variables()
        if not (reading := self._read(task, block, settings, data, is_env)):
            self._storage.files[location] = None
            return Variables()
        outcome = reading.outcome
        paths = {path: self._path(self._storage.locate(path, task, block.at("data"))) for path in outcome.files}
        file = File(task, block, location, replace(settings, files=paths), reading)
        variables = Variables()
        if is_env:
            file, variables = self._variables(file, reading)
        # Ending a batch task would count as its failure, and a rollout would run the job again.
        ends = self._pod.job.type in policies.RUN_TO_COMPLETION and settings.change_mode == "restart"
        may_change = not (is_once or task.runs_once or ends)
        # A rollout is a safer restart than the helper's, but only the helper notices pods and files that change.
        needs_watch = reading.live or outcome.files or (outcome.reads and settings.change_mode != "restart")
        file = replace(file, is_watched=bool(needs_watch and may_change and not is_env))
        restarts = may_change and settings.change_mode == "restart"
        annotation = FOLLOW_ANNOTATION if file.is_watched else RESTART_ANNOTATION if restarts else ""
        self._record(task, block, outcome.reads, annotation, variables.computed_secret)
        if destination is not None:
            self._place(file, reading)
        return variables

    def _read(self, task: Task, block: Block, settings: Template, data: str, is_env: bool) -> Reading | None:
        def lookup(name: str) -> str | None:
            value = task.environment.lookup(name, block.place)
            if value is None and name.startswith("NOMAD_") and not name.startswith("NOMAD_META_"):
                block.warn("data", f"{name} is not set", "set it in env")
            # A Secret must be named before the pod's namespace is known, so a path takes the one that Nomad would use.
            return self._namespace if value == NAMESPACE and _COMPUTED_PATH.search(data) else value

        left, right = settings.delimiters
        meta_or = partial(dispatch.meta_or, self._pod)
        subject = Subject(data, (left, right), lookup, settings.owner, is_env, settings.strict_keys, meta_or)
        return read_template(subject, block, self._pod.job.discovery, self._budget)

    def _variables(self, file: File, reading: Reading) -> tuple[File, Variables]:
        """Choose who sets the variables: the kubelet, a shell or the launcher."""
        if (variables := copied_variables(reading, file.task.environment.variables)) is not None:
            return file, variables
        check_fixed_lines(reading, file.block)
        variables, number = computed_names(reading.outcome), len(self._files)
        settings = replace(file.settings, env_file=self._path(f"{file.task.name}/secrets/.variables-{number}"))
        if can_read_in_shell(file.task, variables):
            return replace(file, settings=replace(settings, for_shell=True)), Variables()
        if can_launch(file.task):
            return replace(file, settings=replace(settings, launcher=LAUNCHER)), Variables()
        if computed := computed_outside(file, reading, variables, self._pod):
            return file, computed
        path = f"{WRITER}/{number}.env"
        for name in variables.values:
            source = Source("fileKeyRef", {"volumeName": SECRETS_VOLUME, "path": path, "key": name}).optional(None)
            variables.values[name] = f"{MARK}{source.path}{MARK}"
        what = "only the pod can compute its variables, and only the image knows which program gets them"
        instead = "name the image's ENTRYPOINT in entrypoint and its CMD in args, or use Kubernetes 1.35 or later"
        file.block.warn("data", what, instead, Code.IMAGE)
        return replace(file, settings=replace(file.settings, env_file=f"/{SECRETS_VOLUME}/{path}")), variables

    def _place(self, file: File, reading: Reading) -> None:
        block, location, outcome = file.block, file.location, reading.outcome
        is_fixed = not outcome.is_computed and not outcome.reads and is_constant(outcome.text)
        is_public = is_fixed and outcome.text and not self._pod.job.options.masks.names_in(outcome.text)
        if is_public and self._storage.volume_of(location) == SECRETS_VOLUME:
            what = "this text is kept in the Job and its pods, for all who may read them"
            block.warn("destination", what, "keep passwords in a Secret, as --secret-var does", Code.NOTE)
        is_unused = reading.subject.is_env and not file.settings.env_file and not self._mentions.is_used(file)
        if is_fixed and is_unused:  # That is not worth an init container.
            self._storage.files[location] = self._inline(file, location, outcome.text, file.settings.mode)
        elif is_fixed:
            if inline := self._inline(file, f"/templates/{location}", outcome.text):
                self._files.append(replace(file, inline=inline))
            else:
                self._storage.files[location] = None
        elif is_unused:
            self._storage.files[location] = None
            what = "the variables are set, but no file is written, as the job does not name it"
            block.warn("destination", what, "put its path in a variable if the task reads it", Code.NOTE)
        else:
            self._files.append(file)

    def _inline(self, file: File, target: str, text: str, mode: int | None = None) -> Json | None:
        return self._storage.inline.mount(file.block.place, target, self._pod.job.discovery.rewrite(text), mode)

    def _add_from_artifact(self, file: File, is_env: bool) -> None:
        block, task = file.block, file.task
        source = task.environment.expand(block.text("source"), block.at("source"))
        is_local = is_constant(source) and not re.match(r"/(?!(local|alloc|secrets)/)", source)
        location = self._storage.locate(source, task, block.at("source")) if is_local else ""
        instead = 'use data = file("...")'
        if is_env or not is_local or not task.block.has("artifact"):
            block.refuse("source", f"{block.text('source')} cannot be read before the pod runs", instead, Code.FILE)
            self._storage.files[file.location] = None
            return
        what = "it is rendered in the pod, where it can read the task's variables but no secrets or services"
        block.warn("source", what, f"if it needs those, {instead}", Code.FILE)
        self._files.append(replace(file, settings=replace(file.settings, text=self._path(location))))

    def _record(self, task: Task, block: Block, reads: Mapping[Read, Use], annotation: str, computed: str = "") -> None:
        """Note the paths that a task reads, and list their objects in an annotation for `stowage var put`."""
        self._pod.job.reads.add(reads, block.place)
        if any(read.store == "vault" for read in reads):
            self._reads_vault.add(task.name)
        if reads and annotation:
            objects = {*map(label_of, reads), *([f"secret/{computed}"] if computed else [])}
            objects.update(self._pod.annotations.get(annotation, "").split())
            self._pod.annotations[annotation] = " ".join(sorted(objects))

    def _owners(self, task: Task) -> list[Block]:
        return [self._pod.job.block, self._pod.group, task.block]

    def _path(self, location: str) -> str:
        """Return the path of a location in the containers that write files."""
        return f"/{self._storage.volume_of(location)}/{location}"
