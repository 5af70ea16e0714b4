"""Following a rollout and a log as they happen."""

import re

import pytest
from playwright.sync_api import expect
from prometheus_client import CollectorRegistry, Gauge, start_http_server

from stowage.kube.resources import CRDS
from stowage.sandbox.processes import LOOPBACK
from tests.support.gateway import ROUTE_TEMPLATE, serving
from tests.support.live.cluster import condition, name_of
from tests.support.live.gateway import CRD, answer, backends
from tests.support.live.kubelet_logs import KubeletLogs
from tests.support.live.rollouts import wait_for_state
from tests.support.live.waiting import wait_for
from tests.support.objects import service
from tests.support.prometheus import Prometheus


@pytest.fixture
def say(cluster, tmp_path):
    with KubeletLogs(cluster, tmp_path) as kubelet:
        yield kubelet.say


@pytest.fixture
def errors(tmp_path):
    """A gauge, and the Prometheus that scrapes it."""
    registry = CollectorRegistry()
    gauge = Gauge("errors", "", registry=registry)
    gauge.set(0.02)
    exporter, _ = start_http_server(0, LOOPBACK, registry)
    with Prometheus(tmp_path, [f"{LOOPBACK}:{exporter.server_port}"]) as prometheus:
        yield gauge, prometheus
    exporter.shutdown()
    exporter.server_close()


def test_a_rollout_shows_its_steps_pods_weight_and_each_analysis_against_its_bound(
    cluster, errors, start_operator, open_ui
):
    def release(image):
        steps = [{"canary": 1, "weight": 20, "approve": True}, {"canary": "50%", "weight": 50, "hold": "10m"}]
        analysis = [{"name": "errors", "query": "errors", "max": 0.1, "interval": "1s", "failures": 2}]
        update = {"minHealthyTime": "0s", "steps": steps, "analysis": analysis, "autoRevert": True}
        cluster.apply(service("web", 4, template=serving(image), routeTemplate=ROUTE_TEMPLATE, update=update))

    def heights(selector):
        return [each.bounding_box()["y"] for each in ui.card("Analysis errors").locator(selector).all()]

    gauge, prometheus = errors
    crd = name_of(cluster.apply(CRD))
    wait_for(lambda: condition(cluster.get(CRDS, crd), "Established")["status"] == "True", "the CRD")
    cluster.add_node("a")
    start_operator("--prometheus-url", prometheus.url)
    release("app:1")
    ui = open_ui(env=cluster.env).go("workloads", cluster.namespace, "service", "web")
    wait_for_state(cluster, "web", 1, "successful")
    wait_for(lambda: prometheus.values("errors"), "the first scrape")

    release("app:2")
    wait_for(lambda: backends(cluster)["web-canary"] == 20, "the weight")
    answer(cluster)
    expect(ui.page.get_by_role("list", name="Steps").get_by_role("listitem")).to_have_text(
        [
            "Step 1 Needs approval1 canary · 20% of requests · approval",
            "Step 2 To come50% of pods · 50% of requests · hold 10m",
            "Promotion To comeall pods",
        ]
    )
    expect(ui.card("Pods")).to_contain_text("New version 2 1 of 1 readyOld version 1 4 of 4 ready")
    expect(ui.card("Requests")).to_contain_text("20% to canaries 80% to stable pods")
    expect(ui.card("Analysis errors")).to_contain_text("Pass0.02max 0.1")

    gauge.set(0.5)
    expect(ui.card("Revert to version 1, as version 3")).to_be_visible()
    failed = ui.card("Rollout of version 2")
    expect(failed).to_contain_text(re.compile("Failed.*0.5 is above max 0.1.*Step 1 Failed here"))
    expect(failed.get_by_role("img")).to_have_accessible_name(re.compile("from 0.02 to 0.5, with 2 breaches"))
    [bound] = heights("line.limit")
    assert max(heights(".mark.breach path")) < bound < min(heights(".mark.pass circle"))


def test_a_log_is_followed_stays_text_and_holds_still_for_a_reader(cluster, say, open_ui):
    cluster.add_pod("app", "real")
    running = {"name": "main", "image": "example", "imageID": "", "ready": True, "restartCount": 0}
    status = {"phase": "Running", "containerStatuses": [running | {"state": {"running": {}}}]}
    cluster.patch("pods", "app", {"status": status}, subresource="status")
    ui = open_ui(env=cluster.env).go("allocations", cluster.namespace, "app")
    log = ui.page.get_by_role("log")
    lines = log.locator("div")

    say("<b>bold</b> \x1b[31mred\x1b[0m\n")
    expect(lines).to_have_text(["<b>bold</b> red"])
    say("x" * 20_000 + "\n")
    expect(lines).to_have_count(2)
    assert ui.overflowing() == []
    say("".join(f"line {number}\n" for number in range(200)))
    expect(log.get_by_text("line 199")).to_be_in_viewport()

    log.press("Home")
    expect(lines.first).to_be_in_viewport()
    say("later\n")
    expect(lines.last).to_have_text("later")
    expect(lines.first).to_be_in_viewport()
    ui.button("Go to the end").click()
    expect(lines.last).to_be_in_viewport()

    say("".join(f"more {number}\n" for number in range(6000)))
    say(None)
    expect(ui.button("Read again")).to_be_visible()
    expect(lines).to_have_count(5000)
    expect(log.get_by_text("more 5999")).to_be_in_viewport()


def test_a_task_and_its_previous_run_are_chosen_and_a_hidden_tab_lets_its_log_go(cluster, open_ui, tmp_path):
    def hide(hidden):
        ui.page.evaluate(
            """(value) => {
                Object.defineProperty(document, "hidden", { value, configurable: true });
                document.dispatchEvent(new Event("visibilitychange"));
            }""",
            hidden,
        )

    with KubeletLogs(cluster, tmp_path) as kubelet:
        tasks = [{"name": name, "image": "example"} for name in ("main", "side")]
        cluster.add_pod("app", "real", containers=tasks)
        ended = {"terminated": {"exitCode": 1, "containerID": "containerd://1"}}
        running = {"imageID": "", "ready": True, "restartCount": 1, "state": {"running": {}}, "lastState": ended}
        status = {"phase": "Running", "containerStatuses": [task | running for task in tasks]}
        cluster.patch("pods", "app", {"status": status}, subresource="status")
        ui = open_ui(env=cluster.env).go("allocations", cluster.namespace, "app")
        ui.link("side").click()
        ui.link("Previous run").click()
        expect(ui.link("Previous run")).to_have_attribute("aria-current", "true")
        wait_for(lambda: re.search(r"/app/side\?.*previous=true", kubelet.asked[-1]), "that run's log")

        hide(True)
        wait_for(lambda: kubelet.readers == 0, "the log to be closed")
        hide(False)
        kubelet.say("again\n")
        kubelet.say(None)  # The API server passes a previous run on only once it has ended.
        expect(ui.page.get_by_role("log")).to_have_text("again")
        expect(ui.connection).to_have_text("Live")
