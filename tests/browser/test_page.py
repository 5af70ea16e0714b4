"""The page as people use it."""

import re

from playwright.sync_api import expect

from tests.support.maps import allocation, located, save_snapshot, waiting
from tests.support.objects import foreign_pod, group, job, node, node_label, template

MARKUP = '"><img src=x><b id=made>bold</b>'


def decision(chosen, text="binpack"):
    spreads = [{"attribute": text, "value": text, "pods": 1}]
    ranking = [{"node": chosen, "score": 0.5, "terms": {text: 0.5}, "spreads": spreads}]
    return {"nodes": 3, "feasible": 2, "ranking": ranking, "note": text}


def test_the_page_follows_a_cluster_and_explains_placed_and_blocked_pods(cluster, operator, open_ui):
    cluster.add_node("big", memory="1Gi", labels={"rack": "r1"})
    page = open_ui(env=cluster.env)
    details, rollouts = page.get_by_label("Details"), page.get_by_label("Rollouts")
    expect(page.get_by_role("status")).to_have_text("Live")
    expect(page.locator(".rack")).to_contain_text(re.compile("rack r1.*big.*simulated"))

    def web(image):
        return job("web", group(count=2, template=template(image)), update={"canary": 1, "minHealthyTime": "0s"})

    cluster.apply(web("app:1"), job("huge", group(template=template(memory="2Gi"))))
    expect(page.locator("#map .pod.ready")).to_have_count(2)
    page.locator("#map .pod").first.click()
    expect(details).to_contain_text("1 of 1 node could take it")
    expect(details.get_by_role("listitem")).to_contain_text("bigchosen")

    expect(rollouts).not_to_contain_text("web")
    cluster.apply(web("app:2"))
    expect(rollouts).to_contain_text(re.compile("webversion 2.*1 of 1 canaries healthy"))
    expect(page.locator("#map .pod.canary")).to_have_count(1)

    page.get_by_label("Blocked").get_by_role("button").click()
    expect(details).to_contain_text("Nearest miss: big")
    cluster.add_node("bigger")
    expect(details).to_contain_text("biggerchosen")
    expect(page.get_by_label("Blocked")).to_contain_text("Nothing is blocked")
    cluster.delete("stjob", "huge")
    expect(details).to_contain_text("This pod is gone")


def test_cluster_text_stays_text(tmp_path, open_ui):
    snapshot = save_snapshot(
        tmp_path,
        node("a"),
        node_label("a", labels={"rack": MARKUP}),
        allocation(MARKUP, "a", explanation=decision("a", MARKUP)),
        waiting(foreign_pod("stuck", None), MARKUP),
    )
    page = open_ui("--cluster", snapshot)
    page.locator("#map .pod").click()
    expect(page.get_by_label("Details")).to_contain_text(f"could take it ({MARKUP})")
    expect(page.locator(".rack h3")).to_have_text(f"rack {MARKUP}")
    expect(page.get_by_label("Blocked")).to_contain_text(MARKUP)
    expect(page.locator("#made, #columns img")).to_have_count(0)


def test_the_keyboard_reaches_an_explanation_and_the_colours_follow_the_system(tmp_path, open_ui):
    nodes = located("a", "east", "r1"), located("b", "east", "r1"), located("c", "west", "r1")
    page = open_ui("--cluster", save_snapshot(tmp_path, *nodes, allocation("web-0", "c", explanation=decision("c"))))
    expect(page.get_by_role("status")).to_have_text("Snapshot")

    def press(*keys):
        for key in keys:
            page.keyboard.press(key)
        return page.locator(":focus")

    expect(press("/", "Tab", "Tab", "Tab", "ArrowRight")).to_have_accessible_name(re.compile("^b, ready"))
    expect(press("ArrowDown")).to_have_accessible_name("c, ready, CPU 2%, memory 1%, 1 pod")
    expect(press("Enter", "Tab", "Tab")).to_contain_text("web-0")
    expect(press("Enter")).to_contain_text("2 of 3 nodes could take it")
    expect(press("Escape")).to_have_accessible_name(re.compile("^c, ready"))

    page.evaluate("document.body.style.fontFamily = 'DejaVu Sans'")  # A wide one, and many a Linux's default.
    assert page.locator("#map").get_by_text("mem", exact=True).first.bounding_box()["height"] < 22

    for scheme, colour in (("dark", "rgb(16, 20, 25)"), ("light", "rgb(243, 245, 248)")):
        page.emulate_media(color_scheme=scheme)
        expect(page.locator("body")).to_have_css("background-color", colour)


def test_a_pod_is_found_among_a_thousand_nodes(tmp_path, open_ui):
    nodes = [located(f"n{i}", f"dc{i % 4}", f"r{i % 25}") for i in range(1000)]
    pods = [
        allocation(f"pod-{i}-x", f"n{i % 1000}", f"app{i % 7}", explanation=decision(f"n{i % 1000}"))
        for i in range(8000)
    ]
    page = open_ui("--cluster", save_snapshot(tmp_path, *nodes, *pods, allocation("rare-0", "n5", "rare")))
    expect(page.locator(".tiles .node")).to_have_count(1000)
    expect(page.locator("#totals")).to_contain_text("1,000 nodes · 8,001 pods")

    page.locator("[data-workload='default/job/rare']").click()
    expect(page.locator(".node:not(.faded) .head")).to_have_attribute("data-node", "n5")
    page.locator("[data-workload='default/job/rare']").click()

    page.locator("#search").fill("pod-7777-")
    page.locator("#map .pod:not(.faded)").click()
    expect(page.locator("#details")).to_contain_text("n777chosen")


def test_a_pod_that_is_down_shows_its_cause(tmp_path, open_ui):
    pod = allocation("web-0", "a")
    exited = {"terminated": {"exitCode": 3, "message": "no database"}}
    pod["status"] = {"phase": "Running", "containerStatuses": [{"name": "app", "state": exited}]}
    page = open_ui("--cluster", save_snapshot(tmp_path, node("a"), pod))
    page.locator("#map .pod").click()
    expect(page.get_by_label("Details")).to_contain_text("container app exited with 3: no database")
