"""Whatever admission does to a pod, the workload stays within its count and says what happened."""

import pytest

from stowage.kube.client import ApiError
from stowage.sandbox.simulated.behavior import annotations
from tests.support.live.cluster import condition, name_of
from tests.support.live.rollouts import images, uids, wait_for_reason
from tests.support.live.versions import since
from tests.support.live.waiting import wait_for, wait_until_equal
from tests.support.live.webhook import mutating_webhook
from tests.support.objects import group, job, service, template

QUICK = {"minHealthyTime": "0s"}
OTHER_SCHEDULER = {"op": "add", "path": "/spec/schedulerName", "value": "other"}


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (OTHER_SCHEDULER, "changes spec.schedulerName to other"),
        ({"op": "add", "path": "/spec/nodeName", "value": "a"}, "changes spec.nodeName to a"),
        ({"op": "add", "path": "/metadata/ownerReferences", "value": []}, "removes metadata.ownerReferences"),
        ({"op": "add", "path": "/metadata/annotations", "value": {}}, "removes the annotation stowage.dev/record"),
    ],
)
def test_a_webhook_that_takes_pods_out_of_reach_gets_none_and_is_named(cluster, operator, tmp_path, change, said):
    cluster.add_node("a")
    with mutating_webhook(cluster, tmp_path, lambda _: [change]):
        cluster.apply(service("web", 2))

        assert said in wait_for_reason(cluster, "stsvc", "web", "InvalidSpec", of="Valid", timeout=20)["message"]
        assert cluster.pods() == []


def test_pods_that_are_diverted_only_outside_dry_runs_are_taken_back(cluster, operator, tmp_path):
    cluster.add_node("a")
    diverted, counts = [], []

    def divert_five(request):
        if request["dryRun"] or len(diverted) >= 5:
            return []
        diverted.append(request["uid"])
        return [OTHER_SCHEDULER]

    def settled():
        counts.append(len(pods := cluster.pods()))
        return [pod["spec"]["schedulerName"] for pod in pods] == ["stowage"] * 2

    with mutating_webhook(cluster, tmp_path, divert_five):
        cluster.apply(service("web", 2))
        wait_for(settled, "two pods of Stowage's, and no other", 40)

    assert (len(diverted), max(counts)) == (5, 2)
    assert any("changes spec.schedulerName to other" in event["message"] for event in cluster.list("events"))


@pytest.mark.parametrize(("kind", "with_node"), [("service", [True, False, False]), ("batch", [False, False])])
def test_a_pod_that_grows_only_outside_dry_runs_ends_on_a_node_with_room_and_counts_as_no_failure(
    cluster, operator, tmp_path, kind, with_node
):
    cluster.add_node("small", cpu="1")
    cluster.apply(service("earlier"))
    cluster.wait_for_ready_pods("earlier", 1)
    cluster.add_node("large", cpu="8")
    came_with_node = []

    def grow(request):
        if request["dryRun"]:
            return []
        came_with_node.append("nodeName" in request["object"]["spec"])
        return [{"op": "add", "path": "/spec/containers/0/resources/requests/cpu", "value": "2"}]

    with mutating_webhook(cluster, tmp_path, grow):
        for name in ("first", "second"):
            cluster.apply(job(name, group(reschedule={"attempts": 0, "unlimited": False}), type=kind))
            [pod] = cluster.wait_for_ready_pods(name, 1)
            assert pod["spec"]["nodeName"] == "large"

    assert came_with_node == with_node
    assert cluster.list("events", fields="reason=PodFailed") == []


def test_a_webhook_that_starts_to_resize_every_pod_has_only_one_taken_back(cluster, operator, tmp_path):
    cluster.add_node("a", cpu="8")
    cluster.apply(service("web", 1))
    cluster.wait_for_ready_pods("web", 1)
    came_with_node = []

    def resize(request):
        came_with_node.append("nodeName" in request["object"]["spec"])
        return [{"op": "add", "path": "/spec/containers/0/resources/requests/cpu", "value": f"{len(came_with_node)}m"}]

    with mutating_webhook(cluster, tmp_path, resize):
        cluster.apply(service("web", 6))
        cluster.wait_for_ready_pods("web", 6)

    assert sum(came_with_node) == 1


def test_a_webhook_that_is_down_blocks_new_pods_and_makes_no_spec_invalid(cluster, start_operator, tmp_path):
    cluster.add_node("a")
    first = start_operator()
    cluster.apply([service(name, 2, update=QUICK) for name in ("grown", "shrunk", "edited")])
    for name in ("grown", "shrunk", "edited"):
        wait_for_reason(cluster, "stsvc", name, "Ready")
    before, answer = uids(cluster.pods("edited")), [None]
    first.kill()

    with mutating_webhook(cluster, tmp_path, lambda _: answer[0]):
        cluster.apply(service("grown", 3, update=QUICK), service("shrunk", 1, update=QUICK))
        cluster.apply(service("edited", 2, template=template("app:2"), update=QUICK))
        start_operator()

        blocked = wait_for_reason(cluster, "stsvc", "grown", "Blocked", of="Placed", timeout=20)
        assert 'failed calling webhook "test.example.com"' in blocked["message"]
        wait_for_reason(cluster, "stsvc", "shrunk", "Ready")
        wait_for_reason(cluster, "stsvc", "edited", "AdmissionUnavailable")
        assert [condition(each, "Valid")["status"] for each in cluster.list("stsvc")] == ["True"] * 3
        assert (len(cluster.pods("shrunk", live=True)), uids(cluster.pods("edited", live=True))) == (1, before)

        answer[0] = []
        cluster.wait_for_ready_pods("grown", 3)
        wait_until_equal(lambda: images(cluster, "edited"), {"app:2": 2}, "the update")


def enforce(cluster, operation, expression, refused, subresource=""):
    """Adds a policy on pods, and waits until it refuses to create `refused`."""

    def is_enforced():
        path = cluster.path("pods", name_of(refused) if subresource else "", subresource)
        try:
            cluster.run(cluster.client.create(path, refused, dry_run=True))
        except ApiError as error:
            return "ValidatingAdmissionPolicy" in str(error)

    resource = f"pods/{subresource}" if subresource else "pods"
    head = {"apiVersion": "admissionregistration.k8s.io/v1", "metadata": {"name": cluster.namespace}}
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": [operation], "resources": [resource]}
    here = {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": cluster.namespace}}}
    policy = {"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": expression}]}
    binding = {"policyName": cluster.namespace, "validationActions": ["Deny"], "matchResources": here}
    cluster.create(head | {"kind": "ValidatingAdmissionPolicy", "spec": policy})
    cluster.create(head | {"kind": "ValidatingAdmissionPolicyBinding", "spec": binding})
    wait_for(is_enforced, "the policy to take effect")


def test_a_policy_against_bare_pods_refuses_no_workload_and_no_plan(cluster, operator):
    bare = {"metadata": {"name": "bare"}, "spec": template()["spec"]}
    cluster.add_node("a")
    enforce(cluster, "CREATE", "has(object.metadata.ownerReferences)", bare)

    assert cluster.stowage("plan", "examples/services/global.yaml", check=False).returncode == 2
    cluster.apply(service("owned"))
    cluster.wait_for_ready_pods("owned", 1, timeout=20)


def test_a_policy_against_node_names_costs_one_refused_call_and_no_pod(cluster, operator):
    probe = {"metadata": {"name": "probe"}, "spec": template(nodeName="a")["spec"]}
    cluster.add_node("a")
    enforce(cluster, "CREATE", "!has(object.spec.nodeName)", probe)
    before = operator.metric("stowage_api_errors_total", code="422")  # Earlier tests have used this operator too.
    for count in range(1, 5):
        cluster.apply(service("web", count))
        cluster.wait_for_ready_pods("web", count)
    assert operator.metric("stowage_api_errors_total", code="422") == before + 1


def test_a_policy_that_refuses_bindings_is_not_bypassed_by_later_pods(cluster, operator):
    binding = {"metadata": {"name": "probe"}, "target": {"kind": "Node", "name": "a"}}

    def outcome(name):
        return wait_for(lambda: cluster.get("stsvc", name)["status"].get("evaluations"), "an evaluation")[0]

    cluster.add_node("a")
    enforce(cluster, "CREATE", "object.target.name != 'a'", binding, "binding")
    for name in ("first", "second"):
        cluster.apply(service(name))
        assert "ValidatingAdmissionPolicy" in outcome(name).get("message", "")
    assert [pod["spec"].get("nodeName") for pod in cluster.pods()] == [None, None]


@since(33, "a quota refuses to give a running pod a deadline")
def test_a_crash_loop_is_rescheduled_under_a_quota_that_allows_no_pod_with_a_deadline(cluster, operator):
    for name in "ab":
        cluster.add_node(name)
    spec = {"hard": {"pods": "0"}, "scopes": ["Terminating"]}
    cluster.create({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "none"}, "spec": spec})
    wait_for(lambda: cluster.get("resourcequotas", "none")["status"]["used"], "the quota to be counted")
    crashing = template(annotations=annotations("crash", exit_code=3))
    policies = {"restart": {"attempts": 0}, "reschedule": {"attempts": 1, "delay": "0s"}}
    cluster.apply(service("web", template=crashing, **policies))

    def last_attempt():
        workload, pods = cluster.get("stsvc", "web"), cluster.pods()
        assert (workload["status"]["groups"][0]["failed"], [pod["status"]["phase"] for pod in pods]) == (1, ["Failed"])
        return workload, pods[0]

    workload, pod = wait_for(last_attempt, "both attempts to be spent", 30)

    def causes():
        return [event["message"].partition(": ")[2] for event in cluster.list("events", fields="reason=PodFailed")]

    wait_until_equal(causes, ["container app exited with 3"] * 2, "an event for each failure")
    assert "container app exited with 3" in condition(workload, "Ready")["message"]
    cluster.delete("stsvc", "web")
    wait_until_equal(lambda: cluster.get("pods", name_of(pod)), None, "the finalizer to be released")


def test_a_template_with_nearly_all_the_annotations_that_fit_either_runs_or_is_refused(cluster, operator):
    for name in "abc":
        cluster.add_node(name)
    spreads = {"preferences": [{"spread": f"node.labels.{'x' * 50}{n}"} for n in range(5)]}
    for name, spare in (("fits", 1300), ("full", 300)):
        large = template(annotations={"large": "x" * (256 * 1024 - spare)})
        cluster.create(service(name, template=large, placement=spreads))

    cluster.wait_for_ready_pods("fits", 1, timeout=20)
    refusal = wait_for_reason(cluster, "stsvc", "full", "InvalidSpec", of="Valid", timeout=20)
    assert refusal["message"].startswith("spec.template.metadata.annotations: too long")
