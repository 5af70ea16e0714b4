"""Whom the page's server answers."""

import asyncio
import json
from urllib.parse import urlsplit

import aiohttp
import pytest

from stowage.console.server import serving
from stowage.errors import StowageError
from stowage.operations.overview.cluster import Overview
from tests.support.maps import allocation
from tests.support.objects import node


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


@pytest.mark.parametrize("path", ["/TOKEN/", "/TOKEN", "/TOKEN/main.js", "/TOKEN/pod?namespace=default&name=p"])
def test_the_printed_address_is_answered_under_a_strict_policy(path):
    reply = ask(path)
    assert reply.status == 200
    assert reply.headers["Content-Security-Policy"].startswith("default-src 'none'; script-src 'self';")
    assert reply.headers["Referrer-Policy"] == "no-referrer"


@pytest.mark.parametrize("path", ["/", "/events", "/main.js", "/wrong/events", "/TOKENx/", "/é/", "/?t=TOKEN"])
def test_nothing_is_served_without_the_token(path):
    assert ask(path).status == 403


@pytest.mark.parametrize(
    ("host", "status"), [("localhost:9000", 200), ("other.example", 403), ("localhost.example:80", 403), ("", 403)]
)
def test_only_its_own_names_are_accepted_as_the_host(host, status):
    assert ask("/TOKEN/", headers={"Host": host}).status == status


@pytest.mark.parametrize("method", ["POST", "PUT", "PATCH", "DELETE"])
def test_it_is_read_only(method):
    assert ask("/TOKEN/pod?namespace=default&name=p", method).status == 405


def test_only_the_pages_own_files_and_the_chosen_namespace_are_served():
    assert ask("/TOKEN/..%2Fserver.py").status == 404
    assert ask("/TOKEN/pod?namespace=default&name=p", namespace="other").status == 404


def test_an_event_holds_only_the_nodes_that_changed():
    async def body(cluster_map, address, session):
        async with session.get(f"{address}events") as stream:
            first = await stream.content.readuntil(b"\n\n")
            cluster_map.put(allocation("q", "b"))
            return [json.loads(e.removeprefix(b"data: ")) for e in (first, await stream.content.readuntil(b"\n\n"))]

    events = with_server(body)
    assert [[each["name"] for each in event["nodes"]] for event in events] == [["a", "b"], ["b"]]
    assert events[1]["order"] == ["a", "b"]


def test_each_run_has_its_own_token_and_a_taken_port_is_named():
    async def body(cluster_map, address, session):
        async with serving(cluster_map, 0) as second:
            assert urlsplit(second).path != urlsplit(address).path
        with pytest.raises(StowageError, match=r"cannot listen on port \d+: address already in use"):
            async with serving(cluster_map, urlsplit(address).port):
                pass

    with_server(body)
