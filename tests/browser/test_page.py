"""Finding one's way: search, addresses, names, the keyboard, small screens and large clusters."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.live.cluster import name_of
from tests.support.live.rollouts import wait_for_state
from tests.support.maps import allocation, located, save_snapshot, waiting
from tests.support.objects import foreign_pod, group, job, node, node_label, service, template

MARKUP = '"><img src=x><b id=made>bold</b>'
LONG = "payments-reconciliation-nightly-export-worker-"


def decision(chosen, text="binpack"):
    spreads = [{"attribute": text, "value": text, "pods": 1}]
    ranking = [{"node": chosen, "score": 0.5, "terms": {text: 0.5}, "spreads": spreads}]
    return {"nodes": 3, "feasible": 2, "ranking": ranking, "note": text}


def test_a_search_after_picking_a_workload_makes_the_matches_stand_out(cluster, operator, open_ui):
    cluster.add_node("a")
    cluster.apply(service("web", 2), service("worker", 1), service("cache", 1))
    ui = open_ui(env=cluster.env).go("map")
    bright = ui.page.locator("#map .node:not(.faded) .pod:not(.faded)")
    expect(bright).to_have_count(4)

    ui.card("Workloads").get_by_role("link", name="web").click()
    expect(bright).to_have_text(["we", "we"])
    ui.search("cache")
    expect(ui.card("Workloads").get_by_role("link")).to_have_count(1)  # The picked one is hidden.
    expect(bright).to_have_text(["ca"])
    expect(bright).to_have_css("opacity", "1")

    ui.press("Enter")
    expect(ui.title).to_have_text("cache")
    ui.page.go_back()
    expect(ui.page.get_by_role("combobox")).to_have_value("cache")
    expect(bright).to_have_text(["ca"])

    ui.search("w")
    expect(ui.page.get_by_role("listbox")).to_be_visible()
    ui.press("Backspace")
    expect(ui.page.locator(".matches")).to_be_hidden()
    expect(bright).to_have_count(4)


def test_long_names_and_namespaces_are_told_apart_and_every_view_fits_a_phone(cluster, operator, open_ui):
    def release(image):
        update = {"steps": [{"canary": 1, "approve": True}], "minHealthyTime": "0s"}
        return service(LONG + "eu", 1, template=template(f"registry.example/{LONG}:{image}"), update=update)

    host, other = "ip-10-120-33-217.eu-central-1.compute.internal", cluster.add_namespace("other")
    cluster.add_node(host, taints=[{"key": f"example.com/{LONG}pool", "effect": "PreferNoSchedule"}])
    twin = release(1) | {"metadata": {"name": LONG + "eu", "namespace": other}}
    cluster.apply(release(1), twin, job(LONG + "us", group(template=template(memory="1Ti"))))
    ui = open_ui("--allow-changes", env=cluster.env)
    wait_for_state(cluster, LONG + "eu", 1, "successful")
    cluster.apply(release(2))
    ours = cluster.namespace
    names = [f"{LONG}us job in {ours}", f"{LONG}eu service in {ours}", f"{LONG}eu service in {other}"]
    expect(ui.view.get_by_role("link")).to_have_text(names)

    cluster.apply(job("nightly", type="batch", periodic={"schedule": "0 3 * * *"}))
    workload = f"workloads/{ours}/service/{LONG}eu"
    views = {
        "workloads": "Awaiting approval",
        workload: "Needs approval",
        f"{workload}?tab=allocations": "canary",
        f"{workload}?tab=versions": "Changes since version 1",
        f"{workload}?tab=events": "Evaluations",
        f"{workload}?action=scale&count=3": "The same in a terminal",
        f"workloads/{ours}/job/{LONG}us": "Nearest miss",
        f"allocations/{ours}/{name_of(cluster.pods(LONG + 'eu')[0])}": "could take it",
        f"workloads/{ours}/job/nightly": "Next run",
        "map": "Without a node",
        "nodes": "Requests and capacity",
        f"nodes/{host}": "Labels",
    }
    for path, text in views.items():
        expect(ui.go(path).page.locator("body")).to_contain_text(text)
        for width in (1440, 800, 390):
            ui.page.set_viewport_size({"width": width, "height": 800})
            assert not (cut := ui.overflowing()), f"{path} at {width} px: {cut}"

    ui.search(f"eu {other}")
    expect(ui.page.get_by_role("option").first).to_contain_text(f"{LONG}eu service in {other}")
    assert ui.overflowing() == []
    ui.press("Enter")
    expect(ui.view).to_contain_text(f"Service in {other}")
    ui.link("Versions").click()
    ui.page.reload()
    expect(ui.card("Version 1")).to_contain_text("current")
    expect(ui.go("workloads", ours, "job", "absent").view).to_contain_text(re.compile("no .*absent"))
    expect(ui.go("nowhere%").title).to_have_text("No such page")


def test_updates_keep_the_focus_the_scroll_a_selection_and_a_half_typed_value(cluster, operator, open_ui):
    cluster.add_node("a")
    cluster.apply(
        [service(f"app-{number:02}", 0) for number in range(10)], service("web", 1, update={"minHealthyTime": "0s"})
    )
    ui = open_ui("--allow-changes", env=cluster.env)
    page, rows = ui.page, ui.page.locator("tbody tr")
    page.set_viewport_size({"width": 1440, "height": 300})
    expect(rows.last).to_contain_text(re.compile("Ready.*web"))

    rows.last.locator("b").select_text()
    rows.last.get_by_role("link").focus()
    top = rows.last.bounding_box()["y"]
    cluster.apply(service("app-00", 1, update={"minHealthyTime": "0s"}))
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


def test_cluster_text_stays_text(tmp_path, open_ui):
    pod = allocation(MARKUP, "a", explanation=decision("a", MARKUP))
    exited = {"terminated": {"exitCode": 3, "message": MARKUP}}
    pod["status"] = {"phase": "Running", "containerStatuses": [{"name": "app", "state": exited}]}
    stuck = waiting(foreign_pod("stuck", None), MARKUP)
    ui = open_ui("--cluster", save_snapshot(tmp_path, node("a"), node_label("a", labels={"rack": MARKUP}), pod, stuck))
    made = ui.page.locator("#made, main img")

    expect(ui.go("map").page.locator(".rack h3")).to_have_text(f"rack {MARKUP}")
    expect(ui.card("Without a node")).to_contain_text(MARKUP)
    expect(made).to_have_count(0)
    ui.link("a, ready, CPU 2%, memory 1%, 1 pod").click()
    expect(ui.card("Labels")).to_contain_text(f"rack={MARKUP}")
    ui.link(MARKUP).click()
    ui.page.reload()
    expect(ui.card("Why this node")).to_contain_text(f"could take it ({MARKUP})")
    expect(ui.view).to_contain_text(f"container app exited with 3: {MARKUP}")
    expect(made).to_have_count(0)


def test_a_message_keeps_its_names_and_a_change_that_stopped_partway_is_not_called_nothing(tmp_path, open_ui):
    ui = open_ui("--cluster", save_snapshot(tmp_path, node("a"), allocation("api-0", "a")))
    for error, code, shown in (
        ("api-0 is gone; run `stowage status` or `x`", "refused", "api-0 is gone; run stowage status or `x`. Nothing"),
        ("a is not draining", "refused", "Refused. a is not draining."),
        ("a write failed", "unfinished", "stopped partway. A write failed. Some of it is stored."),
    ):
        failure = {"error": error, "code": code, "confirmed": True}
        assert shown in ui.page.evaluate(
            """async (failure) => {
                const [{ render }, { failureOf }] = [await import("./core/dom.js"), await import("./actions/plan.js")];
                const place = document.createElement("div");
                render(place, [failureOf(failure)]);
                return place.textContent;
            }""",
            failure,
        )


def test_the_keyboard_reaches_an_explanation_and_the_colours_follow_the_system(tmp_path, open_ui):
    nodes = located("a", "east", "r1"), located("b", "east", "r1"), located("c", "west", "r1")
    ui = open_ui("--cluster", save_snapshot(tmp_path, *nodes, allocation("web-0", "c", explanation=decision("c"))))
    expect(ui.connection).to_have_text("Snapshot")

    ui.press("Tab", "Tab", "Enter")
    expect(ui.page.get_by_role("heading", name="Map")).to_be_focused()
    expect(ui.press("Tab", "Tab", "Tab", "ArrowRight")).to_have_accessible_name(re.compile("^b, ready"))
    expect(ui.press("ArrowDown")).to_have_accessible_name("c, ready, CPU 2%, memory 1%, 1 pod")
    ui.press("Enter")
    expect(ui.page.get_by_role("heading", name="c", exact=True)).to_be_focused()
    expect(ui.press("Tab")).to_have_text("web-0")
    ui.press("Enter")
    expect(ui.card("Why this node")).to_contain_text("2 of 3 nodes could take it")

    for scheme, colour in (("dark", "rgb(16, 20, 25)"), ("light", "rgb(244, 245, 247)")):
        ui.page.emulate_media(color_scheme=scheme)
        expect(ui.page.locator("body")).to_have_css("background-color", colour)


def test_a_pod_is_found_among_a_thousand_nodes_and_no_two_workloads_look_alike(tmp_path, open_ui):
    nodes = [located(f"n{i}", f"dc{i % 4}", f"r{i % 25}") for i in range(1000)]
    pods = [
        allocation(f"pod-{i}-x", f"n{i % 1000}", f"app{i % 30}", explanation=decision(f"n{i % 1000}"))
        for i in range(9999)
    ]
    ui = open_ui("--cluster", save_snapshot(tmp_path, *nodes, *pods, allocation("rare-0", "n5", "rare"))).go("map")
    expect(ui.page.locator(".tiles .node")).to_have_count(1000)
    expect(ui.view).to_contain_text("1,000 nodes · 10,000 pods")

    marks = ui.page.locator(".pick .pod")
    assert len(set(marks.all_text_contents())) == 31
    colours = ui.page.locator(".pick .pod:not(.plain)").evaluate_all(
        "(all) => all.map((each) => getComputedStyle(each).backgroundColor)"
    )
    assert len(set(colours)) == len(colours) == 10

    ui.page.locator(".pick", has_text="rare").click()
    expect(ui.page.locator(".node:not(.faded) .head")).to_have_attribute("href", "#/nodes/n5")
    ui.search("pod-7777-")
    ui.press("Enter")
    expect(ui.card("Why this node")).to_contain_text("n777 chosen")

    ui.link("Nodes").click()
    ui.link("Next").click()
    expect(ui.view).to_contain_text("101 to 200 of 1,000")
