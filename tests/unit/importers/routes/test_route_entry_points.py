from pathlib import Path

import pytest

from stowage.importers.findings import Code
from stowage.importers.load import Source, load_sources
from stowage.importers.options import ImportOptions, RouteOptions
from tests.support.routes import found, middlewares, of_kind

STACK = """\
services:
  edge:
    image: traefik:3
    SETTING
    labels: [traefik.http.middlewares.office.ipallowlist.sourcerange=10.0.0.0/8]
  app:
    image: app
    labels:
      - traefik.http.routers.app.rule=Host(`a.test`)
      - traefik.http.routers.app.entrypoints=ENTRY_POINTS
      - traefik.http.services.app.loadbalancer.server.port=80
"""
FLAG = "command: [--entryPoints.webSecure.http.middlewares=office@swarm, --api]"


def load(form, setting, entry_points="websecure"):
    text = STACK.replace("SETTING", setting).replace("ENTRY_POINTS", entry_points)
    return load_sources([Source(Path("stack.yml"), text)], ImportOptions(skip=("edge",), routes=RouteOptions(form)))


@pytest.mark.parametrize("entry_points", ["websecure", "web,websecure", ""])
@pytest.mark.parametrize(
    "setting", [FLAG, 'environment: {TRAEFIK_ENTRYPOINTS_WEBSECURE_HTTP_MIDDLEWARES: "office@swarm"}']
)
def test_a_route_keeps_the_guard_of_its_entry_point(setting, entry_points):
    assert middlewares(load("traefik", setting, entry_points)) == [{"ipAllowList": {"sourceRange": ["10.0.0.0/8"]}}]
    held = load("ingress", setting, entry_points)
    assert (of_kind(held, "Ingress"), len(found(held, Code.GUARD))) == ([], 1)


@pytest.mark.parametrize(("setting", "entry_points"), [(FLAG, "web"), (f"# {FLAG}", "websecure")])
def test_another_entry_point_or_a_comment_adds_no_guard(setting, entry_points):
    assert len(of_kind(load("ingress", setting, entry_points), "Ingress")) == 1
