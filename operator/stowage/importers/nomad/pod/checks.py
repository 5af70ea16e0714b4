"""Converts checks to readiness probes, and also to liveness probes where `check_restart` is set."""

import math
from dataclasses import dataclass

from stowage.api.names import Json
from stowage.importers.findings import Code
from stowage.importers.nomad import unsupported
from stowage.importers.nomad.block import Block
from stowage.importers.nomad.hcl.values import as_list, as_text
from stowage.importers.nomad.pod.draft import Task
from stowage.importers.pods import escape, without_empty

_HTTP_KEYS = ("protocol", "path", "method", "header", "body")


@dataclass(frozen=True)
class Check:
    block: Block
    task: Task
    action: Json
    readiness: Json
    liveness: Json | None


def read_check(block: Block, service: Block, task: Task, port: int | None) -> Check | None:
    """Convert a check. If it cannot be a probe, report that and return None."""
    block.report_unsupported(unsupported.CHECK)
    # A probe has no name, goes to the pod's address, and never verifies a certificate.
    for key in ("name", "address_mode", "tls_skip_verify"):
        block.consume(key)
    if block.text("on_update", service.text("on_update")) == "ignore":
        block.warn("on_update", "a failing probe holds up a rollout", 'use update.health_check = "task_states"')
    interval, timeout = block.seconds("interval") or 10, block.seconds("timeout") or 1
    timing = {"periodSeconds": math.ceil(interval), "timeoutSeconds": math.ceil(timeout)}
    failures, successes = block.integer("failures_before_critical"), block.integer("success_before_passing")
    thresholds = {"failureThreshold": failures or 1, "successThreshold": successes or None}
    restart = _restart(service) | _restart(block)
    if not (action := _action(block, task, port)):
        block.mark_reported()
        return None
    liveness = action | timing | restart if restart.get("failureThreshold") else None
    return Check(block, task, action, action | timing | without_empty(thresholds), liveness)


def attach(checks: list[Check]) -> None:
    """Give the containers their probes. Each has one probe of a kind, so TCP checks, which tell least, come last."""
    for check in sorted(checks, key=lambda each: "tcpSocket" in each.action):
        container, report = check.task.container, check.block.report
        if check.task.runs_once:
            report.warn(check.block.place, "a task that runs just once is not probed", "remove the check", Code.NOTE)
            continue
        for field, probe in (("readinessProbe", check.readiness), ("livenessProbe", check.liveness)):
            if probe and not _covers(container.setdefault(field, probe), check.action):
                what = f"{check.task.block.name} has its one {field} from another check"
                report.warn(check.block.place, what, "test both in one script or endpoint")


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


def _action(block: Block, task: Task, port: int | None) -> Json | None:
    kind = block.required("type").lower()
    if kind not in ("http", "tcp", "grpc", "script"):
        raise block.at("type").error(f"must be http, tcp, grpc or script, not {kind!r}")
    for key in _HTTP_KEYS if kind == "script" else ("command", "args"):
        if block.consume(key):
            block.warn(key, f"has no effect on a {kind} check", "remove it", Code.NOTE)
    if kind == "script":
        words = [task.environment.constant(block, "args", w) for w in (block.required("command"), *block.texts("args"))]
        return None if None in words else {"exec": {"command": [escape(word or "") for word in words]}}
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
