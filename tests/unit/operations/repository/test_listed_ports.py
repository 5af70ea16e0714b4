"""A template that lists a service's pods with a port of its own, judged by the job that registers the service."""

import pytest

from tests.support.repository import job, serving
from tests.unit.importers.nomad.rendering import template


@pytest.mark.parametrize(
    ("port", "after", "verdict"),
    [
        ("static = 80\n to = 8080", ":80", "partial"),
        ("static = 80\n to = 8080", "", "partial"),
        ("static = 80\n to = 8080", ":8080", "whole"),
        ("static = 80\n to = 8080", ":{{ .Port }}", "whole"),
        ("static = 80", ":80", "whole"),
    ],
)
def test_listed_pods_must_listen_on_the_port_that_a_template_uses(repository, port, after, verdict):
    front = job("front", task=template('{{ range service "api" }}server {{ .Address }}' + after + ";\n{{ end }}"))
    api = serving("api", 1).replace("to = 1", f"\n{port}\n")
    assert repository.assess({"front.nomad": front, "api.nomad": api})["front.nomad"] == verdict
    assert ("listen on 8080 and not on 80, in api.nomad" in repository.out) == (verdict == "partial")
