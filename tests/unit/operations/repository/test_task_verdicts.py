"""What `assess` says of tasks that need something from their image or their node."""

import json

import pytest

from tests.support.repository import job
from tests.unit.importers.nomad.test_programs import job_text

FLAG = ("--exec-image", "base:1")
SHIPPER = """task "logs" {
  driver = "docker"
  config {
    image = "timberio/vector:1"
    args  = ["${NOMAD_ALLOC_DIR}/logs/app.stdout.*"]
  }
}"""


def script(text, driver="raw_exec", **parts):
    return job_text(f'command = "bash"\n args = ["-c", {json.dumps(text)}]', driver=driver, **parts)


def test_a_program_needs_the_flag_and_the_rest_of_its_job_is_judged(repository):
    files = {"a.nomad": script("echo"), "b.nomad": script("echo", task="colour = 1").replace("shop", "b")}
    assert repository.assess(files) == {"a.nomad": "needs", "b.nomad": "partial"}
    assert [each["code"] for each in repository.findings("a.nomad")] == ["flag"]
    assert repository.assess(files, *FLAG)["a.nomad"] == "whole"


@pytest.mark.parametrize(
    ("text", "verdict", "message"),
    [
        (script("docker system prune -f"), "replace", "clears away old containers"),
        (script("sync && sudo systemctl restart app"), "partial", "it runs systemctl"),
        (script("./check", job='type = "sysbatch"'), "partial", "on every node"),
        (script("tar c /srv/data"), "needs", "/srv/data is a path in the container"),
        (script("tar c /srv/data; echo mount service", "exec"), "whole", ""),
        (job("a", config='args = ["--log=/alloc/logs/app.log"]'), "whole", ""),
        (job("a", group=SHIPPER), "whole", ""),
        (job("a", group=SHIPPER.replace("${NOMAD_ALLOC_DIR}", "/nomad/*/alloc")), "needs", "of a node's tasks"),
        (job("a", task='user = "app"'), "needs", "a container's user is a number"),
        (job("a", task='kill_signal = "SIGINT"'), "needs", "its image's stop signal"),
        (job("a", task='kill_signal = "SIGINT"', image="postgres:17"), "whole", ""),
        (job("a", config='devices = ["/dev/dri"]'), "needs", "only a privileged container"),
        (job("a", config='runtime = "runsc"'), "needs", "the RuntimeClass runsc"),
        (job("a", config='args = ["--server=/consul/127.0.0.1#8600"]', image="a/dnsmasq"), "replace", "to Consul"),
        (job("a", task='artifact { source = "git::${var.a}" }', top='variable "a" {}'), "needs", "has no value"),
        (
            job("a", task='artifact { source = "https://a.test/b?checksum=${var.a}" }', top='variable "a" {}'),
            "needs",
            "no value",
        ),
        (job("a", config="init = true"), "whole", ""),
    ],
    ids=lambda value: value if len(value) < 40 else "",
)
def test_a_verdict_names_what_the_task_took_from_its_node_or_its_image(repository, text, verdict, message):
    assert repository.assess({"a.nomad": text}, *FLAG) == {"a.nomad": verdict}
    assert message in str(repository.findings("a.nomad"))


def test_a_patch_supplies_a_users_number_and_a_device(repository):
    container = {"name": "app", "securityContext": {"runAsUser": 7}, "resources": {"limits": {"a.test/dri": "1"}}}
    patch = {"spec": {"groups": [{"name": "a", "template": {"spec": {"containers": [container]}}}]}}
    repository.write(
        {"settings.json": json.dumps({"patches": [{"target": {"kind": "Job", "name": "a"}, "patch": patch}]})}
    )
    repository.assess(
        {"a.nomad": job("a", 'user = "app"', config='devices = ["/dev/dri"]')}, "--settings=settings.json"
    )
    assert [each["message"] for each in repository.findings("a.nomad") if each["code"] != "cluster"] == []
    assert "only a privileged" not in repository.out
