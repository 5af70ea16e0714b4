"""One test's view of the shared control plane: a namespace of its own, and no nodes until it adds them."""

import functools
import os
import subprocess
import sys

import yaml

from stowage.api.names import WORKLOAD_LABEL
from stowage.kube.client import MERGE_PATCH, ApiError
from stowage.kube.resources import NAMESPACES, NODES, PODS, Resource
from stowage.sandbox.control_plane import SERVICE_ACCOUNTS
from stowage.sandbox.simulated import behavior, nodes
from tests.support.live.waiting import scaled, wait_for


def condition(thing, kind):
    """The condition of this type on any object, or an empty dict."""
    return next((each for each in thing.get("status", {}).get("conditions") or () if each["type"] == kind), {})


def is_ready(thing):
    return condition(thing, "Ready").get("status") == "True"


def name_of(thing):
    return thing if isinstance(thing, str) else thing["metadata"]["name"]


@functools.cache
def served_kinds(plane):
    """Each Resource that the API server has, with the lower-case names that stand for it."""
    groups = plane.api.run(plane.api.client.get("/apis"))["groups"]
    kinds = {}
    for version in ["v1", *(group["preferredVersion"]["groupVersion"] for group in groups)]:
        group = version.rpartition("/")[0]
        for each in plane.api.run(plane.api.client.get(f"/apis/{version}" if group else "/api/v1"))["resources"]:
            if "/" not in each["name"]:
                bare = [each["name"], each["kind"].lower()]
                names = {*each.get("shortNames", ()), *(f"{name}.{group or 'v1'}" for name in bare)}
                resource = Resource(version, each["kind"], each["name"], each["namespaced"])
                # Events are served by two groups; their bare names mean the core one.
                kinds[resource] = names - {"ev"} if group == "events.k8s.io" else names | set(bare)
    return kinds


class Cluster:
    """A `kind` is a Resource or a name as kubectl takes it: "pods", "stsvc", "stjob", "NodeLabel", "svc".

    Calls go straight to the API server and raise ApiError. They work in the test's namespace, unless `namespace`
    names another, or is "" for all.
    """

    def __init__(self, plane, namespace, folder):
        self.plane = plane
        self.client = plane.api.client
        self.run = plane.api.run
        self.namespace = self.add_namespace(namespace)
        self.kubeconfig = folder / "kubeconfig"
        config = yaml.safe_load(plane.kubeconfig.read_text())
        config["contexts"][0]["context"]["namespace"] = self.namespace
        self.kubeconfig.write_text(yaml.safe_dump(config))

    # Objects

    def resource(self, kind):
        if isinstance(kind, Resource):
            return kind
        for _ in range(2):
            if found := [resource for resource, names in served_kinds(self.plane).items() if kind.lower() in names]:
                break
            served_kinds.cache_clear()  # The test may have added a CRD.
        if len(found) != 1:
            choices = [f"{each.plural}.{each.api_version.split('/')[0]}" for each in found]
            raise ValueError(f"{kind!r} must name one kind, but names {choices}")
        return found[0]

    def path(self, kind, name="", subresource="", namespace=None):
        return self.resource(kind).path(self.namespace if namespace is None else namespace, name_of(name), subresource)

    def get(self, kind, name, *, namespace=None):
        """None if there is no such object."""
        return self.run(self.client.find(self.path(kind, name, namespace=namespace)))

    def list(self, kind, labels="", *, fields="", namespace=None):
        selectors = {"labelSelector": labels, "fieldSelector": fields}
        return self.run(self.client.items(self.path(kind, namespace=namespace), selectors))

    def create(self, manifest):
        return self.run(self.client.create(self._path_of(manifest, ""), manifest))

    def apply(self, *manifests):
        """Server-side apply of YAML text, dicts or lists of them. Returns the stored object, or a list of several."""
        documents = []
        for each in manifests:
            documents += (
                yaml.safe_load_all(each) if isinstance(each, str) else [each] if isinstance(each, dict) else each
            )
        params = {"fieldManager": "tests", "fieldValidation": "Strict", "force": "true"}
        options = {"params": params, "content_type": "application/apply-patch+yaml"}
        stored = [
            self.run(self.client.call("PATCH", self._path_of(document, name_of(document)), document, **options))
            for document in documents
            if document
        ]
        return stored[0] if len(stored) == 1 else stored

    def patch(self, kind, name, body, *, subresource="", namespace=None):
        """A merge patch, or a JSON patch if `body` is a list."""
        content_type = MERGE_PATCH if isinstance(body, dict) else "application/json-patch+json"
        params = {"fieldManager": "tests", "fieldValidation": "Strict"}
        path = self.path(kind, name, subresource, namespace)
        return self.run(self.client.call("PATCH", path, body, params=params, content_type=content_type))

    def delete(self, kind, name, *, force=False, namespace=None):
        """Does not wait. `force` skips the grace period, but not finalizers."""
        options = {"gracePeriodSeconds": 0} if force else {}
        return self.run(self.client.call("DELETE", self.path(kind, name, namespace=namespace), options))

    def _path_of(self, manifest, name):
        group = manifest["apiVersion"].split("/")[0]
        kind = self.resource(f"{manifest['kind']}.{group}")
        kind = Resource(manifest["apiVersion"], kind.kind, kind.plural, kind.namespaced)
        return self.path(kind, name, namespace=manifest["metadata"].get("namespace"))

    def add_namespace(self, name, labels=None):
        """Ready for pods on return. Its name ends in a random suffix, since deleted namespaces linger."""
        metadata = {"generateName": f"{name}-", "labels": labels or {}}
        name = name_of(self.run(self.client.create(NAMESPACES.path(), {"metadata": metadata})))
        try:
            self.run(self.client.create(SERVICE_ACCOUNTS.path(name), {"metadata": {"name": "default"}}))
        except ApiError as error:
            if error.code != 409:
                raise
        return name

    # Programs

    @property
    def env(self):
        """For a subprocess that should reach this cluster, and find its kubectl."""
        return {
            **os.environ,
            "KUBECONFIG": str(self.kubeconfig),
            "KUBECACHEDIR": str(self.plane.folder.path.parent / "kubectl-cache"),
            "PATH": f"{self.plane.kubectl.parent}{os.pathsep}{os.environ['PATH']}",
        }

    def kubectl(self, *args, input=None, check=True):
        """The real kubectl. Returns the CompletedProcess, with text output."""
        return run_program([self.plane.kubectl, *args], input=input, check=check, env=self.env)

    def stowage(self, *args, input=None, check=True):
        return run_program([sys.executable, "-m", "stowage", *args], input=input, check=check, env=self.env)

    # Simulated nodes

    def add_node(self, name, cpu="4", memory="8Gi", labels=None, taints=(), *, pods=110, resources=None, wait=True):
        """Returns the Node once it is schedulable. For many, pass `wait=False` and call `wait_for_nodes`."""
        amounts = {
            key: str(value) for key, value in {"cpu": cpu, "memory": memory, "pods": pods, **(resources or {})}.items()
        }
        node = self.create(nodes.manifest(name, labels=labels, resources=amounts, taints=taints))
        return self._schedulable(name) if wait else node

    def add_fleet(self, count=9):
        """The nodes of `stowage sandbox up`: four in dc1, three in dc2 and two in dc3."""
        for node in nodes.sample_nodes(count):
            self.create(node)
        return self.wait_for_nodes()

    def wait_for_nodes(self):
        return [self._schedulable(node) for node in self.list(NODES) if not behavior.is_down(node)]

    def node_down(self, name):
        """Returns once the node is Ready=Unknown."""
        self.patch(NODES, name, behavior.node_patch(down=True))
        wait_for(
            lambda: condition(self.get(NODES, name), "Ready")["status"] == "Unknown", f"{name_of(name)} to be down"
        )

    def node_up(self, name):
        self.patch(NODES, name, behavior.node_patch(down=False))
        return self._schedulable(name)

    def _schedulable(self, name):
        def probe():
            node = self.get(NODES, name)
            assert nodes.is_schedulable(node), (node["spec"], condition(node, "Ready"))
            return node

        return wait_for(probe, f"{name_of(name)} to be schedulable")

    # Pods

    def pods(self, workload=None, *, live=False, namespace=None):
        """A workload's pods, or all, by name. `live` leaves out the finished and the terminating."""
        labels = f"{WORKLOAD_LABEL}={name_of(workload)}" if workload else ""
        return [pod for pod in self.list(PODS, labels, namespace=namespace) if not live or _is_live(pod)]

    def wait_for_ready_pods(self, workload, count, timeout=60):
        """Returns the live pods, once there are exactly `count` and all are ready."""

        def probe():
            pods = self.pods(workload, live=True)
            seen = {name_of(pod): (pod["spec"].get("nodeName"), is_ready(pod)) for pod in pods}
            assert len(pods) == count, seen
            assert all(map(is_ready, pods)), seen
            return [pods]

        return wait_for(probe, f"{count} ready pods of {workload}", timeout)[0]

    def add_pod(self, name, node=None, *, requests=None, labels=None, annotations=None, **spec):
        """Somebody else's pod, which Stowage does not schedule. Further arguments are fields of its spec."""
        container = {"name": "main", "image": "example", "resources": {"requests": requests or {}}}
        metadata = {"name": name, "labels": labels or {}, "annotations": annotations or {}}
        spec = {"containers": [container], "nodeName": node and name_of(node), **spec}
        return self.create({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})

    def tell_pod(self, pod, what, **fields):
        """Makes a pod run, unready, crash, fail or finish. For templates there is `behavior.annotations`."""
        namespace = None if isinstance(pod, str) else pod["metadata"]["namespace"]
        return self.patch(PODS, pod, behavior.pod_patch(what, **fields), namespace=namespace)


def _is_live(pod):
    return "deletionTimestamp" not in pod["metadata"] and pod["status"]["phase"] not in ("Succeeded", "Failed")


def run_program(command, *, input=None, check=True, env=None):
    __tracebackhide__ = True
    command = [str(word) for word in command]
    done = subprocess.run(command, input=input or "", env=env, capture_output=True, text=True, timeout=scaled(150))
    if check and done.returncode:
        raise AssertionError(f"{' '.join(command)} exited with {done.returncode}:\n{done.stdout}{done.stderr}")
    return done
