"""A pod with three services: `a` has its task's probe, `b` has another container's, and `c` has no check."""

from stowage.api.service_checks import SERVICE_CHECKS, CheckedService, encode_services
from stowage.model.times import format_time

STARTED = 1_700_000_000
_CONTAINERS = ("app", "check", "proxy")


def checked_pod():
    services = [CheckedService([label], ["app"], checks) for label, checks in (("a", ["app"]), ("b", ["check"]))]
    services.append(CheckedService(["c"], ["app"], []))
    app, check, proxy = ({"name": name, "image": "app:1"} for name in _CONTAINERS)
    app["ports"] = [{"name": "http", "containerPort": 8080}]
    timing = {"periodSeconds": 10, "failureThreshold": 2, "timeoutSeconds": 1}
    check["readinessProbe"] = {"tcpSocket": {"port": 8080}, **timing}
    metadata = {
        "name": "shop",
        "labels": dict.fromkeys("abc", "true") | {"track": "stable"},
        "annotations": {SERVICE_CHECKS: encode_services(services)},
    }
    spec = {"schedulerName": "stowage", "nodeName": "n1", "containers": [app, check, proxy]}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def status(*unready, down="", restarts=0, ready=True, unready_since=STARTED + 50):
    """Return what a kubelet reports while these containers' probes fail."""
    running = {"running": {"startedAt": format_time(STARTED)}}
    containers = [
        {"name": name, "image": "app:1", "imageID": "", "ready": name not in unready, "restartCount": restarts}
        | {"started": name != down, "state": {"waiting": {}} if name == down else running}
        for name in _CONTAINERS
    ]
    condition = {
        "type": "Ready",
        "status": str(ready and not unready),
        "lastTransitionTime": format_time(unready_since),
    }
    addresses = {"podIP": "10.0.0.7", "podIPs": [{"ip": "10.0.0.7"}, {"ip": "fd00::7"}]}
    return {"phase": "Running", "conditions": [condition], "containerStatuses": containers, **addresses}
