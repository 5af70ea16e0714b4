"""The same work, asked of Stowage, of Kubernetes' own controllers, of Nomad, and of nobody but the API server."""

import json
import os
import subprocess
import sys
from pathlib import Path

from offline import job, template
from stage import NAMESPACE, ZONE, node_name

from stowage.errors import StowageError
from stowage.kube.resources import JOBS, PODS, Resource
from stowage.sandbox.control_plane import CONTROLLER_MANAGER, SCHEDULER

REQUESTS = {"cpu": "100m", "memory": "64Mi"}
# No pod ever starts here, which must not fail a deployment in the middle of a measurement.
_PATIENT = {"healthyDeadline": "23h", "progressDeadline": "24h"}


class Stowage:
    name, resource = "Stowage", JOBS
    programs, rollout_controllers = ("operator",), ()

    @staticmethod
    def start(stage):
        return stage.operator().start_and_wait()

    @staticmethod
    def workload(name, count, spread, requests=REQUESTS, **rules):
        if spread:
            rules["spreads"] = [{"attribute": "${node.datacenter}"}]
        document = job(name, count, template(name, requests), update=_PATIENT, **rules)
        document["spec"]["replicas"] = document["spec"]["groups"][0].pop("count")
        return document

    @classmethod
    def rollout(cls, name, count, surge, image):
        document = cls.workload(name, count, spread=False)
        document["spec"]["update"] = {"order": "start-first", "maxParallel": surge, "minHealthyTime": "0s"}
        document["spec"]["groups"][0]["template"]["spec"]["containers"][0]["image"] = image
        return JOBS, document

    @staticmethod
    def has_rolled_out(stored):
        conditions = stored["status"].get("conditions", ())
        ready = "Ready", "True", stored["metadata"]["generation"]
        return ready in [(each["type"], each["status"], each["observedGeneration"]) for each in conditions]


class Kubernetes:
    name, resource = "kube-scheduler", Resource("apps/v1", "ReplicaSet", "replicasets")
    programs, rollout_controllers = (CONTROLLER_MANAGER, SCHEDULER), ("deployment", "replicaset")

    @staticmethod
    def start(stage):
        stage.plane.start(SCHEDULER)

    @staticmethod
    def workload(name, count, spread):
        selector = {"matchLabels": {"app": name}}
        rule = {"topologyKey": ZONE, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": selector}
        pod = template(name, REQUESTS, topologySpreadConstraints=[rule] if spread else [])
        spec = {"replicas": count, "selector": selector, "template": pod}
        return {"apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": {"name": name}, "spec": spec}

    @classmethod
    def rollout(cls, name, count, surge, image):
        document = cls.workload(name, count, spread=False) | {"kind": "Deployment"}
        document["spec"]["strategy"] = {"rollingUpdate": {"maxSurge": surge, "maxUnavailable": 0}}
        document["spec"]["template"]["spec"]["containers"][0]["image"] = image
        return Resource("apps/v1", "Deployment", "deployments"), document

    @staticmethod
    def has_rolled_out(stored):
        status = stored["status"]
        counts = {status.get(key) for key in ("replicas", "updatedReplicas", "availableReplicas")}
        is_current = status.get("observedGeneration") == stored["metadata"]["generation"]
        return is_current and counts == {stored["spec"]["replicas"]}


def time_nomad(*arguments):
    """Takes the arguments of `measure` in time_nomad.py, which needs a process of its own, and returns its result."""
    command = [sys.executable, Path(__file__).parent.with_name("time_nomad.py"), json.dumps(arguments)]
    # Nomad's data is in memory, because the etcd that it is compared with does not wait for the disk either.
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"TMPDIR": "/dev/shm"})
    if done.returncode:
        raise StowageError(f"Nomad could not be measured: {done.stderr.strip()[-2000:]}")
    return json.loads(done.stdout)


def bound_pod(name, node, requests=REQUESTS):
    pod = template("bare", requests, nodeName=node)
    return {"apiVersion": "v1", "kind": "Pod", "metadata": pod["metadata"] | {"name": name}, "spec": pod["spec"]}


def ceiling_write(stage):
    """One bare POST for each pod, which names its node. The reply is not parsed."""
    url = stage.plane.server + PODS.path(NAMESPACE)

    async def write(number):
        pod = bound_pod(f"pod-{number}", node_name(number % stage.nodes))
        async with stage.client.session.post(url, json=pod, raise_for_status=True) as reply:
            await reply.read()

    return write
