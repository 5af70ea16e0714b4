"""What test pods run. Only this image is on the nodes, and none can be pulled."""

from tests.support.live.cluster import name_of
from tests.support.live.waiting import scaled

IMAGE = "busybox:e2e"
PORT = 8080


def shell(script, *arguments, cpu="10m", **fields):
    """A container that runs `script`. Further arguments are fields of the container."""
    # A container's first process gets only the signals that it handles.
    command = ["sh", "-c", f'trap "exit 0" TERM; ({script}) & wait $!', *arguments]
    return {"name": "main", "image": IMAGE, "command": command, "resources": {"requests": {"cpu": cpu}}, **fields}


def web(text="hello", *, linger=0, **options):
    """Answers every request with the line "POD NODE TEXT". It serves `linger` seconds more once told to stop."""
    facts = {"POD": "metadata.name", "NODE": "spec.nodeName"}
    return shell(
        f'echo "$POD $NODE $0" >/tmp/index.html; echo "serving $0"; httpd -f -p {PORT} -h /tmp',
        text,
        env=[{"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}} for name, path in facts.items()],
        readinessProbe={
            "httpGet": {"path": "/", "port": PORT},
            "periodSeconds": scaled(1),
            "timeoutSeconds": scaled(5),
        },
        **({"lifecycle": {"preStop": {"sleep": {"seconds": linger}}}} if linger else {}),
        **options,
    )


def reply_of(pod, text="hello"):
    return f"{name_of(pod)} {pod['spec']['nodeName']} {text}"


def template(container, **spec):
    """A pod template. Further arguments are fields of its spec."""
    return {"spec": {"containers": [container], "terminationGracePeriodSeconds": 10, **spec}}


def job(name, container, count=1, *, group=None, **spec):
    """A Stowage Job of one group. `group` holds more fields of the group, and further arguments those of the Job."""
    groups = [{"name": "main", "count": count, "template": template(container), **(group or {})}]
    return _workload("Job", name, {"groups": groups, **spec})


def service(name, container, replicas=1, **spec):
    """A Stowage Service."""
    return _workload("Service", name, {"replicas": replicas, "template": template(container), **spec})


def _workload(kind, name, spec):
    return {"apiVersion": "stowage.dev/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec}
