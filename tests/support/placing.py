"""Builders and shortcuts for tests of where pods go. No time passes here: for that there is `World`."""

from collections import Counter

from stowage.cluster.snapshot import Snapshot
from stowage.scheduler.evaluate import evaluate
from stowage.whatif import simulation
from tests.support.objects import group, job, node, template

NOW = 1_800_000_000.0
HOST, ZONE = "kubernetes.io/hostname", "topology.kubernetes.io/zone"
REQUIRED, PREFERRED = (f"{form}DuringSchedulingIgnoredDuringExecution" for form in ("required", "preferred"))


def cluster(*documents, **options):
    """Takes objects and lists of them."""
    return Snapshot((one for each in documents for one in (each if isinstance(each, list) else [each])), **options)


def zones(**sizes):
    """`zones(a=2, b=1)` is the nodes a1, a2 and b1."""
    return [node(f"{zone}{n + 1}", labels={ZONE: zone}) for zone, size in sizes.items() for n in range(size)]


def app(count=1, name="web", *, cpu="100m", pod=None, namespace="default", claims=(), **spec):
    """A Job of one group whose pods have the label app=NAME. `pod` holds fields of their spec."""
    pods = template(cpu=cpu, labels={"app": name}, **(pod or {}))
    extra = {"volumeClaimTemplates": list(claims)} if claims else {}
    document = job(name, group(count=count, template=pods, **extra), **spec)
    document["metadata"]["namespace"] = namespace
    return document


def plan_for(snapshot, document):
    workload = snapshot.put(document).new
    assert not workload.problem, workload.problem
    return evaluate(snapshot, workload, NOW)


def run(snapshot, document):
    """Plans, and carries the plan out. New pods run at once; stopped ones stay terminating."""
    known = snapshot.workload(
        document["kind"], document["metadata"].get("namespace", "default"), document["metadata"]["name"]
    )
    plan = plan_for(snapshot, {**document, "status": known.status if known else {}})
    simulation.carry_out(snapshot, plan, NOW)
    for placement in plan.place:
        if not placement.waits_for:
            simulation.start(snapshot, placement.pod, NOW)
    return plan


def per_node(plan):
    return Counter(placement.node for placement in plan.place)


def per_zone(plan):
    """For the nodes that `zones` makes."""
    return Counter(placement.node[0] for placement in plan.place)


def feasible_nodes(snapshot, document):
    """Where the workload's first pod could go: each node is tried by pinning the pod's choice to it."""
    return {name for name in snapshot.nodes if name in per_node(plan_for(snapshot, _preferring(document, name)))}


def _preferring(document, name):
    affinity = {"attribute": "${node.unique.name}", "value": name, "weight": 100}
    return {**document, "spec": {**document["spec"], "affinities": [affinity]}}


def selecting(app_name, key=HOST, **fields):
    return {"topologyKey": key, "labelSelector": {"matchLabels": {"app": app_name}}, **fields}


def attracted(*terms):
    return {"affinity": {"podAffinity": {REQUIRED: list(terms)}}}


def repelled(*terms):
    return {"affinity": {"podAntiAffinity": {REQUIRED: list(terms)}}}


def skew(app_name="web", key=ZONE, max_skew=1, when="DoNotSchedule", **fields):
    return {"topologySpreadConstraints": [selecting(app_name, key, maxSkew=max_skew, whenUnsatisfiable=when, **fields)]}


def node_term(key, operator, *values):
    return {"matchExpressions": [{"key": key, "operator": operator, **({"values": list(values)} if values else {})}]}


def listening(port, cpu="100m", **fields):
    """Fields of a pod's spec."""
    container = template(cpu=cpu)["spec"]["containers"][0]
    return {"containers": [container | {"ports": [{"containerPort": 80, "hostPort": port, **fields}]}]}


def mounting(*claims):
    return {"volumes": [{"name": name, "persistentVolumeClaim": {"claimName": name}} for name in claims]}


def namespace(name, labels=None):
    labels = {"kubernetes.io/metadata.name": name, **(labels or {})}
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}}


def quota(hard, used=None, name="team", **spec):
    status = {"hard": hard, "used": used or {}}
    return {"kind": "ResourceQuota", "metadata": {"name": name}, "spec": {"hard": hard, **spec}, "status": status}


def budget(app_name, allowed, name=None):
    return {
        "kind": "PodDisruptionBudget",
        "metadata": {"name": name or app_name},
        "spec": {"selector": {"matchLabels": {"app": app_name}}},
        "status": {"disruptionsAllowed": allowed},
    }


def storage_class(name="disks", provisioner="kubernetes.io/no-provisioner", mode="WaitForFirstConsumer", **fields):
    return {
        "apiVersion": "storage.k8s.io/v1",
        "kind": "StorageClass",
        "metadata": {"name": name},
        "provisioner": provisioner,
        "volumeBindingMode": mode,
        **fields,
    }


def volume(name, on=None, size="1Gi", *, key=HOST, labels=None, **spec):
    """`on` is the value of `key` on the nodes that can reach it."""
    if on:
        spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": [node_term(key, "In", on)]}}
    spec = {"storageClassName": "disks", "accessModes": ["ReadWriteOnce"], "capacity": {"storage": size}, **spec}
    return {
        "apiVersion": "v1",
        "kind": "PersistentVolume",
        "metadata": {"name": name, "labels": labels or {}},
        "spec": {"csi": {"driver": "disks.example.com", "volumeHandle": name}, **spec},
        "status": {"phase": "Available"},
    }


def claim_template(name="data", size="1Gi", **spec):
    requests = {"requests": {"storage": size}}
    spec = {"storageClassName": "disks", "accessModes": ["ReadWriteOnce"], "resources": requests, **spec}
    return {"metadata": {"name": name}, "spec": spec}


def claim(name="data", bound_to=None, size="1Gi", **spec):
    document = claim_template(name, size, **spec, **({"volumeName": bound_to} if bound_to else {}))
    status = {"phase": "Bound" if bound_to else "Pending"}
    return {"apiVersion": "v1", "kind": "PersistentVolumeClaim", **document, "status": status}


def tracks_capacity(tracks=True):
    metadata, spec = {"name": "disks.example.com"}, {"storageCapacity": tracks}
    return {"apiVersion": "storage.k8s.io/v1", "kind": "CSIDriver", "metadata": metadata, "spec": spec}


def capacity(node_name, size, **fields):
    return {
        "apiVersion": "storage.k8s.io/v1",
        "kind": "CSIStorageCapacity",
        "metadata": {"name": node_name, "namespace": "kube-system"},
        "storageClassName": "disks",
        "nodeTopology": {"matchLabels": {HOST: node_name}},
        "capacity": size,
        **fields,
    }


def attach_limit(node_name, count, driver_name="disks.example.com"):
    driver = {"name": driver_name, "nodeID": node_name, "allocatable": {"count": count}}
    metadata = {"name": node_name}
    return {"apiVersion": "storage.k8s.io/v1", "kind": "CSINode", "metadata": metadata, "spec": {"drivers": [driver]}}
