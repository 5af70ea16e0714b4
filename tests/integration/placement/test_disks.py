"""The operator and two agents on a real API server, the agents with the chart's rights. The test plays the kubelets."""

import asyncio
import os
import ssl
import sys
import tempfile
from pathlib import Path

import pytest
import yaml
from grpclib.client import Channel, UnaryUnaryMethod
from grpclib.exceptions import GRPCError

from stowage.disks import csi, transfer
from stowage.disks.leases import Peer
from stowage.kube.resources import EVENTS, LEASES, PODS, SERVICES
from stowage.model.disks import read_disk_lease
from stowage.sandbox.processes import LOOPBACK, Process
from tests.support.chart import render
from tests.support.live.cluster import name_of
from tests.support.live.waiting import wait_for, wait_until_equal
from tests.support.objects import node_label, service


class Node:
    """An agent, and the kubelet's side of its socket."""

    def __init__(self, name, folder, kubeconfig, namespace):
        self.name, self.folder = name, folder / name
        self.socket = csi.socket_paths(self.folder)[0]
        command = [sys.executable, "-m", "stowage", "disk-agent", f"--kubeconfig={kubeconfig}", "-n", namespace]
        command += [f"--node={name}", f"--address={LOOPBACK}", "--port=0", "--patience=1s", "--check-period=200ms"]
        command += [f"--folder={self.folder}", f"--kubelet-folder={self.folder}"]
        self.log = folder / f"{name}.log"
        self.process = Process(name, command, self.log, dict(os.environ))

    def start(self):
        self.socket.unlink(missing_ok=True)
        self.process.start()
        return self

    def ready(self):
        self.process.wait_until(self.socket.exists)

    def mount(self, pod):
        context = [csi.Entry(csi.POD_UID, pod["metadata"]["uid"])]
        self._call("NodePublishVolume", csi.PublishRequest(str(self._target(pod)), context))
        return self._target(pod).resolve()

    def unmount(self, pod):
        self._call("NodeUnpublishVolume", csi.UnpublishRequest(str(self._target(pod))))

    def copies(self):
        return list((self.folder / "copies").iterdir())

    def _target(self, pod):
        return self.folder / pod["metadata"]["uid"]

    def _call(self, name, request):
        async def call():
            async with Channel(path=str(self.socket), codec=csi.Codec()) as channel:
                await UnaryUnaryMethod(channel, f"/csi.v1.Node/{name}", type(request), csi.Empty)(request)

        asyncio.run(call())


class Site:
    def __init__(self, cluster, namespace, nodes):
        self.cluster, self.namespace, self.nodes = cluster, namespace, nodes

    def start(self, name="web", **disk):
        self.cluster.apply(service(name, 1, ephemeralDisk={"size": "1Mi", **disk}, reschedule={"delay": "1s"}))
        return self.pod(name)

    def pod(self, name="web", after=None):
        def probe():
            old = after and after["metadata"]["uid"]
            pods = [pod for pod in self.cluster.pods(name, live=True) if pod["metadata"]["uid"] != old]
            return pods[0]["spec"]["nodeName"] and self.lease(pods[0]) and pods[0]

        return wait_for(probe, f"a pod of {name} with a disk")

    def replace(self, pod):
        self.cluster.delete(PODS, pod)
        return self.pod(pod["metadata"]["labels"]["stowage.dev/workload"], after=pod)

    def move(self, pod):
        """The nodes are a and b, and pods start on a."""
        self.cluster.apply(node_label("b", availability="active"), node_label("a", availability="drain"))
        return self.pod(pod["metadata"]["labels"]["stowage.dev/workload"], after=pod)

    def lease(self, pod):
        return next((lease for lease in self.leases() if lease.grant.pod_uid == pod["metadata"]["uid"]), None)

    def leases(self):
        return list(filter(None, map(read_disk_lease, self.cluster.list(LEASES, namespace=self.namespace))))

    def peer(self, node):
        for lease in self.cluster.list(LEASES, namespace=self.namespace):
            if name_of(lease).startswith("agent-") and lease["spec"]["holderIdentity"] == node:
                return Peer(*(value for _, value in sorted(lease["metadata"]["annotations"].items())))
        return None

    def told(self, reason):
        return [event["message"] for event in self.cluster.list(EVENTS, fields=f"reason={reason}")]


@pytest.fixture
def site(cluster, start_operator):
    namespace = cluster.add_namespace("disks")
    rendered = render({"operator": {"stickyDisks": True, "diskNamespace": namespace}}, namespace=cluster.namespace)
    cluster.apply([each for each in rendered if name_of(each) == "stowage-disks" and each["kind"] != "DaemonSet"])
    config = yaml.safe_load(cluster.kubeconfig.read_text())
    config["users"][0]["user"] = {
        "token": cluster.kubectl("create", "token", "stowage-disks", "-n", namespace).stdout.strip()
    }
    # A socket's path must be short.
    with tempfile.TemporaryDirectory() as folder:
        (kubeconfig := Path(folder) / "kubeconfig").write_text(yaml.safe_dump(config))
        nodes = [Node(name, Path(folder), kubeconfig, namespace).start() for name in "ab"]
        try:
            cluster.apply(node_label("b", availability="pause"))
            operator = start_operator("--sticky-disks", "--disk-namespace", namespace)
            for node in nodes:
                cluster.add_node(node.name, resources={"ephemeral-storage": "1Gi"})
                node.ready()
            yield Site(cluster, namespace, nodes)
        finally:
            for node in nodes:
                node.process.kill()
        assert "Traceback" not in operator.log + "".join(node.log.read_text() for node in nodes)


def test_one_pod_at_a_time_has_the_files_through_a_killed_agent_and_a_move(site, cluster, tmp_path):
    a, b = site.nodes
    first = site.start(migrate=True)
    (a.mount(first) / "file").write_text("kept")
    a.process.kill()
    a.start().ready()
    assert (a.mount(first) / "file").read_text() == "kept"

    second = site.replace(first)
    with pytest.raises(GRPCError, match="previous pod still has the disk"):
        a.mount(second)
    a.unmount(first)
    assert (a.mount(second) / "file").read_text() == "kept"
    a.unmount(second)

    disk, peer = site.lease(second).name, site.peer("a")
    for secret in ("", "a guess"):
        with pytest.raises(transfer.Unavailable, match="refused the request"):
            transfer.fetch(peer, disk, secret, tmp_path, 1 << 20)
    with pytest.raises(transfer.Unavailable) as refusal:
        transfer.fetch(peer._replace(certificate=site.peer("b").certificate), disk, "secret", tmp_path, 1 << 20)
    assert isinstance(refusal.value.__cause__, ssl.SSLCertVerificationError)
    with pytest.raises(GRPCError, match="granted this pod no disk"):
        a.mount(cluster.add_pod("stranger", "a", volumes=second["spec"]["volumes"]))

    third = site.move(second)
    assert (b.mount(third) / "file").read_text() == "kept"
    assert site.told("DiskMigrated") == ["the files came from a"]
    assert site.told("DiskStartsEmpty") == []
    wait_until_equal(a.copies, [], "the old copy to go")

    cluster.patch(SERVICES, "web", {"spec": {"replicas": 0}})
    wait_until_equal(site.leases, [], "the disk to be given up")
    assert len(b.copies()) == 1
    b.unmount(third)
    wait_until_equal(b.copies, [], "the disk to go")


def test_each_way_of_starting_empty_is_told(site, cluster):
    a, b = site.nodes
    greedy = site.start("greedy", sticky=True)
    files = a.mount(greedy)
    (files / "file").write_bytes(os.urandom(2 << 20))
    wait_for(lambda: site.told("DiskOverfull"), "the pod to fail")
    wait_until_equal(lambda: list(files.iterdir()), [], "a disk that its pod does not let go of to be emptied")
    a.unmount(greedy)
    greedy = site.pod("greedy", after=greedy)
    pods = [greedy, site.start("busy", migrate=True), site.start("dead", migrate=True)]
    for pod in pods:
        (a.mount(pod) / "file").touch()
    a.unmount(pods[0])
    a.unmount(pods[2])

    moved = [site.move(pod) for pod in pods]
    mounted = [b.mount(moved[0]), b.mount(moved[1])]
    a.process.kill()
    mounted.append(b.mount(moved[2]))

    assert [list(files.iterdir()) for files in mounted] == [[], [], []]
    assert sorted(message.partition("files from a: ")[2] for message in site.told("DiskStartsEmpty")) == [
        "that node did not hand them over in time: the previous pod still has them",
        "that node did not hand them over in time: the transfer failed (Connection refused)",
        "the files are larger than the disk's size",
        "the pod is on another node, and ephemeralDisk.migrate is not set",
    ]
    a.start()
    wait_until_equal(lambda: len(a.copies()), 1, "a node that returns to keep only the copy in use")
