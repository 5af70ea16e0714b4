"""When something is wrong, the page says so."""

import re
import signal

from playwright.sync_api import expect

from stowage.sandbox.control_plane import API_SERVER
from stowage.sandbox.simulated.behavior import annotations
from tests.support.live.rollouts import wait_for_state
from tests.support.objects import group, job, service, template

QUICK = {"minHealthyTime": "0s"}
RED = "rgb(187, 31, 42)"


def test_a_rollout_that_failed_and_reverted_is_shown_until_someone_acts(cluster, operator, open_ui):
    def web(image, **pod):
        return service("web", 2, template=template(image, **pod), update=QUICK | {"canary": 1, "autoRevert": True})

    cluster.add_node("a")
    cluster.apply(web("app:1"))
    ui = open_ui(env=cluster.env)
    wait_for_state(cluster, "web", 1, "successful")
    cluster.apply(web("app:2", annotations=annotations("fail", exit_code=3)))
    cause = wait_for_state(cluster, "web", 2, "failed")["message"]
    wait_for_state(cluster, "web", 3, "successful")

    ui.page.reload()
    expect(ui.card("Needs attention")).to_contain_text(re.compile(f"Reverted.*web.*2/2.*{re.escape(cause)}"))
    ui.card("Needs attention").get_by_role("link").click()
    expect(ui.card("Rollout of version 2")).to_contain_text(re.compile(f"Failed.*{re.escape(cause)}"))
    expect(ui.card("Revert to version 1, as version 3")).to_contain_text("Successful")
    expect(ui.view.get_by_role("button")).to_have_count(0)  # It is read-only.
    ui.link("Versions").click()
    expect(ui.card("Version 2")).to_contain_text(re.compile(r"image−app:1\+app:2"))  # noqa: RUF001

    ui.go("workloads")
    expect(ui.link("Workloads 1 failing")).to_be_visible()
    cluster.apply(web("app:1"))
    expect(ui.card("All workloads")).to_contain_text("web")
    expect(ui.card("Needs attention")).to_be_hidden()


def test_a_service_whose_pods_all_fail_is_at_the_top_in_red(cluster, operator, open_ui):
    cluster.add_node("a")
    cluster.apply(service("api", 1, update=QUICK), service("web", 2, update=QUICK))
    ui = open_ui(env=cluster.env)
    rows = ui.page.locator("tbody tr")
    expect(rows).to_contain_text([re.compile("Ready.*api"), re.compile("Ready.*web")])

    rows.last.get_by_role("link").focus()
    for pod in cluster.pods("web"):
        cluster.tell_pod(pod, "fail", exit_code=3)
    expect(rows).to_contain_text([re.compile("Down.*web.*0/2"), re.compile("Ready.*api")])
    expect(rows.first.locator(".badge")).to_have_css("background-color", RED)
    ui.press("Enter")  # The focus has moved up with the row.
    ui.card("Allocations").get_by_role("row").filter(has_text="Failed").first.get_by_role("link").first.click()
    expect(ui.view).to_contain_text("exited with 3")


def test_a_pending_pod_a_system_job_without_nodes_and_a_stopped_operator_are_each_said(cluster, operator, open_ui):
    cluster.add_node("small", memory="1Gi")
    nowhere = [{"attribute": "${node.class}", "value": "gpu"}]
    cluster.apply(job("huge", group(template=template(memory="2Gi"))), job("agent", type="system", constraints=nowhere))
    ui = open_ui(env=cluster.env)
    rows = ui.card("Needs attention").get_by_role("row")
    expect(rows.filter(has_text="agent")).to_contain_text("No nodes")
    expect(rows.filter(has_text="huge")).to_contain_text("insufficient memory")

    rows.filter(has_text="huge").get_by_role("link").click()
    expect(ui.card("Why pods have no node")).to_contain_text("Nearest miss: small")
    ui.card("Allocations").get_by_role("row").filter(has_text="Pending").get_by_role("link").click()
    expect(ui.card("Why it has no node")).to_contain_text("Nearest miss: small")
    cluster.add_node("big")
    expect(ui.card("Why this node")).to_contain_text("big chosen")
    cluster.delete("stjob", "huge")
    expect(ui.view).to_contain_text("This is how it last looked")

    expect(ui.alerts).to_be_empty()
    operator.stop()
    expect(ui.alerts).to_contain_text("The operator is not running")
    expect(ui.connection).to_have_text("Live")


def test_the_page_is_stale_while_the_api_server_or_the_console_hangs(cluster, open_ui):
    cluster.add_node("a")
    ui = open_ui("--allow-changes", env=cluster.env).go("nodes", "a")

    def expect_stale(cause):
        expect(ui.alerts).to_contain_text(re.compile(rf"Stale since \d\d:\d\d:\d\d\. {cause} does not answer"))
        expect(ui.connection).to_have_text("Stale")
        expect(ui.title).to_have_text("a")
        expect(ui.button("Drain")).to_be_disabled()

    def expect_live():
        expect(ui.connection).to_have_text("Live")
        expect(ui.button("Drain")).to_be_enabled()

    expect_live()
    cluster.plane.processes[API_SERVER].signal(signal.SIGSTOP)
    expect_stale("The API server")
    cluster.plane.processes[API_SERVER].signal(signal.SIGCONT)
    expect_live()

    ui.process.send_signal(signal.SIGSTOP)
    expect_stale("The console's server")
    ui.process.send_signal(signal.SIGCONT)
    expect_live()

    ui.process.kill()
    expect_stale("The console's server")
