"""Whom the page's server answers."""

import asyncio
import json
from unittest.mock import ANY
from urllib.parse import urlsplit

import aiohttp
import pytest

from stowage.console.server import serving
from stowage.errors import StowageError
from stowage.operations.overview.cluster import Overview
from tests.support.maps import allocation, owned
from tests.support.objects import job, node


def with_server(body, **options):
    async def run():
        cluster_map = Overview("test", **options)
        for document in (node("a"), node("b"), allocation("p", "a")):
            cluster_map.put(document)
        async with serving(cluster_map, 0) as address, aiohttp.ClientSession() as session:
            return await body(cluster_map, address, session)

    return asyncio.run(run())


def ask(path, method="GET", headers=None, **options):
    async def body(cluster_map, address, session):
        url = urlsplit(address)
        assert url.hostname == "127.0.0.1"
        full = f"http://{url.netloc}{path.replace('TOKEN', url.path.strip('/'))}"
        async with session.request(method, full, headers=headers) as reply:
            return reply

    return with_server(body, **options)


@pytest.mark.parametrize("path", ["/TOKEN/", "/TOKEN", "/TOKEN/main.js", "/TOKEN/api/allocations/default/p"])
def test_the_printed_address_is_answered_under_a_strict_policy(path):
    reply = ask(path)
    assert reply.status == 200
    assert reply.headers["Content-Security-Policy"].startswith("default-src 'none'; script-src 'self';")
    assert reply.headers["Referrer-Policy"] == "no-referrer"


@pytest.mark.parametrize("path", ["/", "/api/map", "/main.js", "/wrong/api/map", "/TOKENx/", "/é/", "/?t=TOKEN"])
def test_nothing_is_served_without_the_token(path):
    assert ask(path).status == 403


@pytest.mark.parametrize(
    ("host", "status"), [("localhost:9000", 200), ("other.example", 403), ("localhost.example:80", 403), ("", 403)]
)
def test_only_its_own_names_are_accepted_as_the_host(host, status):
    assert ask("/TOKEN/", headers={"Host": host}).status == status


@pytest.mark.parametrize("method", ["POST", "PUT", "PATCH", "DELETE"])
def test_it_is_read_only(method):
    assert ask("/TOKEN/api/allocations/default/p", method).status == 405


@pytest.mark.parametrize(
    "headers",
    [
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
    ],
)
def test_another_site_or_port_may_link_to_the_page_and_gets_nothing_else_even_with_the_token(headers):
    assert ask("/TOKEN/", headers=headers).status == 200
    assert ask("/TOKEN/api/workloads", headers=headers).status == 403
    assert ask("/TOKEN/api/plans", "POST", headers).content_type == "text/plain"


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("api/workloads?limit=1001", 400),
        ("api/workloads?offset=-1", 400),
        (f"api/search?q={'x' * 201}", 400),
        ("api/workloads/default/job/none", 404),
        ("api/allocations/default/none", 404),
        ("api/nodes/none", 404),
        ("api/allocations/default/p", 200),
        ("api/nodes/a", 200),
    ],
)
def test_a_wrong_name_or_parameter_is_an_error_in_json(path, status):
    reply = ask(f"/TOKEN/{path}")
    assert (reply.status, reply.content_type) == (status, "application/json")


def test_a_stream_sends_only_what_changed_and_outlasts_what_it_shows():
    async def body(cluster_map, address, session):
        async def following(stream):
            while (event := await stream.content.readuntil(b"\n\n")).startswith(b"event: status"):
                pass
            name, data = event.decode().split("\ndata: ")
            return name.removeprefix("event: "), json.loads(data)

        headers = {"Accept": "text/event-stream"}
        async with (
            session.get(f"{address}api/workloads/default/job/web", headers=headers) as page,
            session.get(f"{address}api/map", headers=headers) as nodes,
        ):
            assert await following(page) == ("problem", {"error": ANY, "code": "not-found"})
            assert (await following(nodes))[1]["order"] == ["a", "b"]
            cluster_map.put(job("web"))
            assert "summary" in (await following(page))[1]
            cluster_map.put(owned(allocation("q", "b")))
            assert list((await following(page))[1]) == ["allocations"]
            assert await following(nodes) == ("view", {"nodes": [cluster_map.view()["nodes"][1]]})

    with_server(body)


def test_only_the_pages_own_files_and_the_chosen_namespace_are_served():
    assert ask("/TOKEN/..%2Fserver.py").status == 404
    assert ask("/TOKEN/api/allocations/default/p", namespace="other").status == 404


def test_an_event_holds_only_the_nodes_that_changed():
    async def body(cluster_map, address, session):
        async with session.get(f"{address}api/map", headers={"Accept": "text/event-stream"}) as stream:

            async def view():
                await stream.content.readuntil(b"event: view\ndata: ")
                return json.loads(await stream.content.readline())

            first = await view()
            cluster_map.put(allocation("q", "b"))
            return first, await view()

    events = with_server(body)
    assert [[each["name"] for each in event["nodes"]] for event in events] == [["a", "b"], ["b"]]
    assert [event.get("order") for event in events] == [["a", "b"], None]


def test_each_run_has_its_own_token_and_a_taken_port_is_named():
    async def body(cluster_map, address, session):
        async with serving(cluster_map, 0) as second:
            assert urlsplit(second).path != urlsplit(address).path
        with pytest.raises(StowageError, match=r"cannot listen on port \d+: address already in use"):
            async with serving(cluster_map, urlsplit(address).port):
                pass

    with_server(body)
