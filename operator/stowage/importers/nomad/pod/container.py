"""Converts a task to a container."""

import math
import re

from stowage.api.names import Json, is_label_key
from stowage.importers.findings import Code
from stowage.importers.naming import legal_name
from stowage.importers.nomad import unsupported
from stowage.importers.nomad.block import Block
from stowage.importers.nomad.dispatch import image_with_meta
from stowage.importers.nomad.pod import lifecycle, programs, signals, users
from stowage.importers.nomad.pod.draft import Pod, Task
from stowage.importers.nomad.pod.drivers import runs_program
from stowage.importers.nomad.pod.environment import is_constant
from stowage.importers.options import ImportOptions
from stowage.importers.pods import SHUTDOWN_DELAY, is_image, without_empty
from stowage.importers.routes.labels import is_route_label

_DEFAULT_MHZ = 100
_DEFAULT_MEMORY = 300
_DEFAULT_KILL_TIMEOUT = 5
_DEVICES = {"nvidia": "nvidia.com/gpu", "amd": "amd.com/gpu", "intel": "gpu.intel.com/i915", "gpu": "nvidia.com/gpu"}
# The capabilities that containerd grants by default, and these do not.
_NOT_IN_DOCKER_DRIVER = ("NET_RAW",)
_NOT_IN_PODMAN = ("AUDIT_WRITE", "MKNOD", "NET_RAW")
_AS_IN_EVERY_POD = {"userns_mode": "host", "userns": "host", "cgroupns": "private", "os": "linux"}
_SECURITY_OPTIONS: dict[str, Json] = {
    "no-new-privileges": {"allowPrivilegeEscalation": False},
    "no-new-privileges=true": {"allowPrivilegeEscalation": False},
    "no-new-privileges=false": {},
    "label=disable": {"seLinuxOptions": {"type": "spc_t"}},
    "seccomp=unconfined": {"seccompProfile": {"type": "Unconfined"}},
    "apparmor=unconfined": {"appArmorProfile": {"type": "Unconfined"}},
}


def read_resources(task: Task, options: ImportOptions) -> dict[str, str]:
    """Set the container's resources, and return the NOMAD_* variables that describe them."""
    block = task.block.block("resources") or Block("resources", None, task.block.place, task.block.report)
    block.report_unsupported(unsupported.RESOURCES)
    cores, mhz = block.integer("cores"), block.integer("cpu")
    if cores and mhz:
        raise block.place.error("a task takes cpu or cores, not both")
    mhz = cores * options.mhz_per_core if cores else mhz or _DEFAULT_MHZ
    memory, most = block.integer("memory") or _DEFAULT_MEMORY, block.integer("memory_max", least=-1)
    most = max(most or 0, task.config.integer("memory_hard_limit") or 0) or most or memory
    if 0 < most < memory:
        raise block.at("memory_max").error(f"must be at least the memory, {memory}")
    cpu = f"{math.ceil(mhz * 1000 / options.mhz_per_core)}m"
    caps_cpu = task.config.flag("cpu_hard_limit") or cores
    limits = {"cpu": cpu if caps_cpu else None, "memory": f"{most}Mi" if most > 0 else None}
    resources = {"requests": {"cpu": cpu, "memory": f"{memory}Mi"}, "limits": without_empty(limits) | _devices(block)}
    task.container["resources"] = without_empty(resources)
    variables = {"NOMAD_CPU_LIMIT": str(mhz), "NOMAD_MEMORY_LIMIT": str(memory)}
    return variables | ({"NOMAD_MEMORY_MAX_LIMIT": str(most)} if most > memory else {})


def configure(task: Task, pod: Pod) -> None:
    """Fill in the task's container. Call this after its variables are defined."""
    config = task.config
    losses = {key: loss for key, loss in unsupported.TASK.items() if key != "logs" or not pod.keeps_output}
    task.block.report_unsupported(losses)
    for key in (key for key, value in _AS_IN_EVERY_POD.items() if config.attributes.get(key) == value):
        del config.attributes[key]
    config.report_unsupported(unsupported.DRIVER)
    # These are judged with the patches, which may bring a pull secret, or the number of a user.
    config.consume("auth")
    context = without_empty(users.ids_of(task)) | _privileges(config, task.block.text("driver"))
    fields = programs.container_fields(task, pod) if runs_program(task.block) else _image_fields(task, pod)
    task.container |= without_empty(fields | {"securityContext": context})
    lifecycle.wrap_command(task)
    _report_identities(task.block)
    _set_pod_fields(task, pod)


def _image_fields(task: Task, pod: Pod) -> Json:
    config, environment = task.config, task.environment

    def words(key: str, texts: list[str]) -> list[str]:
        return [environment.word(text, config.at(key)) for text in texts]

    # Docker's command follows the image's entry point, as `args` does in Kubernetes.
    entrypoint = lifecycle.entrypoint_of(config)
    command = words("entrypoint", entrypoint or [])
    arguments = words("command", [*filter(None, [config.text("command")])]) + words("args", config.texts("args"))
    if entrypoint == []:
        command, arguments = arguments[:1], arguments[1:]
        if not command:
            what = "with an empty entry point and no command there is nothing to run, so the image's own is kept"
            config.warn("entrypoint", what, "name the program in command", Code.INVALID)
    folders = [environment.constant(config, key) for key in ("work_dir", "working_dir")]
    return {
        "image": image_with_meta(task, pod.job) or _image(task),
        "imagePullPolicy": "Always" if config.flag("force_pull") else None,
        "command": command,
        "args": arguments,
        "workingDir": folders[0] or folders[1],
        "stdin": config.flag("interactive") or None,
        "tty": config.flag("tty") or None,
    }


def _image(task: Task) -> str:
    written = task.config.required("image")
    image = task.environment.constant(task.config, "image") or written
    name = re.sub(r"^(docker|https?)://", "", image.strip())
    if image.startswith(("oci-archive:", "docker-archive:")):
        task.config.refuse("image", "an image cannot be loaded from a file", "push it to a registry", Code.IMAGE)
    elif "${" in image and image == task.environment.expand(written, task.config.at("image")):
        task.config.refuse("image", f"{image} refers to something that is not set", "use a variable", Code.IMAGE)
    elif "${" not in name and not is_image(name):
        instead = "write NAME:TAG, and see that its variables are set"
        task.config.refuse("image", f"{name!r} is not an image", instead, Code.IMAGE)
    return name


def _devices(resources: Block) -> dict[str, str]:
    counts: dict[str, int] = {}
    for device in resources.labelled("device"):
        device.report_unsupported(unsupported.DEVICE)
        count, parts = device.integer("count"), device.name.split("/")
        if parts[0] not in _DEVICES or parts[1:2] not in ([], ["gpu"]):
            device.report.refuse(
                device.place, "no resource is known for it", "request its device plugin's resource", Code.CLUSTER
            )
            continue
        name = _DEVICES[parts[0]]
        if len(parts) > 2:
            device.report.refuse(
                device.place, "a device's model cannot be chosen", "use a constraint on a node label", Code.CLUSTER
            )
        elif len(parts) == 1:
            device.report.warn(device.place, f"taken to mean {name}", "name the vendor, as in amd/gpu", Code.NOTE)
        counts[name] = counts.get(name, 0) + (1 if count is None else count)
    return {name: str(count) for name, count in counts.items()}


def default_privileges() -> Json:
    """Return the securityContext of a container that Stowage adds to the tasks."""
    return {"capabilities": {"drop": list(_NOT_IN_DOCKER_DRIVER)}}


def _privileges(config: Block, driver: str) -> Json:
    add, drop = ([name.upper().removeprefix("CAP_") for name in config.texts(key)] for key in ("cap_add", "cap_drop"))
    if not config.flag("privileged") and "ALL" not in add + drop:
        drop += _NOT_IN_PODMAN if driver.endswith("podman") else _NOT_IN_DOCKER_DRIVER
    # What is both added and dropped stays in Docker, and would go in Kubernetes.
    drop = [name for name in dict.fromkeys(drop) if name not in add]
    context = {
        "privileged": config.flag("privileged") or None,
        "readOnlyRootFilesystem": config.flag("readonly_rootfs") or None,
        "capabilities": without_empty({"add": add, "drop": drop}),
    }
    options = [("security_opt", option) for option in config.texts("security_opt")]
    options += [("selinux_opts", f"label={option}") for option in config.texts("selinux_opts")]
    options += [("apparmor_profile", f"apparmor={name}") for name in filter(None, [config.text("apparmor_profile")])]
    for key, option in options:
        fields = _SECURITY_OPTIONS.get(option.replace(":", "=", 1))
        if profile := re.fullmatch(r"apparmor[=:](?!unconfined$)([\w.-]+)", option):
            config.warn(key, f"AppArmor must have {profile[1]}", "load it on the nodes", Code.CLUSTER)
            context["appArmorProfile"] = {"type": "Localhost", "localhostProfile": profile[1]}
        elif fields is None or (context["privileged"] and "allowPrivilegeEscalation" in fields):
            config.refuse(key, f"{option} is left out", "set it in the container's securityContext")
        else:
            context |= fields
    return without_empty(context)


def _report_identities(task: Block) -> None:
    for identity in task.blocks("identity"):
        what, instead = "Nomad's workload identity is not issued", "use a projected ServiceAccount token"
        if identity.flag("env") or identity.flag("file"):
            task.report.refuse(identity.place, what, instead)
        else:  # The task itself never saw it.
            task.report.warn(identity.place, what, instead, Code.NOTE)
        identity.mark_reported()


def set_shutdown(task: Task, pod: Pod, takes_requests: bool) -> None:
    block = task.block
    written = [seconds for each in (block, pod.group) if (seconds := each.seconds("shutdown_delay")) is not None]
    # A sidecar needs no delay of its own, since it is stopped after the main tasks.
    usual = SHUTDOWN_DELAY if takes_requests and task.role in ("main", "follower") else 0
    delay = math.ceil(sum(written)) if written else usual
    timeout = block.seconds("kill_timeout")
    seconds = math.ceil(_DEFAULT_KILL_TIMEOUT if timeout is None else timeout)
    if hook := signals.pre_stop_hook(task, pod, 0 if task.runs_once else delay, seconds):
        task.container["lifecycle"] = {"preStop": hook}
    if task.role == "poststop":
        pod.poststop_seconds += lifecycle.POSTSTOP_SECONDS + seconds
    else:
        pod.stop_seconds = max(pod.stop_seconds, delay + seconds)


def _set_pod_fields(task: Task, pod: Pod) -> None:
    config = task.config
    for key, field in (("pid_mode", "hostPID"), ("ipc_mode", "hostIPC")):
        if (mode := config.text(key, "private")) == "host":
            pod.spec[field] = True
        elif mode not in ("private", "shareable"):
            config.refuse(key, f"{mode} is not carried over", "use shareProcessNamespace; a pod shares IPC anyway")
    _add_init_process(task, pod)
    _set_runtime(config, pod)
    groups = [users.number_of(name) for name in config.texts("group_add")]
    pod.extend("securityContext", "supplementalGroups", [group for group in groups if group is not None])
    for name, value in config.mapping("sysctl").items():
        if name.startswith("net.") and pod.spec.get("hostNetwork"):
            config.refuse("sysctl", f"{name} would change the node's network", "set it on the node")
        else:
            what = "kubelets refuse most sysctls by default"
            config.warn("sysctl", what, "list it in their allowedUnsafeSysctls", Code.CLUSTER)
            pod.extend("securityContext", "sysctls", [{"name": name, "value": value}])
    # A router's labels become routes. In the pod template, a changed one would replace the pods.
    labels = {name: value for name, value in config.mapping("labels").items() if not is_route_label(name)}
    for name, written in labels.items():
        value = task.environment.expand(written, config.at("labels"))
        is_free = is_label_key(name) and "stowage.dev/" not in name and is_constant(value)
        if not is_free or pod.annotations.setdefault(name, value) != value:
            what = f"{name} cannot be kept as an annotation of the pod"
            config.warn("labels", what, "pass it in a variable", Code.NOTE)


def _add_init_process(task: Task, pod: Pod) -> None:
    """In a pod that shares its processes, the pause container is process 1 and reaps zombies, as Docker's init does."""
    if not task.config.flag("init") or any(each.config.text("pid_mode") == "host" for each in pod.tasks):
        return
    if all(each.config.flag("init") or each.role == "init" for each in pod.tasks):
        pod.spec["shareProcessNamespace"] = True
    else:  # Another task may have to be process 1.
        what = "no init process is added, since that would change the group's other tasks"
        task.config.warn("init", what, "set init in all of them, or put one such as tini in the image", Code.IMAGE)


def _set_runtime(config: Block, pod: Pod) -> None:
    if (runtime := config.text("runtime", "runc")) == "runc":
        return
    if pod.spec.setdefault("runtimeClassName", name := legal_name(runtime)) == name:
        what = f"the whole pod runs with the RuntimeClass {name}"
        config.warn("runtime", what, "create it, or name another in runtimeClassName with a patch", Code.CLUSTER)
    else:
        config.refuse("runtime", "a pod has only one runtime", "give this task a group of its own")
