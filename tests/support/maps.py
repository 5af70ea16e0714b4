"""Clusters to draw, and commands that keep running."""

import json
import signal
import subprocess
import sys
from contextlib import contextmanager

from stowage.api import names
from tests.support.live.waiting import wait_for
from tests.support.objects import foreign_pod, node


def located(name, datacenter, rack, **fields):
    return node(name, labels={names.DATACENTER_LABEL: datacenter, "rack": rack}, **fields)


def allocation(name, node_name, workload="web", *, explanation=None, **fields):
    """A ready pod of a Job."""
    labels = {names.WORKLOAD_LABEL: workload, names.KIND_LABEL: "Job"}
    pod = foreign_pod(name, node_name, labels=labels, schedulerName=names.SCHEDULER_NAME, **fields)
    pod["metadata"]["annotations"] = {names.EXPLANATION_ANNOTATION: json.dumps(explanation)} if explanation else {}
    pod["status"]["conditions"] = [{"type": "Ready", "status": "True"}]
    return pod


def owned(pod, job="web"):
    """Makes it a pod of the Job in the namespace default, which must have no UID of its own."""
    owner = {"apiVersion": names.API_VERSION, "kind": "Job", "name": job, "uid": f"Job/default/{job}"}
    return pod | {"metadata": pod["metadata"] | {"ownerReferences": [owner | {"controller": True}]}}


def waiting(pod, message):
    condition = {"type": "PodScheduled", "status": "False", "message": message}
    return pod | {"status": {"phase": "Pending", "conditions": [condition]}}


def save_snapshot(folder, *documents):
    path = folder / "snapshot.json"
    path.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": documents}))
    return path


def start(*arguments, **options):
    # A test run that was started in the background would hand on its deafness to SIGINT.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        return subprocess.Popen([sys.executable, "-m", "stowage", *map(str, arguments)], **options)
    finally:
        signal.signal(signal.SIGINT, before)


@contextmanager
def running(folder, *arguments, env=None):
    """Gives a function that returns the whole lines printed so far, once there is one. Ends it as Ctrl-C would."""
    out, err = folder / "stdout", folder / "stderr"
    with out.open("w") as stdout, err.open("w") as stderr:
        process = start(*arguments, stdout=stdout, stderr=stderr, env=env)
    try:
        wait_for(lambda: "\n" in out.read_text() or process.poll() is not None, "the first line")
        assert process.poll() is None, err.read_text()
        yield lambda: out.read_text().split("\n")[:-1]
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 130
        assert "Traceback" not in err.read_text()
    finally:
        process.kill()
        process.wait()
