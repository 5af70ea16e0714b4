"""A Swarm stack, run by real kubelets."""

from tests.e2e.support.containers import IMAGE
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

    (tmp_path / "motto.txt").write_text("second\n")
    cluster.stowage(*deploy)

    wait_until_equal(lambda: cluster.fetch("http://back:9000/motto", 4), ["second"] * 4, "the new config")
