import pytest
from typer.main import get_command

from stowage.cli.commands.admin import disk_agent
from tests.support.chart import render


@pytest.fixture(scope="module")
def added():
    plain = render()
    assert not {"DaemonSet", "CSIDriver", "Namespace"} & {each["kind"] for each in plain}
    values = {"operator": {"stickyDisks": True}, "diskAgent": {"kubeletFolder": "/data/kubelet", "patience": "1m"}}
    return [each for each in render(values) if each not in plain]


def test_the_option_adds_rights_only_to_the_disks_leases_and_to_posting_events(added):
    rights = {
        (each["metadata"].get("namespace"), *rule["resources"]) for each in added for rule in each.get("rules", ())
    }

    assert rights == {("stowage-disks", "leases"), (None, "events")}


def test_the_agent_is_not_privileged_takes_its_values_and_sees_folders_where_the_node_has_them(added):
    [pod] = [each["spec"]["template"]["spec"] for each in added if each["kind"] == "DaemonSet"]
    [container] = pod["containers"]
    flags = get_command(disk_agent.app).make_context("disk-agent", container["args"][1:]).params

    assert (str(flags["kubelet_folder"]), flags["patience"]) == ("/data/kubelet", "1m")
    assert "privileged" not in container["securityContext"]
    assert {each["name"]: each["mountPath"] for each in container["volumeMounts"]} == {
        each["name"]: each["hostPath"]["path"] for each in pod["volumes"]
    }


def test_the_agents_may_not_share_a_namespace_with_the_leaders_lease():
    with pytest.raises(AssertionError, match="namespace of its own"):
        render({"operator": {"stickyDisks": True, "diskNamespace": "stowage-system"}})
