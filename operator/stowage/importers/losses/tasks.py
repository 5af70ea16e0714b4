"""Checks what a converted task needs from its image or its node, and recognises tasks that serve the node itself."""

import posixpath
import re
from collections.abc import Iterable

from stowage.importers.findings import Code
from stowage.importers.losses.containers import Converted
from stowage.importers.losses.hosts import texts_of
from stowage.importers.losses.plumbing import Plumbing
from stowage.importers.nomad.block import Block
from stowage.importers.nomad.pod import logs, programs, users
from stowage.importers.nomad.pod.draft import Pod, Task
from stowage.importers.nomad.pod.drivers import WITHOUT_IMAGE, runs_program
from stowage.importers.nomad.pod.template_launcher import without_launcher
from stowage.importers.nomad.policies import ON_EVERY_NODE

# Where a command begins, in a script or on a command line.
_START = r"(?:^|[;&|(`]|\b(?:sudo|exec|then|do|if)\s|\s-c\s)[ \t]*(?:[\w/.-]{0,200}/)?"
_CHORES = {
    r"(docker|podman)\s+(\w+\s+)?prune|nomad\s+system\s+gc|docker-gc": Plumbing(
        "clears away old containers and images", "leave that to the kubelet"
    ),
    r"journalctl\s+--vacuum": Plumbing("trims the node's journal", "set SystemMaxUse in the nodes' journald.conf"),
    r"node[_-]exporter": Plumbing("measures the node", "install the Helm chart prometheus-node-exporter"),
    r"consul\s+connect\s+(proxy|envoy)": Plumbing("is a proxy of Consul Connect", "call the upstream's Service"),
    r"(nomad\s+operator|consul)\s+snapshot": Plumbing("backs up Nomad or Consul", "back up etcd, or install Velero"),
}
_NODE_TOOLS = re.compile(
    _START + r"(systemctl|journalctl|service|reboot|shutdown|apt|apt-get|yum|dnf|u?mount|fstrim|modprobe|sysctl|df|"
    r"ip6?tables|nft|ufw|zfs|zpool|btrfs|smartctl|useradd|docker(?:-compose)?|podman|nomad|consul)(?=\s|$)",
    re.MULTILINE,
)
_NODE_PATH = re.compile(
    r"(?<![\w/.:})~*-])/(?:mnt|media|srv|opt|home|root|data|nfs|backups?|var/(?:lib|log|www|backups)|usr/local|etc)"
    r"(?:/[\w.-]+)+"
)
_IN_EVERY_IMAGE = re.compile(r"/etc/(hosts|hostname|resolv\.conf|passwd|os-release|ssl/certs.*)")
_DNS_SERVER = re.compile(r"\bdnsmasq\b|\bcoredns\b")
_LOG_SHIPPER = re.compile(r"\b(vector|promtail|alloy|fluent-?bit|fluentd|filebeat|logstash|rsyslog|log-?shipper)\b")
_SHIPS_OUTPUT = Plumbing(
    "ships the output of a node's tasks from Nomad's directory, which is not on the node",
    "install a log collector's Helm chart, which reads /var/log/pods",
)


def plumbing_of_task(task: Block, program: str, texts: Iterable[str]) -> Plumbing | None:
    """Recognise a task whose work Kubernetes does another way. `program` is its image or its command."""
    texts = list(texts)
    if _LOG_SHIPPER.search(program) and any(map(logs.reads_output_of_node, texts)):
        return _SHIPS_OUTPUT
    if _DNS_SERVER.search(program) and any(re.search(r"[#:@ ]8600\b", text) for text in texts):
        return Plumbing("forwards DNS queries to Consul", "leave that to CoreDNS, which knows the Services")
    if task.attributes.get("driver") in WITHOUT_IMAGE and (config := task.block("config")):
        line = _command_line(config)
        return next((each for pattern, each in _CHORES.items() if re.search(f"{_START}({pattern})", line, re.M)), None)
    return None


def check_needs(task: Task, pod: Pod, converted: Converted) -> None:
    _check_user(task, converted)
    _check_devices(task, converted)
    for text, place in converted.written:
        if logs.reads_output_of_node(text):
            what = "it reads tasks' output from Nomad's directory, which is not on the node"
            converted.report.warn(place, what, "collect /var/log/pods, or read /alloc/logs within their group")
    if runs_program(task.block):
        _check_program(task, pod, converted)


def _check_user(task: Task, converted: Converted) -> None:
    pod_context = converted.group["template"]["spec"].get("securityContext", {})
    context = pod_context | converted.container.get("securityContext", {})
    if missing := [field for field, number in users.ids_of(task).items() if number is None and field not in context]:
        what = f"a container's user is a number, not {users.user_of(task)}"
        instead = f"look up its UID in the image, and write it here or as {' and '.join(missing)} in a patch"
        task.block.refuse("user", what, instead, Code.IMAGE)
    groups = set(task.config.texts("group_add"))
    if any(users.number_of(name) is None for name in groups) and len(context.get("supplementalGroups", ())) < len(
        groups
    ):
        instead = "look up their GIDs, and write them here or as supplementalGroups in a patch"
        task.config.refuse("group_add", "a container's groups are numbers", instead, Code.IMAGE)


def _check_devices(task: Task, converted: Converted) -> None:
    if not (task.config.attributes.get("devices") or task.config.blocks("devices")) or task.config.flag("privileged"):
        return
    before, after = (each["resources"].get("limits", {}) for each in (task.container, converted.container))
    if added := [name for name in after if "/" in name and name not in before]:
        task.config.warn("devices", f"the plugin of {added[0]} provides the devices instead", code=Code.NOTE)
    else:
        what = "only a privileged container can open a node's device"
        instead = "install a device plugin, such as generic-device-plugin, and request its resource with a patch"
        task.config.refuse("devices", what, instead, Code.CLUSTER)


def _check_program(task: Task, pod: Pod, converted: Converted) -> None:
    """Report what a program took from its node, which a container does not see."""
    block, driver = task.block, task.block.text("driver")
    line = _command_line(task.config)
    scripts = [each.text("data") for each in block.blocks("template") if _is_script(each)]
    tool = _NODE_TOOLS.search("\n".join([line, *scripts]))
    if driver == "raw_exec" and (tool or pod.job.type in ON_EVERY_NODE):
        does = (
            f"it runs {tool[1]}, which acts on"
            if tool
            else "it runs on every node, and whatever it does there is done to"
        )
        instead = "do that in the nodes' own setup, or in a privileged pod that mounts what it needs"
        block.warn("driver", f"{does} its container here, and not the node", instead)
    elif tool and tool[1] in ("nomad", "consul", "docker", "podman"):
        block.warn("driver", f"it runs {tool[1]}, whose agent is not on the node", "use Kubernetes' API")
    mounted = [mount["mountPath"] for mount in converted.container["volumeMounts"]]
    texts = [text for _, text in texts_of(converted.group["template"], converted.container)]
    # Under `exec` a task saw only the node's system folders.
    seen = ("/",) if driver == "raw_exec" else ("/etc/", "/usr/")
    for path in dict.fromkeys(match[0] for text in (*texts, *scripts) for match in _NODE_PATH.finditer(text)):
        is_there = _IN_EVERY_IMAGE.fullmatch(path) or any(f"{path}/".startswith(f"{each}/") for each in mounted)
        if path.startswith(seen) and not is_there:
            what = f"{path} is a path in the container here, and not on the node"
            instead = "put it in the image of --exec-image, or mount a volume there"
            converted.report.warn(converted.place_of(path), what, instead, Code.FILE)
    program = without_launcher(converted.container["command"])[0]
    if posixpath.basename(program) != "sh" and not program.startswith(programs.TASK_DIRECTORY + "/"):
        block.warn("driver", f"{program} comes from the image of --exec-image", "see that it has that", Code.NOTE)


def _is_script(template: Block) -> bool:
    return template.text("data").lstrip().startswith("#!") or template.text("destination").endswith(".sh")


def _command_line(config: Block) -> str:
    return " ".join([config.text("command"), *config.texts("args")])
