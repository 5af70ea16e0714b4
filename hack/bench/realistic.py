"""Nodes, jobs and pod statuses as large as those of a production cluster."""

import hashlib

import offline
from stage import ZONE, node_name

_PROXY_PORT, _PORT = 15021, 8080


def node(number, now):
    name, zone = node_name(number), f"dc{number % 3}"
    labels = {
        ZONE: zone,
        "topology.kubernetes.io/region": "west",
        "kubernetes.io/os": "linux",
        "kubernetes.io/arch": "amd64",
        "beta.kubernetes.io/os": "linux",
        "beta.kubernetes.io/arch": "amd64",
        "node.kubernetes.io/instance-type": "m6i.4xlarge",
        "cloud.example.com/node-group": f"general-{zone}",
        "cloud.example.com/capacity-type": "on-demand",
        "cloud.example.com/image": "linux-2026-01-15",
    }
    document = offline.node(name, {"cpu": "16", "memory": "64Gi", "ephemeral-storage": "200Gi"}, labels)
    states = {"MemoryPressure": "False", "DiskPressure": "False", "PIDPressure": "False", "Ready": "True"}
    times = {"lastHeartbeatTime": now, "lastTransitionTime": now}
    document["status"] |= {
        "conditions": [{"type": kind, "status": state, "reason": "Kubelet", **times} for kind, state in states.items()],
        "addresses": [{"type": "InternalIP", "address": f"10.0.{number // 250}.{number % 250 + 1}"}],
        "nodeInfo": {"operatingSystem": "linux", "architecture": "amd64", "kernelVersion": "6.12.40"},
        "images": [{"names": [_image_id(f"image-{each}")], "sizeBytes": 10**8} for each in range(20)],
    }
    return document | {"apiVersion": "v1"}


def job(name, count):
    """Its pods have a sidecar, twelve variables, probes, two volumes, a toleration and a preferred anti-affinity."""
    near = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": name}}}
    apart = {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 50, "podAffinityTerm": near}]}
    labels = {"app": name, "app.kubernetes.io/name": name, "app.kubernetes.io/version": "2.14.3", "team": "payments"}
    annotations = {"prometheus.io/scrape": "true", "prometheus.io/port": str(_PORT), "checksum/config": _hash(name)}
    spec = {
        "containers": [
            _container("app", "250m", "512Mi", 8) | _serving(_PORT),
            _container("proxy", "50m", "64Mi", 4) | _serving(_PROXY_PORT),
        ],
        "volumes": [
            {"name": "config", "configMap": {"name": name}},
            {"name": "tmp", "emptyDir": {"medium": "Memory"}},
        ],
        "tolerations": [{"key": "dedicated", "operator": "Equal", "value": "services", "effect": "NoSchedule"}],
        "affinity": {"podAntiAffinity": apart},
        "securityContext": {"runAsNonRoot": True, "fsGroup": 1000, "seccompProfile": {"type": "RuntimeDefault"}},
    }
    template = {"metadata": {"labels": labels, "annotations": annotations}, "spec": spec}
    # Most of these pods never start, which must not fail a deployment.
    update = {"minHealthyTime": "0s", "healthyDeadline": "23h", "progressDeadline": "24h"}
    return offline.job(name, count, template, update=update, spreads=[{"attribute": "${node.datacenter}"}])


def running_status(pod, now):
    """What a kubelet reports once the pod is ready."""

    def report(container):
        return {
            "name": container["name"],
            "image": container["image"],
            "imageID": _image_id(container["name"]),
            "containerID": f"containerd://{_hash(pod['metadata']['uid'] + container['name'])}",
            "ready": True,
            "started": True,
            "restartCount": 0,
            "state": {"running": {"startedAt": now}},
            "resources": container["resources"],
            "allocatedResources": container["resources"]["requests"],
            "volumeMounts": [{key: each[key] for key in ("name", "mountPath")} for each in container["volumeMounts"]],
        }

    kinds = ("PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled")
    return {
        "phase": "Running",
        "startTime": now,
        "hostIP": "10.0.0.1",
        "hostIPs": [{"ip": "10.0.0.1"}],
        "podIP": "10.128.0.1",
        "podIPs": [{"ip": "10.128.0.1"}],
        "conditions": [{"type": kind, "status": "True", "lastTransitionTime": now} for kind in kinds],
        "containerStatuses": list(map(report, pod["spec"]["containers"])),
    }


def _container(name, cpu, memory, variables):
    return {
        "name": name,
        "image": f"registry.example.com/payments/{name}:2.14.3",
        "env": [
            {"name": f"SETTING_{each}", "value": f"https://backend-{each}.example.com"} for each in range(variables)
        ],
        "resources": {"requests": {"cpu": cpu, "memory": memory}, "limits": {"memory": memory}},
        "volumeMounts": [{"name": volume, "mountPath": f"/mnt/{volume}"} for volume in ("config", "tmp")],
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
    }


def _serving(port):
    probes = {f"{kind}Probe": {"httpGet": {"path": f"/{kind}", "port": port}} for kind in ("readiness", "liveness")}
    return {"ports": [{"name": f"http-{port}", "containerPort": port}], **probes}


def _image_id(name):
    return f"registry.example.com/payments/{name}@sha256:{_hash(name)}"


def _hash(text):
    return hashlib.sha256(text.encode()).hexdigest()
