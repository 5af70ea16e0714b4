"""`stowage service` with Docker's flags."""

import json
import shlex
from collections import Counter

import pytest

from tests.support.live.commands import Commands
from tests.support.live.rollouts import images, steer, wait_for_reason, wait_for_state
from tests.support.live.waiting import wait_until_equal

QUICK = "--update-monitor 0s --update-parallelism 0"


@pytest.fixture
def service(cluster):
    """Runs a command line that must end with `code`. Returns its output, or its error if the code is 1."""

    def run(line, code=0):
        actual, out, err = Commands(cluster.kubeconfig).run("service", *shlex.split(line))
        assert actual == code, out + err
        return err if code == 1 else out

    return run


def test_a_service_is_created_scaled_updated_rolled_back_and_removed(cluster, operator, service):
    for name, storage in (("a", "ssd"), ("b", "ssd"), ("c", "hdd")):
        cluster.add_node(name, labels={"storage": storage})

    def tasks(template):
        return Counter(service(f"ps web -f desired-state=running --format '{template}'").split())

    service(f"create --name web --replicas 2 --constraint node.labels.storage==ssd -p 8080:80 {QUICK} web:1")
    assert tasks("{{.Node}}") == {"a": 1, "b": 1}
    placement = service("inspect web --format '{{.Spec.TaskTemplate.Placement}}'")
    assert placement == "{[node.labels.storage==ssd] [] 0 []}\n"

    service("scale web=3")
    service("update --image web:2 --constraint-rm node.labels.storage==ssd web")
    assert tasks("{{.Image}}") == {"web:2": 3}

    before = tasks("{{.ID}}")
    service("update --force web")
    assert not before & tasks("{{.ID}}")

    service("update --image web:3 web")
    service("rollback web")
    (row,) = json.loads(service("ls -o json"))
    assert [row[key] for key in ("Name", "Image", "Replicas", "Ports")] == ["web", "web:2", "3/3", "8080->80/tcp"]

    service("rm web")
    assert cluster.list("svc") == []
    wait_until_equal(lambda: cluster.pods("web"), [], "the pods to go")


def test_a_pending_task_says_why(cluster, operator, service):
    cluster.add_node("a", cpu="1")

    service("create --name big --reserve-cpu 2.0 --reserve-memory 2G big:1", code=2)

    def task():
        return service("ps big --format '{{truncate .CurrentState 7}}: {{.Error}}'")

    wait_until_equal(task, "Pending: no suitable node (insufficient cpu on 1 node)\n", "the reason")


def test_services_without_a_name_get_distinct_ones_and_keep_their_arguments(cluster, service):
    names = [service("create -d example.com/alpine:3 sh -c 'sleep $(X)' --name -n") for _ in range(2)]

    assert names == ["alpine\n", "alpine-2\n"]
    (container,) = cluster.get("stsvc", "alpine")["spec"]["template"]["spec"]["containers"]
    assert container["args"] == ["sh", "-c", "sleep $$(X)", "--name", "-n"]
    assert "exists already" in service("create -d --name alpine other", code=1)


def test_updates_change_ports_and_labels_and_keep_the_node_port(cluster, service):
    def ports():
        return {port["port"]: port["nodePort"] for port in cluster.get("svc", "web-published")["spec"]["ports"]}

    service("create -d --name web -l old=1 --publish-as nodeport -p 80:8080 web:1")
    before = ports()

    service("update -d --publish-add 443:8443 --label-rm old --label-add new=1 web")
    assert (ports().keys(), ports()[80]) == ({80, 443}, before[80])
    assert cluster.get("stsvc", "web")["metadata"]["labels"] == {"new": "1"}

    service("update -d --publish-as cluster web")
    assert cluster.get("svc", "web-published")["spec"]["type"] == "ClusterIP"

    service("update -d --publish-rm 8080 --publish-rm 8443 web")
    assert cluster.get("svc", "web-published") is None


def test_a_bad_flag_changes_nothing(cluster, service):
    service("create -d --name web web:1")

    refused = service("update -d --image web:2 --constraint-add node.role=worker web", code=1)

    assert refused.startswith("Error: --constraint-add:")
    assert cluster.get("stsvc", "web")["metadata"]["generation"] == 1


def test_a_reverted_service_can_be_scaled_and_is_not_forced_back_to_what_failed(cluster, operator, service):
    cluster.add_node("a")
    service(f"create --name web {QUICK} web:1")
    cluster.patch("stsvc", "web", {"spec": {"update": {"canary": 1}}})
    wait_for_state(cluster, "web", 2, "successful")
    service("update --detach --image web:2 web")
    wait_for_state(cluster, "web", 3, "running")
    steer(cluster, "web", 3, fail=True)
    wait_for_reason(cluster, "stsvc", "web", "Reverted")

    service("scale web=2")
    assert "version 3, which failed" in service("update --force web", code=1)
    assert images(cluster, "web") == {"web:1": 2}
