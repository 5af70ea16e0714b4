"""Converts checks to readiness probes, and also to liveness probes where `check_restart` is set.

Where a group's services differ in their checks, each check is the readiness of one container, and an annotation tells
the operator which containers decide each service.
"""

import json
import math
import shlex
from dataclasses import dataclass
from typing import NamedTuple

from stowage.api.names import Json
from stowage.api.service_checks import SERVICE_CHECKS, CheckedService, encode_services
from stowage.importers.findings import Code
from stowage.importers.naming import digest, legal_name
from stowage.importers.nomad import unsupported
from stowage.importers.nomad.block import Block
from stowage.importers.nomad.hcl.values import as_list, as_text
from stowage.importers.nomad.pod.draft import Pod, Task
from stowage.importers.nomad.pod.environment import MARK, is_constant
from stowage.importers.pods import escape, helper_container, without_empty

_MOST_PROBES = 32  # Beyond this, a check gets no container of its own.
_HTTP_KEYS = ("protocol", "path", "method", "header", "body")
_REQUESTS = {"httpGet", "grpc"}
_NEVER = 2**31 - 1  # A failure threshold for a probe that must not restart its container.
_IDLE = "trap 'exit 0' TERM; sleep infinity & wait"


@dataclass(frozen=True, eq=False)
class Check:
    block: Block
    service: str
    task: Task
    action: Json
    readiness: Json
    liveness: Json | None
    gates_rollout: bool


class Served(NamedTuple):
    """A service, and the task that answers for it."""

    name: str
    task: Task | None  # None if the file does not say.
    is_routed: bool
    labels: list[str]  # Those by which Services find it, also on canaries.
    checks: list[Check]


def read_check(block: Block, service: Block, name: str, task: Task, port: int | None) -> Check | None:
    """Convert a check. If it cannot be a probe, report that and return None."""
    block.report_unsupported(unsupported.CHECK)
    # A probe has no name, goes to the pod's address, and never verifies a certificate.
    for key in ("name", "address_mode", "tls_skip_verify"):
        block.consume(key)
    on_update = block.text("on_update", service.text("on_update"))
    interval, timeout = block.seconds("interval") or 10, block.seconds("timeout") or 1
    timing = {"periodSeconds": math.ceil(interval), "timeoutSeconds": math.ceil(timeout)}
    failures, successes = block.integer("failures_before_critical"), block.integer("success_before_passing")
    thresholds = {"failureThreshold": failures or 1, "successThreshold": successes or None}
    restart = _restart(service) | _restart(block)
    if not (action := _action(block, task, port, on_update == "ignore_warnings")):
        block.mark_reported()
        return None
    if on_update == "ignore_warnings" and "httpGet" in action:
        owner = block if block.has("on_update") else service
        owner.warn("on_update", "a probe has no warning state, so an answer of 429 holds up a rollout", "remove it")
    liveness = action | timing | restart if restart.get("failureThreshold") else None
    readiness = action | timing | without_empty(thresholds)
    return Check(block, name, task, action, readiness, liveness, gates_rollout=on_update != "ignore")


def attach(pod: Pod, checks: list[Check], served: list[Served]) -> None:
    """Give the containers their probes."""
    kept, has_exporter = [], False
    for check in sorted(checks, key=lambda each: "tcpSocket" in each.action):  # TCP checks tell least.
        container, report = check.task.container, check.block.report
        if check.task.runs_once:
            report.warn(check.block.place, "a task that runs just once is not probed", "remove the check", Code.NOTE)
            continue
        if check.liveness and not _covers(container.setdefault("livenessProbe", check.liveness), check.action):
            _report_left_out(check, "livenessProbe")
        if not check.gates_rollout and _is_secondary(check, served):
            what = f"a probe would hold up rollouts, so {check.service} keeps a pod that fails this"
            report.warn(check.block.place, what, "give the task a group of its own to change that", Code.NOTE)
        elif _is_exporter(check) and _is_secondary(check, served) and (check.liveness or _probe_at_start(check)):
            what = f"a failure would interrupt the other services, so {check.service} keeps a pod that fails this"
            report.warn(check.block.place, what, "give the task a group of its own to change that", Code.NOTE)
            has_exporter = True
        else:
            kept.append(check)
    tests = _tests(kept, served)
    differ = len({frozenset(tests[check] for check in each.checks if check in tests) for each in served}) > 1
    by_service = differ or has_exporter  # An exporter that crashes must not take the other services with it.
    _follow_on_update(pod, _probe_by_service(pod, tests, served) if by_service else _probe_as_one(pod, kept))


def _probe_as_one(pod: Pod, checks: list[Check]) -> list[Check]:
    """Give the checks the tasks' own readiness probes, and return those that got one."""
    probed = []
    for check in checks:
        if _probe_readiness(check, pod, checks):
            probed.append(check)
        elif "tcpSocket" in check.action and not check.liveness and _probe_at_start(check):
            what = f"{check.task.block.name} has its readinessProbe from another check, so this runs only at its start"
            check.block.report.warn(check.block.place, what, "test both in one script or endpoint", Code.NOTE)
        else:
            _report_left_out(check, "readinessProbe")
    return probed


def _probe_by_service(pod: Pod, tests: dict[Check, str], served: list[Served]) -> list[Check]:
    """Give each distinct check a container's readiness probe, and return those that got one."""
    containers: dict[str, str] = {}  # By the test.
    probed = []
    for check in sorted(tests, key=lambda each: "exec" not in each.action):  # A script can run only in its task.
        if (test := tests[check]) in containers:
            probed.append(check)
        elif check.task.container.setdefault("readinessProbe", check.readiness) is check.readiness:
            containers[test] = check.task.name
            probed.append(check)
        elif "exec" not in check.action and len(containers) < _MOST_PROBES:
            containers[test] = _add_prober(pod, check, test)
            probed.append(check)
        else:
            _report_left_out(check, "readinessProbe")
    running = [task.name for task in pod.tasks if not task.runs_once]
    services = [
        CheckedService(
            each.labels,
            [each.task.name] if each.task and not each.task.runs_once else running,
            # A check that was left out has its task's probe in its place.
            sorted({containers.get(tests[check], check.task.name) for check in each.checks if check in tests}),
        )
        for each in served
    ]
    pod.annotations[SERVICE_CHECKS] = encode_services(services)
    return probed


def _tests(checks: list[Check], served: list[Served]) -> dict[Check, str]:
    """Give each check a text that is equal for those which test the same."""
    tests = {each: json.dumps([each.action, each.task.name if "exec" in each.action else ""]) for each in checks}
    for own in ([check for check in each.checks if check in tests] for each in served):
        # A TCP check adds nothing to a request of the same service to the same port.
        requests = {each.action[kind]["port"]: tests[each] for each in own for kind in each.action.keys() & _REQUESTS}
        for check in (each for each in own if "tcpSocket" in each.action):
            tests[check] = requests.get(check.action["tcpSocket"]["port"], tests[check])
    return tests


def _add_prober(pod: Pod, check: Check, test: str) -> str:
    """Add a sidecar that does nothing but carry the check's probe, and return its name."""
    name = f"check-{legal_name(check.service, 40)}-{digest(test)}"
    fields = {
        "command": ["sh", "-c"],
        "restartPolicy": "Always",
        "readinessProbe": check.readiness,
        "resources": {"requests": {"cpu": "1m", "memory": "4Mi"}, "limits": {"memory": "32Mi"}},
    }
    pod.init_containers.append(helper_container(name, "", [_IDLE]) | fields)
    return name


def _probe_readiness(check: Check, pod: Pod, checks: list[Check]) -> bool:
    """Make the check a readiness probe, if one is free. Any container can probe a port, as they share the network."""
    spare = [task for task in pod.tasks if task.role == "main" and all(each.task is not task for each in checks)]
    return any(
        _covers(task.container.setdefault("readinessProbe", check.readiness), check.action)
        for task in (check.task, *(() if "exec" in check.action else spare))
    )


def _report_left_out(check: Check, field: str) -> None:
    what = f"{check.task.block.name} has its one {field} from another check"
    check.block.report.warn(check.block.place, what, "test both in one script or endpoint")


def _is_exporter(check: Check) -> bool:
    """Whether the check is of a task that serves metrics. A failed scrape does no harm, unlike a failed request."""
    words = (check.service, check.task.name, check.task.container.get("image", ""))
    return any("exporter" in word for word in words) or check.action.get("httpGet", {}).get("path") == "/metrics"


def _is_secondary(check: Check, served: list[Served]) -> bool:
    """Whether the check is of a task that only helps another, as an exporter beside a routed application does."""
    if check.task.role == "sidecar" or any(each.is_routed for each in served if each.task is check.task):
        return False
    own = [each for each in served if each.name == check.service]
    others = [each for each in served if each.task and each.task is not check.task]
    has_main = any(each.task and each.task.role == "main" for each in others)
    helps = any(each.is_routed for each in others) or (has_main and check.task.role != "main")
    return helps and all(each.task is check.task for each in own)


def _probe_at_start(check: Check) -> bool:
    """Keep the pod from being ready until the check has passed once. Return whether the container could take that."""
    container = check.task.container
    # A startup probe suspends the liveness probe, and a sidecar's holds up the tasks that it may be waiting for.
    if "livenessProbe" in container or check.task.role == "sidecar":
        return False
    timing = {key: check.readiness[key] for key in ("periodSeconds", "timeoutSeconds")}
    probe = check.action | timing | {"failureThreshold": _NEVER}
    return not check.gates_rollout or _covers(container.setdefault("startupProbe", probe), check.action)


def _follow_on_update(pod: Pod, probed: list[Check]) -> None:
    """A rollout waits for all of a pod's probes, or for none."""
    ignored = [check for check in probed if not check.gates_rollout]
    if not ignored or pod.job.type not in ("service", "system"):
        return
    if len(ignored) == len(probed):
        pod.update["healthCheck"] = "task_states"
        return
    for check in ignored:
        what = "a failing probe holds up a rollout, as another check of the group has to"
        check.block.warn("on_update", what, 'use update.health_check = "task_states"')


def _covers(probe: Json, action: Json) -> bool:
    if "tcpSocket" in action:
        port = action["tcpSocket"]["port"]
        return any(probe.get(kind, {}).get("port") == port for kind in ("httpGet", "grpc", "tcpSocket"))
    return all(probe.get(kind) == value for kind, value in action.items())


def _restart(owner: Block) -> Json:
    if not (block := owner.block("check_restart")):
        return {}
    block.consume("ignore_warnings")  # A probe has no warning state.
    grace = block.seconds("grace")
    fields = {"failureThreshold": block.integer("limit"), "initialDelaySeconds": grace and math.ceil(grace)}
    return {key: value for key, value in fields.items() if value}


def _action(block: Block, task: Task, port: int | None, passes_warning: bool) -> Json | None:
    kind = block.required("type").lower()
    if kind not in ("http", "tcp", "grpc", "script"):
        raise block.at("type").error(f"must be http, tcp, grpc or script, not {kind!r}")
    for key in _HTTP_KEYS if kind == "script" else ("command", "args"):
        if block.consume(key):
            block.warn(key, f"has no effect on a {kind} check", "remove it", Code.NOTE)
    if kind == "script":
        return {"exec": {"command": _script(block, task, passes_warning)}}
    if port is None:
        block.report.refuse(block.place, f"a {kind} check needs a port", "name one of the network block", Code.INVALID)
        return None
    protocol, path = block.text("protocol", "http").upper(), task.environment.constant(block, "path")
    service, method = block.text("grpc_service"), block.text("method", "GET").upper()
    headers = [
        (name, task.environment.constant(header, name, as_text(value)))
        for header in block.blocks("header")
        for name in header.attributes
        for value in header.get(name, lambda texts: list(map(as_text, as_list(texts)))) or ()
    ]
    unsupported_keys = [key for key in ("body", "grpc_use_tls") if block.consume(key)]
    for key in unsupported_keys + (["method"] if method not in ("GET", "HEAD") else []):
        block.warn(key, "a probe cannot send this, so it only opens the port", "use a script check")
        kind = "tcp"
    if kind == "grpc":
        return {"grpc": without_empty({"port": port, "service": service})}
    if kind == "tcp" or path is None:
        return {"tcpSocket": {"port": port}}
    request = {
        "path": path or "/",
        "port": port,
        "scheme": "HTTPS" if protocol == "HTTPS" else None,
        "httpHeaders": [{"name": name, "value": value} for name, value in headers if value is not None],
    }
    return {"httpGet": without_empty(request)}


def _script(block: Block, task: Task, passes_warning: bool) -> list[str]:
    """Build a probe's command. The kubelet fills in no runtime values there, so a shell reads them from variables."""
    place, environment = block.at("args"), task.environment
    written = (block.required("command"), *block.texts("args"))
    words = [environment.translate_hosts(environment.expand(word, place)) for word in written]
    if all(map(is_constant, words)) and not passes_warning:
        return list(map(escape, words))

    def quoted(word: str) -> str:
        parts = word.split(MARK)
        variables = [environment.for_kubelet(MARK + path + MARK, place)[2:-1] for path in parts[1::2]]
        parts[0::2] = (shlex.quote(text) if text else "" for text in parts[0::2])
        parts[1::2] = (f'"${{{name}}}"' for name in variables)
        return "".join(parts) or "''"

    line = " ".join(map(quoted, words))
    return ["sh", "-c", escape(f"{line}; [ $? -le 1 ]" if passes_warning else f"exec {line}")]  # 1 is a warning.
