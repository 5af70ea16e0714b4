"""Rollouts that a real Prometheus and a pod judge, on a real API server."""

import json
from pathlib import Path

import pytest
from prometheus_client import CollectorRegistry, Gauge, start_http_server

from stowage.sandbox.processes import LOOPBACK
from stowage.sandbox.simulated.behavior import annotations
from tests.support.live.cluster import name_of
from tests.support.live.rollouts import deployment, images, wait_for_state
from tests.support.live.waiting import wait_for, wait_until_equal
from tests.support.objects import service, template
from tests.support.prometheus import Prometheus

ERRORS = {"name": "errors", "query": 'errors{of="$workload",version="$version"}', "interval": "1s"}
BOUNDED = ERRORS | {"max": 0.5, "maxRatio": 2}


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory):
    """Version 2 has four times the errors of the others."""
    registry = CollectorRegistry()
    errors = Gauge("errors", "", ["of", "version"], registry=registry)
    for version in range(1, 6):
        errors.labels("web", version).set(0.2 if version == 2 else 0.05)
    exporter, _ = start_http_server(0, LOOPBACK, registry)
    with Prometheus(tmp_path_factory.mktemp("prometheus"), [f"{LOOPBACK}:{exporter.server_port}"]) as prometheus:
        yield prometheus
    exporter.shutdown()
    exporter.server_close()


def web(image, *analysis):
    update = {"steps": [{"canary": 1}], "analysis": list(analysis), "minHealthyTime": "0s", "autoRevert": True}
    return service("web", 2, template=template(image), update=update)


def smoke(behavior, **spec):
    return {"name": "smoke", "template": template("smoke:1", annotations=annotations(behavior), **spec)}


@pytest.mark.slow
def test_a_breach_reverts_a_pass_promotes_and_a_stopped_prometheus_promotes_nothing(
    prometheus, cluster, start_operator
):
    operator = start_operator("--prometheus-url", prometheus.url)
    cluster.add_node("a")
    cluster.apply(web("app:1", BOUNDED))
    wait_for_state(cluster, "web", 1, "successful")
    wait_for(lambda: prometheus.values("errors"), "the first scrape")

    cluster.apply(web("app:2", BOUNDED))
    failed = wait_for_state(cluster, "web", 2, "failed")
    cause = "analysis errors of group web failed (step 1): 0.2 is above 2 times the old version's 0.05"
    assert (failed["message"], failed["analysis"][0]["value"], failed["analysis"][0]["baseline"]) == (cause, 0.2, 0.05)
    wait_for(lambda: any(cause in event["message"] for event in cluster.list("events")), "the event")
    wait_for_state(cluster, "web", 3, "successful")

    prometheus.stop()
    cluster.apply(web("app:3", BOUNDED, smoke("finish")))

    def results():
        return [each["result"] for each in deployment(cluster, "web", 4)["status"]["analysis"]]

    wait_until_equal(results, ["unknown", "pass"], "the verdicts")
    assert "analysis errors: cannot reach Prometheus" in deployment(cluster, "web", 4)["status"]["message"]
    assert images(cluster, "web") == {"app:1": 2, "app:3": 1}
    operator.kill()
    prometheus.start()
    start_operator("--prometheus-url", prometheus.url)
    wait_for_state(cluster, "web", 4, "successful")
    assert (results(), images(cluster, "web")) == (["pass", "pass"], {"app:3": 2})
    assert cluster.list("pods", "stowage.dev/analysis-of") == []

    cluster.apply(web("app:4", smoke("crash")))
    message = wait_for_state(cluster, "web", 5, "failed")["message"]
    [kept] = cluster.list("pods", "stowage.dev/analysis-of")
    assert f"pod {name_of(kept)} failed" in message
    wait_until_equal(lambda: images(cluster, "web"), {"app:3": 2}, "the revert")


def test_analyze_shows_what_is_wrong_before_a_release(prometheus, cluster):
    def analyze(source, code, **options):
        done = cluster.stowage(
            "deployment", "analyze", source, "--prometheus-url", prometheus.url, "-o", "json", check=False, **options
        )
        assert done.returncode == code, done.stderr + done.stdout
        return {each["name"]: each for each in json.loads(done.stdout)}

    wait_for(lambda: prometheus.values("errors"), "the first scrape")
    wrong = {
        "typo": ("eror", "no data"),
        "syntax": ("sum(errors", "parse error"),
        "nan": ("0/0", "the value is NaN"),
        "infinite": ("vector(-1/0)", "the value is -Inf"),
        "several": ("errors", "gives 5 series"),
        "range": ("errors[1m]", "gives a range"),
        "text": ('"1"', "gives a string"),
    }
    entries = [{"name": name, "query": query, "max": 1} for name, (query, _) in wrong.items()]
    found = analyze("-", 3, input=json.dumps(web("app:1", BOUNDED, smoke("finish", hostnmae="a"), *entries)))
    for name, (_, problem) in (wrong | {"smoke": ("", 'unknown field "spec.hostnmae"')}).items():
        assert (found[name]["result"], problem in found[name]["message"]) == ("unknown", True), found[name]
    assert found["errors"].items() >= {"result": "pass", "queries": ['errors{of="web",version="1"}']}.items()

    cluster.apply(web("app:1", ERRORS | {"max": 0.01}, smoke("finish")))
    assert {name: each["result"] for name, each in analyze("web", 2).items()} == {
        "errors": "breach",
        "smoke": "pending",
    }
    assert cluster.list("pods") == []


def test_the_example_in_the_docs_is_accepted_and_its_queries_are_printed(prometheus, cluster):
    example = (Path(__file__).parents[3] / "docs/analysis.md").read_text().split("```yaml\n")[1].split("```")[0]
    done = cluster.stowage("deployment", "analyze", "-", "--prometheus-url", prometheus.url, input=example, check=False)
    rows = [line.split()[2:8] for line in done.stdout.splitlines()[1:4]]
    assert rows[:2] == [[name, "1", "stable", "unknown", "no", "data"] for name in ("errors", "latency")], done.stderr
    assert (done.returncode, rows[2][:4]) == (3, ["smoke", "1", "stable", "pending"])
    assert 'http_seconds_bucket{workload="shop",version="1"}' in done.stdout
