"""Converts a group block to a group of a Job. Its tasks become the containers of one pod template."""

from dataclasses import dataclass
from typing import get_args

from stowage.api.names import Json
from stowage.importers.naming import legal_names
from stowage.importers.nomad import dispatch, policies, rules, scaling, unsupported
from stowage.importers.nomad.block import Block
from stowage.importers.nomad.hcl.values import Budget, LimitExceeded
from stowage.importers.nomad.pod import container, drivers, environment, lifecycle, logs, resolution, services
from stowage.importers.nomad.pod.artifacts import Artifacts
from stowage.importers.nomad.pod.draft import Job, Pod, Role, Task
from stowage.importers.nomad.pod.environment import Environment, nomad_name
from stowage.importers.nomad.pod.network import Network
from stowage.importers.nomad.pod.storage import Storage
from stowage.importers.nomad.pod.templates import WRITER, Templates
from stowage.importers.nomad.pod.upstreams import Connect
from stowage.importers.pods import NO_LINKS_OR_TOKEN, default_security_context, without_empty

_CONTAINER_FIELDS = ("name", "image", "command", "args", "env", "ports", "resources")


@dataclass(frozen=True)
class ConvertedGroup:
    manifest: Json
    registrations: list[services.Registration]
    pod: Pod


def convert_group(job: Job, group: Block, name: str, only_group: bool, budget: Budget) -> ConvertedGroup | None:
    """Convert a group. If it has no main task that can run, report that and return None."""
    pod = Pod(job, group, name, spec={"securityContext": default_security_context()})
    pod.tasks = _tasks(pod)
    if not any(task.role == "main" for task in pod.tasks):
        group.report.refuse(group.place, "the group is left without a main task", "give it a docker or podman task")
        group.mark_reported()
        return None
    group.report_unsupported(unsupported.GROUP)
    count = scaling.count_of(group)
    pod.replicas = 1 if job.type in policies.ON_EVERY_NODE else count
    network, storage = Network(pod), Storage(pod, count)
    templates = Templates(pod, storage, budget)
    connect, artifacts = Connect(pod, network), Artifacts(pod, storage)
    for task in pod.tasks:
        task.environment.variables |= connect.variables
        templates.define_secrets(task)
        _define_variables(task, pod, network)
        artifacts.add(task)
        templates.add(task)
        try:  # Every task gets a copy of the job's meta and the group's ports, so their total size is limited.
            budget.spend(10 * len(task.environment.variables))
            budget.charge(task.environment.variables)
        except LimitExceeded:
            raise task.block.place.error("the tasks' variables pass the limit of 1 MiB for a Job") from None
    network.configure()
    logs.add_output_files(pod, storage)
    for task in pod.tasks:
        container.configure(task, pod)
        storage.mount_all(task)
    dispatch.add_payload_files(pod, storage)
    registrations = services.register(pod, network, only_group)
    resolution.configure(pod, network)
    for task in pod.tasks:
        container.set_shutdown(task, pod, any(registration.ports for registration in registrations))

    blocks = [task.block for task in sorted(pod.tasks, key=lambda task: task.role != "main")]
    manifest: Json = {
        "name": name,
        "count": count,
        **rules.node_rules([group, *blocks], job.type in policies.ON_EVERY_NODE),
        **policies.group_policies(job.block, group, blocks, job.type),
        "ephemeralDisk": storage.disk,
        "volumeClaimTemplates": list(storage.claims.values()),
        "template": _template(pod, storage, templates, connect, artifacts),
    }
    manifest["update"] |= pod.update
    manifest["restart"] = templates.restart_policy(manifest["restart"])
    return ConvertedGroup(without_empty(manifest), registrations, pod)


def _tasks(pod: Pod) -> list[Task]:
    blocks = pod.group.labelled("task")
    if not blocks and not any(service.has("connect") for service in pod.group.blocks("service")):
        raise pod.group.place.error("a group needs at least one task")
    names = legal_names(["alloc", WRITER, *(block.name for block in blocks)])
    has_leader = True in [block.flag("leader") for block in blocks]
    tasks = []
    for block in blocks:
        if block.name in ("alloc", WRITER):
            raise block.place.error(f"a task cannot be named {block.name}")
        if not drivers.can_run(block, pod.job.options) or not (
            role := lifecycle.role_of(block, pod.job.type, has_leader)
        ):
            block.mark_reported()
        elif not (config := block.block("config")):
            raise block.place.error("a config block with an image or a command is required")
        else:
            tasks.append(Task(block, config, names[block.name], role, Environment(pod.annotations, block.report)))
    return tasks


def _define_variables(task: Task, pod: Pod, network: Network) -> None:
    job, block, variables = pod.job, task.block, task.environment
    variables.variables |= {
        "NOMAD_ALLOC_ID": environment.POD_UID,
        "NOMAD_SHORT_ALLOC_ID": environment.POD_NAME,
        "NOMAD_ALLOC_INDEX": environment.INDEX,
        "NOMAD_ALLOC_NAME": f"{job.id}.{pod.group.name}[{environment.INDEX}]",
        "NOMAD_DC": variables.node_attribute("node.datacenter", block.place) or "",
        "NOMAD_NAMESPACE": _namespace(job),
        "NOMAD_REGION": job.block.text("region", "global"),
        "NOMAD_JOB_ID": job.id,
        "NOMAD_JOB_NAME": job.display_name,
        "NOMAD_GROUP_NAME": pod.group.name,
        "NOMAD_TASK_NAME": block.name,
        "NOMAD_ALLOC_DIR": "/alloc",
        "NOMAD_TASK_DIR": "/local",
        "NOMAD_SECRETS_DIR": "/secrets",
        **container.read_resources(task, job.options),
        **network.variables(task),
    }
    if job.block.has("periodic"):
        variables.variables["NOMAD_JOB_PARENT_ID"] = job.id
    for owner in (job.block, pod.group, block):
        for key, text in owner.mapping("meta").items():
            value = variables.expand(text, owner.at("meta"))
            for spelling in (key, key.upper()):
                variables.define(nomad_name(f"NOMAD_META_{spelling}"), value, owner.at("meta"))
    dispatch.define_variables(task, pod)
    for env in block.blocks("env"):
        for key in env.attributes:
            name = variables.constant(env, key, key) or key
            variables.define(name, variables.expand(env.text(key), env.at(key)), env.at(key))


def _namespace(job: Job) -> str:
    written = job.block.text("namespace", "default")
    return environment.NAMESPACE if job.options.namespace or written == "default" else written


def _template(pod: Pod, storage: Storage, templates: Templates, connect: Connect, artifacts: Artifacts) -> Json:
    containers: dict[Role, list[Json]] = {role: [] for role in get_args(Role)}
    for task in pod.tasks:
        fields = task.container | {"name": task.name, "env": task.environment.entries(task.block.at("env"))}
        if task.role in ("sidecar", "poststop"):
            fields["restartPolicy"] = "Always"
        containers[task.role].append({key: fields[key] for key in _CONTAINER_FIELDS if key in fields} | fields)
    first = containers["poststop"] + containers["sidecar"] + containers["init"]
    writers, later_writers = templates.init_containers()
    spec: Json = {
        # Nomad starts prestart tasks together, so one may well wait for a sidecar. What starts first stops last.
        "initContainers": artifacts.init_containers() + writers + connect.sidecars() + first + later_writers,
        "containers": containers["main"] + containers["follower"] + containers["poststart"],
        "volumes": [{"name": name} | source for name, source in storage.volumes.items()] + storage.inline.volumes(),
        **NO_LINKS_OR_TOKEN,
        **pod.spec,
        "terminationGracePeriodSeconds": pod.stop_seconds + pod.poststop_seconds,
    }
    spec |= {"initContainers": pod.init_containers + spec["initContainers"], "volumes": spec["volumes"] + pod.volumes}
    taken = [container["name"] for container in spec["initContainers"] + spec["containers"]]
    for task in (task for task in pod.tasks if taken.count(task.name) > 1):
        raise task.block.place.error(f"this group needs a container named {task.name}; give the task another name")
    return {"metadata": {"annotations": pod.annotations | storage.inline.annotations}, "spec": without_empty(spec)}
