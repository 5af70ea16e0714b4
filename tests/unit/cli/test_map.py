"""`stowage map` on snapshots."""

import pytest

from stowage.api.names import SIMULATED_LABEL
from stowage.cli.render.map import ASCII, fitted
from tests.support.live.commands import Commands
from tests.support.maps import allocation, located, save_snapshot, waiting
from tests.support.objects import foreign_pod, job, node, node_label

CLUSTER = (
    located("a", "east", "r1"),
    located("b", "east", "r2", ready="False"),
    node("c", labels={SIMULATED_LABEL: "true", "shelf": "s1"}),
    allocation("web-0", "a", cpu="1", memory="4Gi"),
    allocation("web-1", "a", cpu="1", memory="4Gi"),
    foreign_pod("dns", "a", cpu="0", memory="0"),
    allocation("db-0", "c", "db"),
    waiting(allocation("db-1", None, "db"), "no room"),
)
stowage = Commands("unused")


def test_the_map_shows_places_fullness_and_owners(tmp_path):
    assert stowage.ok("map", "--cluster", save_snapshot(tmp_path, *CLUSTER)).splitlines() == [
        "3 nodes (1 simulated), 4 pods",
        "Blocked: 1 pod of db: no room",
        "",
        "DATACENTER   RACK   NODE            STATE   CPU               MEMORY            PODS",
        "dc1          -      c (simulated)   ready   █░░░░░░░░░   2%   █░░░░░░░░░   1%   1 db",
        "",
        "east         r1     a               ready   █████░░░░░  50%   ██████████ 100%   2 web, 1 dns",
        "             r2     b               down    ░░░░░░░░░░   0%   ░░░░░░░░░░   0%",
    ]


def test_racks_can_be_one_line_each_and_named_by_another_label(tmp_path):
    text = stowage.ok("map", "--cluster", save_snapshot(tmp_path, *CLUSTER), "--compact", "--rack-label=shelf")
    assert [line.split() for line in text.splitlines()[4:6]] == [
        ["dc1", "s1", "1", "1", "▁"],
        ["east", "-", "2", "3", "█x"],
    ]


def test_workloads_of_one_name_are_told_apart(tmp_path):
    path = save_snapshot(tmp_path, node("a"), allocation("p", "a"), allocation("p", "a", namespace="test"))
    assert "1 default/job/web, 1 test/job/web" in stowage.ok("map", "--cluster", path)
    assert stowage.ok("map", "--cluster", path, "-n", "test").endswith("   1 web\n")


def test_cluster_text_cannot_steer_the_terminal(tmp_path):
    documents = node("a"), node_label("a", labels={"rack": "\x1b[2J"}), waiting(allocation("p", None), "\x1b[2J")
    assert stowage.ok("map", "--cluster", save_snapshot(tmp_path, *documents)).count("\\x1b[2J") == 2


def test_a_watched_map_is_made_to_fit_the_window(tmp_path):
    nodes = [located(f"n{number}", "east", f"r{number % 10}") for number in range(100)]
    view = stowage.json("map", "--cluster", save_snapshot(tmp_path, *nodes))
    assert [len(fitted(view, ASCII, False, height)) for height in (200, 102, 8)] == [103, 15, 8]
    assert fitted(view, ASCII, False, 8)[-1].startswith("8 more lines do not fit")


@pytest.mark.parametrize(
    ("document", "flags", "cause"),
    [
        (node("a"), ["--watch"], "a snapshot does not change"),
        (node("a"), ["--compact", "-o", "json"], "--compact is a form of the text"),
        (foreign_pod("p", "a") | {"status": {"conditions": [{"status": "True"}]}}, [], "Pod p: the field 'type'"),
        (job() | {"status": {"groups": ["app"]}}, [], "the status of a Job or Service is malformed"),
    ],
)
def test_what_cannot_be_drawn_is_refused_with_its_cause(tmp_path, document, flags, cause):
    assert cause in stowage.error("map", "--cluster", save_snapshot(tmp_path, document), *flags)
