"""A pod listens on `to`, and its Service on `static`. A template must not mix the two."""

import pytest

from tests.unit.importers.nomad.jobs import convert
from tests.unit.importers.nomad.rendering import Pod, template


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("server db.service.consul:{{ .Port }};\n", "server db-pods-for-shop:80;"),
        ("server db.service.consul port {{ .Port }};\n", "server db-pods-for-shop port 80;"),
        ("{{ .Address }} db.service.consul:{{ .Port }} db.service.consul:1\n", "10.0.0.1 db-pods-for-shop:80 db:1"),
        ("{{ .Address }} db.service.consul:{{ .Port }}{{ break }}", "db-for-shop db-for-shop:20000"),
    ],
)
def test_a_consul_name_beside_a_port_leads_to_where_that_port_answers(body, expected, tmp_path, monkeypatch):
    job = convert(task=template('{{ keyOrDefault "a" "" }}{{ range service "db" }}' + body + "{{ end }}"))
    pod = Pod(job, tmp_path, monkeypatch)
    pod.endpoints["db"] = ["10.0.0.1"]
    assert (pod.start(), pod.read().strip()) == (True, expected)
    assert {word.partition(":")[0] for word in expected.split() if "-for-" in word} <= job.services.keys()


@pytest.mark.parametrize(
    ("port", "is_noted"),
    [(":8080", True), ("", True), (":{{ .Port }}", False), (":{{ .Port }} {{ .Address }}:1", True)],
)
def test_a_list_of_pods_without_their_port_gets_a_note(port, is_noted):
    job = convert(task=template('{{ range service "db" }}server {{ .Address }}' + port + ";\n{{ end }}"))
    assert ("on `to` and not on `static`" in job.warnings) == is_noted
