"""What the console shows of rollouts, long lists and logs."""

import pytest

from stowage.model.workloads.analysis import AnalysisState, Verdict, with_new_verdicts
from stowage.operations.allocations.log_lines import LONGEST_LINE, LineSplitter
from stowage.operations.errors import NotFound
from stowage.operations.overview import details, listing
from stowage.operations.overview.cluster import Overview
from stowage.operations.overview.rollouts import describe_rollout
from stowage.operations.overview.workload import Selection, WorkloadPage
from tests.support.maps import allocation, owned, waiting
from tests.support.measuring import Measuring
from tests.support.objects import job, node, node_label
from tests.unit.scheduler import cases


def rollout_of(world, version=2):
    metadata = {"name": "web-v2", "namespace": "default", "creationTimestamp": ""}
    spec = {"workload": {"kind": "Service", "name": "web"}, "version": version}
    status = {key: value for key, value in world.deployment(version=version).items() if value is not None}
    document = {"metadata": metadata, "spec": spec, "status": status}
    return describe_rollout(document, world.revisions()[version - 1], [])


def test_the_last_values_of_an_analysis_outlast_the_operator_and_the_rollout():
    analysis = {"name": "latency", "query": 'latency{version="$version"}', "maxRatio": 1.5}
    world = cases.web(update={"steps": [{"canary": 1, "hold": "1h"}, {"canary": "50%"}], "analysis": [analysis]})
    measuring = Measuring(world, lambda query: 2.0)
    cases.release(world)
    world.advance(960)
    steps = rollout_of(world)["groups"][0]["steps"]
    assert [(each["canary"], each["state"]) for each in steps] == [("1", "current"), ("50%", "ahead")]
    assert steps[0]["holdEnds"] in world.deployment()["message"]

    world.restart_operator()
    measuring.answer = lambda query: 4.0 if '"2"' in query.text else 2.0
    world.settle()
    series = rollout_of(world)["analyses"][0]["series"]
    points = [(each["value"], each["limit"], each["result"]) for each in series]
    assert points == [(2.0, 3.0, "pass")] * 29 + [(4.0, 3.0, "breach")]
    assert len({each["time"] for each in series}) == 30


def test_the_most_analyses_that_a_job_may_have_share_one_bound():
    series = {}
    for at in range(1, 6):
        state = AnalysisState(1, verdicts={f"a{number}": Verdict("pass", at=at) for number in range(10)})
        series = with_new_verdicts(series, {f"g{number}": state for number in range(10)})
    assert [[point.at for point in points] for points in series.values()] == [[3, 4, 5]] * 100


@pytest.fixture
def overview():
    result = Overview("test", namespace="default")
    elsewhere = job("web") | {"metadata": {"name": "web", "namespace": "other"}}
    pods = [owned(allocation(f"web-{number:02}", "web-node")) for number in range(30)]
    for document in (node("web-node"), job("web"), job("cobweb"), elsewhere, *pods):
        result.put(document)
    result.put(waiting(owned(allocation("web-29", None)), "no room"))
    return result


def test_allocations_come_in_pages_with_the_troubled_first_and_follow_changes(overview):
    def listed(**selection):
        found = WorkloadPage(overview, "default/job/web", Selection(**selection)).describe()["allocations"]
        return found["total"], [each["id"] for each in found["items"]]

    assert listed(limit=2) == (30, ["web-29", "web-00"])
    assert listed(offset=29) == (30, ["web-28"])
    assert listed(status="pending") == listed(query="B-29") == (1, ["web-29"])
    overview.put(owned(allocation("web-29", "web-node")))
    assert listed(status="pending") == (0, [])
    overview.remove("Node", "", "web-node")
    assert listed(status="running") == (0, [])


def test_a_drain_says_when_there_may_be_pods_that_the_user_cannot_see(overview):
    overview.put(node_label("web-node", availability="drain"))
    assert details.describe_node(overview, "web-node")["drain"]["seesAllPods"]
    overview.unread = ["pods"]
    assert not details.describe_node(overview, "web-node")["drain"]["seesAllPods"]


def test_a_search_gives_the_best_few_and_nothing_of_a_namespace_that_is_not_shown(overview):
    found = listing.search(overview, "WEB")
    assert (found["total"], len(found["results"])) == (33, 10)
    assert [each["name"] for each in found["results"][:3]] == ["web", "web-node", "web-00"]
    with pytest.raises(NotFound):
        overview.find("other/job/web")


def test_a_log_is_split_into_bounded_lines_wherever_its_chunks_end():
    splitter, text = LineSplitter(), "é\r\n\nlast".encode()
    chunks = [b"x" * LONGEST_LINE] * 3 + [b"\n\xff\n", text[:1], text[1:]]
    lines = [line for chunk in chunks for line in splitter.add(chunk)] + splitter.finish()
    assert lines == ["x" * LONGEST_LINE + "...", "\ufffd", "é", "", "last"]
