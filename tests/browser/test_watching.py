"""Following a rollout and a log as they happen, without being disturbed by it."""

import asyncio
import re

import pytest
from aiohttp import web as http
from playwright.sync_api import expect

from stowage.kube.resources import CRDS
from stowage.sandbox.certificates import write_identity
from stowage.sandbox.processes import LOOPBACK
from tests.integration.workloads.test_route_template import CRD, answer, backends
from tests.support.gateway import ROUTE_TEMPLATE, serving
from tests.support.live.cluster import condition, name_of
from tests.support.live.rollouts import wait_for_state
from tests.support.live.tunnels import server_tls
from tests.support.live.waiting import wait_for
from tests.support.objects import service
from tests.support.prometheus import Prometheus

QUICK = {"minHealthyTime": "0s"}


@pytest.fixture
def say(cluster, tmp_path):
    """Adds the node `real`, whose kubelet is a server of this test. Gives a function that adds to its one log."""
    texts = asyncio.Queue()

    async def log(request):
        response = http.StreamResponse()
        await response.prepare(request)
        while (text := await texts.get()) is not None:
            await response.write(text.encode())
        return response

    async def serve():
        app = http.Application()
        app.router.add_get("/containerLogs/{namespace}/{pod}/main", log)
        runner = http.AppRunner(app, shutdown_timeout=0.1)
        await runner.setup()
        await http.TCPSite(runner, LOOPBACK, 0, ssl_context=server_tls(write_identity(tmp_path, "kubelet"))).start()
        return runner

    runner = cluster.run(serve())
    status = {
        "addresses": [{"type": "ExternalDNS", "address": LOOPBACK}],
        "daemonEndpoints": {"kubeletEndpoint": {"Port": runner.addresses[0][1]}},
        "conditions": [{"type": "Ready", "status": "True"}],
    }
    cluster.create({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "real"}, "status": status})
    yield lambda text: cluster.plane.api.loop.call_soon_threadsafe(texts.put_nowait, text)
    cluster.run(runner.cleanup())


def test_updates_keep_the_focus_the_scroll_a_selection_and_a_half_typed_value(cluster, operator, open_ui):
    cluster.add_node("a")
    cluster.apply([service(f"app-{number:02}", 0) for number in range(10)], service("web", 1, update=QUICK))
    ui = open_ui("--allow-changes", env=cluster.env)
    page, rows = ui.page, ui.page.locator("tbody tr")
    page.set_viewport_size({"width": 1440, "height": 300})
    expect(rows.last).to_contain_text(re.compile("Ready.*web"))

    rows.last.locator("b").select_text()
    rows.last.get_by_role("link").focus()
    top = rows.last.bounding_box()["y"]
    cluster.apply(service("app-00", 1, update=QUICK))
    cluster.delete("stsvc", "app-09")
    cluster.apply(service("app-10", 0))
    expect(rows.first).to_contain_text("1/1")
    expect(rows.nth(9)).to_contain_text("app-10")
    assert page.evaluate("String(getSelection())") == "web"
    assert rows.last.bounding_box()["y"] == pytest.approx(top, abs=2)

    ui.press("Enter")
    expect(ui.title).to_be_focused()
    ui.plan("Scale")
    page.keyboard.type("1")
    cluster.patch("stsvc", "web", {"spec": {"replicas": 2}})
    expect(ui.dialog).to_contain_text("now 2")
    page.keyboard.type("5")
    expect(ui.dialog.get_by_label("Count")).to_have_value("15")

    page.go_back()
    expect(ui.dialog).to_be_hidden()
    page.go_back()
    expect(rows.last.get_by_role("link")).to_be_focused()
    assert rows.last.bounding_box()["y"] == pytest.approx(top, abs=2)


def test_a_rollout_shows_its_steps_pods_weight_and_each_analysis_against_its_bound(
    cluster, operator, open_ui, tmp_path
):
    def release(image, errors):
        steps = [{"canary": 1, "weight": 20, "approve": True}, {"canary": "50%", "weight": 50, "hold": "10m"}]
        analysis = [{"name": "errors", "query": f"vector({errors})", "max": 0.1, "interval": "1s", "failures": 2}]
        update = QUICK | {"steps": steps, "analysis": analysis, "autoRevert": True}
        cluster.apply(service("web", 4, template=serving(image), routeTemplate=ROUTE_TEMPLATE, update=update))

    def heights(selector):
        return [each.bounding_box()["y"] for each in ui.card("Analysis errors").locator(selector).all()]

    crd = name_of(cluster.apply(CRD))
    wait_for(lambda: condition(cluster.get(CRDS, crd), "Established")["status"] == "True", "the CRD")
    cluster.add_node("a")
    with Prometheus(tmp_path) as prometheus:
        operator.start("--prometheus-url", prometheus.url)
        release("app:1", 0.02)
        ui = open_ui(env=cluster.env).go("workloads", cluster.namespace, "service", "web")
        wait_for_state(cluster, "web", 1, "successful")

        release("app:2", 0.02)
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
        expect(ui.card("Analysis errors")).to_contain_text(re.compile("Pass0.02max 0.1"))
        expect(ui.card("Analysis errors").locator(".mark.pass").nth(1)).to_be_attached()
        assert min(heights(".mark circle")) > heights("line.limit")[0]

        release("app:3", 0.5)
        failed = ui.card("Rollout of version 3")
        expect(failed).to_contain_text(re.compile("Failed.*0.5 is above max 0.1.*Step 1 Failed here"))
        expect(failed.get_by_role("img")).to_have_accessible_name(re.compile("with 2 breaches"))
        assert max(heights(".mark.breach path")) < heights("line.limit")[0]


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
