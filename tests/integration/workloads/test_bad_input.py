"""Bad input is refused with its field named: at apply where a schema can tell, else as Valid=False."""

import pytest
import yaml

from stowage.kube.client import ApiError
from tests.support.live.cluster import condition, name_of
from tests.support.live.waiting import holds, wait_for, wait_until_equal
from tests.support.objects import group, job, node_label, service, template

TOO_MUCH = {"attribute": "meta.dc", "targets": [{"value": "a", "percent": 60}, {"value": "b", "percent": 60}]}


def test_what_a_schema_can_tell_is_refused_at_apply(cluster):
    cases = [
        (service(replicas=-1), "spec.replicas"),
        (service(replicas=10**6), "spec.replicas"),
        (service(placement={"constraints": ["node.role=worker"]}), "spec.placement.constraints[0]"),
        (service(placment={}), "placment"),
        (service(mode="global", replicas=3), "replicas: the global modes"),
        (service(update={"minHealthyTime": "ten"}), "spec.update.minHealthyTime"),
        (service("x" * 64), "metadata.name"),
        (job("j", group(count=-1)), "spec.groups[0].count"),
        (job("j", group("a"), group("b"), replicas=2), "replicas: only for"),
        (job(priority=101), "spec.priority"),
        (job(constraints=[{"attribute": "meta.a", "operator": "like"}]), "spec.constraints[0].operator"),
        (job(affinities=[{"attribute": "meta.a", "value": "b", "weight": 101}]), "spec.affinities[0].weight"),
        (job(spreads=[TOO_MUCH]), "more than 100"),
        (node_label("a", labels={"node-role.kubernetes.io/control-plane": ""}), "belong to Kubernetes"),
    ]
    for manifest, named in cases:
        with pytest.raises(ApiError) as refusal:
            cluster.create(manifest)
        assert named in str(refusal.value)
    cluster.apply(job())
    refused = cluster.kubectl("apply", "-f", "-", input=yaml.safe_dump(job(type="batch")), check=False)
    assert "spec.type" in refused.stderr


def test_the_rest_is_reported_as_invalid_and_delays_nobody(cluster, operator):
    cluster.add_node("a")
    container = {"name": "app", "image": "app:1"}
    cases = {
        "typo": (
            {"template": {"spec": {"containers": [container | {"resorces": {}}]}}},
            "spec.template.spec.containers[0].resorces: unknown field",
        ),
        "refused": (
            {"template": {"spec": {"containers": [container | {"name": "Not_A_Name"}]}}},
            "spec.template.spec.containers[0].name: Invalid value",
        ),
        "quantity": (
            {"template": template(memory="2GB")},
            "spec.template.spec.containers[0].resources.requests.memory",
        ),
        "type": ({"template": {"spec": {"containers": [container | {"args": "x"}]}}}, "spec.containers.args"),
        "key": (
            {"placement": {"constraints": ["node.lables.a==b"]}},
            "spec.placement.constraints[0]: unknown node attribute 'node.lables.a'; did you mean node.labels.a?",
        ),
        "devices": ({"template": template(resourceClaims=[{"name": "gpu"}])}, "spec.template.spec.resourceClaims"),
    }
    cluster.apply([service(name, **spec) for name, (spec, _) in cases.items()], service("good"))
    cluster.wait_for_ready_pods("good", 1)
    for name, (_, named) in cases.items():
        valid = wait_for(lambda name=name: condition(cluster.get("stsvc", name), "Valid"), f"a verdict on {name}")
        assert valid["status"] == "False"
        assert named in valid["message"]
    assert len(cluster.pods()) == 1
    wait_for(lambda: any(event["reason"] == "InvalidSpec" for event in cluster.list("events")), "an event")


@pytest.mark.parametrize(
    "edit",
    [
        {"placement": {"constraints": ["node.colour==red"]}},
        {"template": template("app:2", hostNetwrk=True)},
    ],
    ids=["seen by Stowage", "seen by the API server"],
)
def test_a_bad_edit_harms_no_pod_and_the_count_is_still_kept(cluster, operator, edit):
    cluster.add_node("a")
    cluster.apply(service("web", 2))
    before = cluster.wait_for_ready_pods("web", 2)
    cluster.apply(service("web", 2, **edit))
    wait_until_equal(lambda: condition(cluster.get("stsvc", "web"), "Valid")["status"], "False", "the verdict")
    holds(
        lambda: [name_of(pod) for pod in cluster.pods("web", live=True)] == [name_of(p) for p in before], "pods stay", 1
    )

    cluster.delete("pods", before[0])
    assert {pod["spec"]["containers"][0]["image"] for pod in cluster.wait_for_ready_pods("web", 2)} == {"app:1"}
    cluster.apply(service("web", 2))
    wait_until_equal(lambda: condition(cluster.get("stsvc", "web"), "Valid")["status"], "True", "the repair")
    assert cluster.get("stsvc", "web")["status"]["version"] == 1


def test_a_template_that_lacked_its_service_account_runs_once_that_exists(cluster, operator):
    cluster.add_node("a")
    cluster.apply(service("web", template=template(serviceAccountName="runner")))
    wait_for(lambda: "runner" in condition(cluster.get("stsvc", "web"), "Valid")["message"], "the cause")
    cluster.create({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "runner"}})
    cluster.wait_for_ready_pods("web", 1)


def test_a_version_of_any_text_and_numbers_can_be_stored_and_marked(cluster, operator):
    cluster.add_node("a")
    awkward = template(cpu=0.5, annotations={"note": 'a < b && "é" \u2028 \x7f \t \b \f 😀 </x>'})

    def states():
        return [deployment["status"]["state"] for deployment in cluster.list("stdeploy")]

    for number, ratio in enumerate((0, 0.00001, 1e-7, 0.25, 1), start=1):
        manifest = service("web", template=awkward, update={"minHealthyTime": "0s", "maxFailureRatio": ratio})
        cluster.patch("stsvc", "web", manifest) if number > 1 else cluster.create(manifest)
        wait_until_equal(states, ["successful"] * number, "the version")
        wait_for(lambda: cluster.get("stsvc", "web")["status"]["evaluations"][-1]["state"] == "complete", "no error")
        awkward["spec"]["containers"][0]["image"] += "1"
