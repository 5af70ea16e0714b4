"""Checks a converted job. It marks no key as read that the importer has not."""

import re
from collections.abc import Sequence
from typing import Any

from stowage.api.names import Json
from stowage.importers.findings import Code, InputError
from stowage.importers.losses import containers
from stowage.importers.losses.containers import Converted
from stowage.importers.losses.hosts import Reference, containers_of, texts_of
from stowage.importers.losses.node_calls import on_node_finding
from stowage.importers.losses.plumbing import CONNECT_GATEWAY, CSI_PLUGIN, Plumbing, plumbing_of, report_plumbing
from stowage.importers.losses.routers import check_virtual_host
from stowage.importers.losses.tasks import check_needs, plumbing_of_task
from stowage.importers.nomad.block import Block
from stowage.importers.nomad.pod.draft import Job, Pod, Task
from stowage.importers.nomad.pod.logs import report_sidecar
from stowage.importers.patches import apply_patches
from stowage.importers.routes.labels import is_route_label

_AGENT_PORTS = {4646: "Nomad", 8500: "Consul", 8501: "Consul", 8502: "Consul", 8600: "Consul"}
# Nomad sets these variables and Stowage does not.
_UNSET = re.compile(
    r"\$\{?(NOMAD_(?:JOB_PARENT_ID|CPU_CORES|PARENT_CGROUP|UNIX_ADDR|UPSTREAM_\w+|"
    r"ALLOC_(?:IP|ADDR|INTERFACE)_\w+))"
)
_NOMAD_FILES = re.compile(r"/secrets/api\.sock\b")


def check_job(job: Job, pods: Sequence[Pod], manifest: Json) -> None:
    spec = apply_patches([manifest], job.options.patches)[0]["spec"]
    groups = {group["name"]: group for group in spec["groups"]}
    _check_plumbing(job, pods)
    for pod in (each for each in pods if each.name in groups):
        group = groups[pod.name]
        report_sidecar(pod, group["template"]["spec"])
        for task in pod.tasks:
            if container := containers.container_named(group, task.name):
                converted = Converted(
                    group, container, task.block.place, list(task.block.all_texts()), job.block.report
                )
                _check_task(task, converted)
                check_needs(task, pod, converted)
                _check_addresses(converted, task.near_calls)
                containers.check_new_volumes(converted)
                containers.check_image(converted)
                if not any(is_route_label(text) for text, _ in pod.group.all_texts()):
                    check_virtual_host(converted, task.name)


def error_without_container(job: Block, what: str, instead: str) -> InputError:
    """Make the error for a job that has no task to run. If the job is plumbing, it names the replacement."""
    tasks = [task for group in _children(job, "group") for task in _children(group, "task")]
    main = [_plumbing(task) for task in tasks if not task.has("lifecycle")] if tasks else [CONNECT_GATEWAY]
    if main and main[0] and all(main):
        return job.place.error(f"{what}, and it {main[0].what}", main[0].instead, Code.PLUMBING)
    return job.place.error(what, instead, Code.LOST)


def _check_plumbing(job: Job, pods: Sequence[Pod]) -> None:
    def is_plumbing(group: Block) -> bool:
        """Whether all main tasks are. The others only help those."""
        tasks = [task for task in _children(group, "task") if task.name not in job.options.skip]
        return all(_plumbing(task) for task in tasks if not task.has("lifecycle"))

    found = [
        (plumbing, task.block.place, (pod.group if is_plumbing(pod.group) else task.block).name)
        for pod in pods
        for task in pod.tasks
        if (plumbing := _plumbing(task.block))
    ]
    groups = [group for group in _children(job.block, "group") if group.name not in job.options.skip]
    report_plumbing(found, all(map(is_plumbing, groups)), job.block.report)


def _plumbing(task: Block) -> Plumbing | None:
    if task.has("csi_plugin"):
        return CSI_PLUGIN
    programs = [body.get("image") or body.get("command") for body in _bodies(task, "config")]
    mounts = [text for text, place in task.all_texts() if re.search(r"config\.(volumes|mounts?)\b", place.path)]
    program = str(programs[0]) if programs else ""
    return plumbing_of_task(task, program, (text for text, _ in task.all_texts())) or plumbing_of(program, mounts)


def _check_task(task: Task, converted: Converted) -> None:
    container, report = converted.container, converted.report
    if task.config.consume("auth"):
        what = "registry credentials are not copied"
        if converted.group["template"]["spec"].get("imagePullSecrets"):
            task.config.warn("auth", f"{what}, and the pod's imagePullSecrets are used instead", code=Code.NOTE)
        else:
            task.config.refuse("auth", what, "add imagePullSecrets with a patch in a settings file", Code.SECRET)
    for logging in _bodies(task.config, "logging"):
        containers.check_log_driver(logging.get("type") or logging.get("driver"), task.config.at("logging"), report)
    defined = {each["name"] for each in container["env"]}
    for variable, text in texts_of(converted.group["template"], container):
        for match in _UNSET.finditer(text):
            # environment.py reports ${...} in the job's own strings.
            if match[1] not in defined and not variable and not match[0].startswith("${NOMAD_UPSTREAM"):
                report.warn(converted.place_of(match[1]), f"{match[1]} is not set in the container", "set it in env")
        if path := _NOMAD_FILES.search(text):
            what = f"nothing is written to {path[0]}, which Nomad's agent fills"
            report.warn(converted.place_of(path[0].rpartition("/")[2]), what, "use Kubernetes' API")


def _check_addresses(converted: Converted, near_calls: list[tuple[str, int]]) -> None:
    """Warn of calls to the node, where Nomad has its agents and the ports of other jobs."""
    template, references = converted.group["template"], converted.references()
    containers.check_hosts(converted, ())
    ports = [port for each in containers_of(template) for port in each.get("ports", ())]
    on_host = template["spec"].get("hostNetwork")
    open_ports = {
        "status.podIP": {port["containerPort"] for port in ports},
        "status.hostIP": {port["containerPort"] if on_host else port.get("hostPort") for port in ports},
    }
    fields = {
        f"$({each['name']})": each.get("valueFrom", {}).get("fieldRef", {}).get("fieldPath")
        for each in converted.container["env"]
    }
    fields |= {field: field for field, _ in near_calls}
    references += [Reference(field, port, True) for field, port in near_calls]
    fields |= {host: "status.hostIP" for host, field in fields.items() if field == "spec.nodeName"}
    texts = " ".join(text for _, text in texts_of(template, converted.container))
    for host, port, is_certain in references:
        place, field = converted.place_of(f":{port}"), fields.get(host)
        is_near = field in open_ports or host in ("localhost", "127.0.0.1")
        is_foreign = port and port not in open_ports["status.podIP"]
        if is_near and is_foreign and port in _AGENT_PORTS:
            what = f"port {port} is that of {_AGENT_PORTS[port]}'s agent, which is not on the node"
            converted.report.warn(place, what, "use Services, or the program's Kubernetes mode")
        elif port and field in open_ports and port not in open_ports[field]:
            what = f"port {port} is called at the node's address, where this job does not open it"
            if field == "status.podIP" and not on_host:
                what = f"port {port} is called at NOMAD_IP_*, which is the pod's address here and not the node's"
                converted.report.warn(place, what, "call its Service by name", Code.NAME)
            else:
                converted.report.add(on_node_finding(place, what, port))
        # Another mention of the number may tell the program itself to listen there.
        elif port and is_near and on_host and is_certain and is_foreign and texts.count(str(port)) == 1:
            what = f"port {port} is called on the node, where this job does not open it"
            converted.report.add(on_node_finding(place, what, port))


def _children(block: Block, kind: str) -> list[Block]:
    return [child for child in block.children if child.kind == kind]


def _bodies(block: Block, kind: str) -> list[dict[str, Any]]:
    """Return the attributes of the blocks of a kind. One that nothing has read may still be an attribute."""
    value = block.attributes.get(kind)
    written = [each for each in (value if isinstance(value, list) else [value]) if isinstance(each, dict)]
    return written + [child.attributes for child in _children(block, kind)]
