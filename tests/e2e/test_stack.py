"""A Swarm stack, run by real kubelets."""

import json
from pathlib import Path

import pytest

from tests.e2e.support import sites
from tests.e2e.support.containers import IMAGE, PORT
from tests.e2e.support.real_cluster import RealCluster
from tests.e2e.support.release import Release
from tests.support.live.cluster import name_of
from tests.support.live.waiting import wait_until_equal

STACK = f"""
x-common: &common
  image: {IMAGE}
  init: true
  entrypoint: [sh, -c]
services:
  front:
    <<: *common
    command:
      - >-
        until wget -q -O /tmp/back http://back:9000/motto; do sleep 1; done;
        echo "$$(cat /tmp/back) | $$(cat /run/secrets/api_key) | $$TEXT | $$WHERE" >/tmp/index.html;
        exec httpd -f -p 8080 -h /tmp
    environment:
      TEXT: '$$(WHERE) $$$$ "q" {{{{x}}}}'
      WHERE: "on {{{{.Node.Hostname}}}}"
    secrets: [api_key]
    ports: ["80:8080"]
    healthcheck: {{test: "wget -q -O /dev/null http://127.0.0.1:8080", interval: 2s, start_period: 2m}}
    deploy: {{update_config: {{monitor: 1s}}}}
  back:
    <<: *common
    command: [exec httpd -f -p 9000 -h /www]
    configs: [{{source: motto, target: /www/motto}}]
    deploy: {{replicas: 2, update_config: {{monitor: 1s, parallelism: 0}}}}
configs:
  motto: {{file: motto.txt}}
secrets:
  api_key: {{file: key.txt}}
"""


def test_two_services_find_each_other_and_a_changed_config_rolls_out(cluster, operator, tmp_path):
    for name, text in {"stack.yml": STACK, "motto.txt": "café $(X)\n", "key.txt": "s3cret"}.items():
        (tmp_path / name).write_text(text)
    deploy = ("stack", "deploy", "-c", tmp_path / "stack.yml", cluster.namespace)

    cluster.stowage(*deploy)

    (front,) = cluster.wait_for_ready_pods("front", 1)
    reply = f'café $(X) | s3cret | $(WHERE) $$ "q" {{{{x}}}} | on {front["spec"]["nodeName"]}'
    wait_until_equal(lambda: cluster.fetch("http://front-published"), [reply], "a reply on the published port")
    assert "Seccomp:\t2\n" in cluster.kubectl("exec", name_of(front), "--", "cat", "/proc/self/status").stdout

    (tmp_path / "motto.txt").write_text("second\n")
    cluster.stowage(*deploy)

    wait_until_equal(lambda: cluster.fetch("http://back:9000/motto", 4), ["second"] * 4, "the new config")


@pytest.mark.one_node
def test_secrets_roll_out_and_revert_and_a_host_port_stays_open_without_its_flag(
    cluster: RealCluster, operator: Release, tmp_path: Path
) -> None:
    service = sites.stack_service(
        "$(cat /run/secrets/token) $DATABASE",
        secrets=["token"],
        environment={"DATABASE": "ada:${PASSWORD}@db"},
        ports=[f"8088:{PORT}"],
    )
    (tmp_path / "stack.yml").write_text(sites.stack({"web": service}, secrets={"token": {"file": "token.txt"}}))

    def deploy(token: str, password: str, *flags: str) -> None:
        (tmp_path / "token.txt").write_text(token)
        secret = (f"--var=PASSWORD={password}", "--secret-var=PASSWORD")
        cluster.stowage("stack", "deploy", "-c", tmp_path / "stack.yml", cluster.namespace, *secret, *flags)

    def wait_for_reply_from_the_node(text: str) -> None:
        [pod] = cluster.wait_for_ready_pods("web", 1)
        wait_until_equal(lambda: cluster.fetch(f"http://{pod['status']['hostIP']}:8088"), [text], "the node's reply")

    deploy("old", "first-word", "--publish=web:8088=hostport")
    wait_for_reply_from_the_node("old ada:first-word@db")
    assert "first-word" not in json.dumps([cluster.get("stsvc", "web"), cluster.pods("web")])

    deploy("new", "second-word")
    wait_for_reply_from_the_node("new ada:second-word@db")

    cluster.stowage("revert", "web", "1")
    wait_for_reply_from_the_node("old ada:first-word@db")
