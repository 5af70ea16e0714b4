"""Each action shows its plan, changes nothing until it is confirmed, and runs with the user's rights."""

import re
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import yaml
from playwright.sync_api import expect

from tests.support.live import kubeconfigs
from tests.support.live.rollouts import deployment, images, wait_for_state
from tests.support.live.waiting import wait_for, wait_until_equal
from tests.support.objects import group, job, service, template


def web(image, **update):
    return service("web", 2, template=template(image), update={"minHealthyTime": "0s", "maxParallel": 2, **update})


def open_web(cluster, open_ui, *flags, **update):
    cluster.add_node("a")
    cluster.apply(web("app:1", **update))
    ui = open_ui(*flags, env=cluster.env).go("workloads", cluster.namespace, "service", "web")
    wait_for_state(cluster, "web", 1, "successful")
    return ui


def test_a_rollout_is_paused_resumed_approved_failed_retried_promoted_and_reverted(cluster, operator, open_ui):
    steps = [{"canary": 1, "approve": True}, {"canary": 2, "approve": True}]
    ui = open_web(cluster, open_ui, "--allow-changes", steps=steps)
    cluster.apply(web("app:2", steps=steps))
    step = ui.page.locator("[aria-current=step]")
    expect(step).to_contain_text("Step 1 Needs approval")

    expect(ui.plan("Pause")).to_contain_text("stowage deployment pause")
    assert not deployment(cluster, "web", 2)["spec"].get("paused")
    ui.confirm("Pause")
    expect(step).to_contain_text("Step 1 Paused")
    wait_for_state(cluster, "web", 2, "paused")
    ui.act("Resume")
    expect(step).to_contain_text("Step 1 Needs approval")

    ui.act("Approve")
    expect(step).to_contain_text("Step 2 Needs approval")
    assert images(cluster, "web") == {"app:1": 2, "app:2": 2}

    ui.act("Fail")
    expect(ui.card("Rollout of version 2")).to_contain_text("Step 2 Failed here")
    expect(ui.card("Revert to version 1, as version 3")).to_contain_text("Successful")
    ui.link("Versions").click()
    expect(ui.button("Revert to 1")).to_be_visible()
    expect(ui.button("Revert to 2")).to_have_count(0)
    outdated = deployment(cluster, "web", 1)["metadata"]["name"]
    ui.go("workloads", cluster.namespace, "service", f"web?action=retry&deployment={outdated}")
    expect(ui.dialog).to_contain_text("This plan is out of date")
    ui.confirm("Plan again")
    expect(ui.card("Plan")).to_contain_text("stowage deployment retry")
    ui.confirm("Cancel")
    ui.act("Retry")
    expect(ui.card("Rollout of version 4")).to_contain_text("Step 1 Needs approval")

    ui.act("Promote")
    wait_for_state(cluster, "web", 4, "successful")
    wait_until_equal(lambda: images(cluster, "web"), {"app:2": 2}, "the new version alone")

    ui.link("Versions").click()
    expect(ui.plan("Revert to 1")).to_contain_text(re.compile("image.app:2.app:1"))
    expect(ui.card("Plan")).to_contain_text("goes through 2 steps, and waits for approval")
    ui.confirm("Revert")
    expect(ui.card("Version 5")).to_contain_text("current")
    assert cluster.get("stsvc", "web")["spec"]["template"]["spec"]["containers"][0]["image"] == "app:1"


def test_a_workload_is_scaled_stopped_and_started(cluster, operator, open_ui):
    ui = open_web(cluster, open_ui, "--allow-changes")
    expect(ui.plan("Scale", Count="9")).to_contain_text("7 to place")
    ui.dialog.get_by_label("Count").fill("3")
    expect(ui.dialog.get_by_role("button", name="Scale")).to_be_disabled()  # That plan was for 9.
    ui.press("Enter")
    expect(ui.card("Plan")).to_contain_text("1 to place")
    ui.page.reload()
    expect(ui.card("Plan")).to_contain_text("1 to place")
    assert cluster.get("stsvc", "web")["spec"]["replicas"] == 2
    ui.confirm("Scale")
    expect(ui.view).to_contain_text("3 of 3 ready")

    expect(ui.plan("Stop")).to_contain_text("3 to stop")
    expect(ui.press("Escape")).to_have_text("Stop")
    expect(ui.dialog).to_be_hidden()
    expect(ui.plan("Stop")).to_contain_text("3 to stop")
    cluster.patch("stsvc", "web", {"spec": {"replicas": 1}})
    ui.confirm("Stop")
    expect(ui.dialog).to_contain_text(re.compile("This plan is out of date.*Nothing was changed"))
    assert not cluster.get("stsvc", "web")["spec"].get("stop")
    cluster.wait_for_ready_pods("web", 1)
    ui.confirm("Plan again")
    ui.confirm("Stop")
    wait_for(lambda: not cluster.pods("web", live=True), "the pods to stop")

    ui.act("Start")
    cluster.wait_for_ready_pods("web", 1)


def test_a_node_shows_its_taints_and_pod_capacity_and_is_drained(cluster, operator, open_ui):
    cluster.add_node("a", pods=20, taints=[{"key": "old", "value": "yes", "effect": "PreferNoSchedule"}])
    cluster.apply(service("web", 1, update={"minHealthyTime": "0s"}, migrate={"minHealthyTime": "0s"}))
    ui = open_ui("--allow-changes", env=cluster.env).go("nodes")
    expect(ui.page.locator("tbody tr")).to_contain_text([re.compile("1/20.*old=yes:PreferNoSchedule")])
    cluster.add_node("b")
    cluster.add_pod("other", "a")

    ui.link("a").click()
    expect(ui.card("Taints")).to_contain_text("old=yes:PreferNoSchedule")
    ui.plan("Drain", Deadline="soon")
    expect(ui.dialog).to_contain_text(re.compile("That is not valid.*soon"))
    ui.dialog.get_by_label("Deadline").fill("10m")
    ui.press("Enter")
    expect(ui.card("Plan")).to_contain_text(re.compile("web-.*to b"))
    assert cluster.get("NodeLabel", "a") is None
    ui.confirm("Drain")
    expect(ui.view).to_contain_text(re.compile("Drained.*keeps 1 pod that Stowage does not manage; kubectl drain"))
    assert [pod["spec"]["nodeName"] for pod in cluster.pods("web", live=True)] == ["b"]
    assert cluster.get("NodeLabel", "a")["spec"]["drain"]["deadline"] == "10m"

    ui.page.clock.install()
    ui.act("End drain")
    expect(ui.page.locator(".title")).to_contain_text("Ready")
    ui.page.clock.fast_forward(10_000)
    expect(ui.page.locator("#outcome")).to_be_empty()


def test_a_refusal_is_shown_as_one_and_missing_rights_are_said(cluster, operator, open_ui, tmp_path):
    read_only = open_web(cluster, open_ui)
    read_only.go("workloads", cluster.namespace, "service", "web?action=stop")
    expect(read_only.dialog).to_contain_text(re.compile("This console is read-only.*--allow-changes"))
    expect(read_only.dialog.get_by_role("button", name="Stop")).to_be_disabled()

    rbac = {"apiVersion": "rbac.authorization.k8s.io/v1", "metadata": {"name": "reader"}}
    rules = [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "watch"]}]
    account = {"kind": "ServiceAccount", "name": "default", "namespace": cluster.namespace}
    binding = {"roleRef": {"kind": "Role", "name": "reader"}, "subjects": [account]}
    cluster.apply(rbac | {"kind": "Role", "rules": rules}, rbac | {"kind": "RoleBinding", **binding})
    token = cluster.kubectl("create", "token", "default").stdout.strip()
    server = yaml.safe_load(cluster.kubeconfig.read_text())["clusters"][0]["cluster"]
    config = kubeconfigs.write(
        tmp_path / "reader", kubeconfigs.kubeconfig(server, {"token": token}, namespace=cluster.namespace)
    )
    ui = open_ui("--allow-changes", "--kubeconfig", config).go("workloads", cluster.namespace, "service", "web")
    ui.plan("Stop")
    expect(ui.dialog).to_contain_text(re.compile("Refused by Kubernetes.*Nothing was changed"))
    expect(ui.dialog.get_by_role("button", name="Stop")).to_be_disabled()
    assert not cluster.get("stsvc", "web")["spec"].get("stop")

    expect(ui.go("map").page.locator("#map .node")).to_contain_text(re.compile("aUnknown.*200m"))
    expect(ui.page.locator(".banners .warning")).to_have_count(1)
    ui.page.get_by_text("Some of the cluster is not shown").click()
    expect(ui.page.get_by_text("You may not list nodes")).to_be_visible()
    ui.page.locator("#map .head").click()
    expect(ui.card("Pods").get_by_role("link", name="web service")).to_have_count(2)


def test_one_of_several_groups_is_scaled_and_a_lost_answer_is_not_called_a_failure(cluster, operator, open_ui):
    def lose_answer(route):
        route.fetch()
        route.abort()

    cluster.add_node("a")
    cluster.apply(job("shop", group("front", 1), group("back", 1)))
    ui = open_ui("--allow-changes", env=cluster.env).go("workloads", cluster.namespace, "job", "shop")
    expect(ui.card("Groups")).to_contain_text("back")
    ui.plan("Scale")
    ui.dialog.get_by_label("Group").select_option("back")
    ui.dialog.get_by_label("Count").fill("0")
    ui.press("Enter")
    expect(ui.card("Plan")).to_contain_text("stowage scale job/shop back 0")
    ui.page.route("**/api/plans/*", lose_answer)
    ui.confirm("Scale")
    expect(ui.dialog).to_contain_text("The change may have been made")
    assert [each["count"] for each in cluster.get("stjob", "shop")["spec"]["groups"]] == [1, 0]


def test_a_page_on_another_port_can_neither_read_nor_change_even_with_the_address(cluster, browser, open_ui, tmp_path):
    cluster.apply(web("app:1"))
    ui = open_ui("--allow-changes", env=cluster.env).go("workloads", cluster.namespace, "service", "web")
    with ui.page.expect_response("**/api/plans") as planned:
        ui.plan("Stop")
    confirmation = f"{ui.address}api/plans/{planned.value.json()['id']}"
    (site := tmp_path / "site").mkdir()
    handler = partial(SimpleHTTPRequestHandler, directory=site)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server, browser.new_page() as other:
        Thread(target=server.serve_forever, daemon=True).start()
        other.goto(f"http://127.0.0.1:{server.server_port}/")
        outcomes = other.evaluate(
            """async ([list, confirmation]) => {
                const post = { method: "POST", body: "{}", headers: { "Content-Type": "application/json" } };
                const tries = ["cors", "no-cors"].flatMap((mode) => [
                    fetch(list, { mode }),
                    fetch(confirmation, { ...post, mode }),
                ]);
                return (await Promise.allSettled(tries)).map((each) => each.status);
            }""",
            [f"{ui.address}api/workloads", confirmation],
        )
        server.shutdown()
    assert outcomes == ["rejected"] * 4
    assert not cluster.get("stsvc", "web")["spec"].get("stop")
    ui.confirm("Stop")  # The plan was good all along.
    wait_for(lambda: cluster.get("stsvc", "web")["spec"].get("stop"), "the page's own change")
