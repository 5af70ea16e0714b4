"""Named and published ports, before a real API server."""

import json

from tests.support.live.commands import Commands

STACK = """
services:
  web:
    image: web:1
    ports: ["80:8080", "8443:8080", "53:53/udp"]
    deploy:
      replicas: 2
      update_config: {monitor: 0s}
      labels: [traefik.enable=true, traefik.http.services.web.loadbalancer.server.port=8080]
"""


def test_ports_of_each_kind_run_and_are_listed_by_their_numbers(cluster, operator, tmp_path):
    def stowage(*words):
        code, out, err = Commands(cluster.kubeconfig).run(*words)
        assert code == 0, out + err
        return out

    for name in ("a", "b"):
        cluster.add_node(name)
    (tmp_path / "stack.yml").write_text(STACK)

    stowage("run", str(tmp_path / "stack.yml"), "--publish", "web:80=hostport", "--publish", "web:8443=nodeport")

    assert sorted(pod["spec"]["nodeName"] for pod in cluster.pods("web")) == ["a", "b"]
    (opened,) = cluster.get("svc", "web-nodeport")["spec"]["ports"]
    (row,) = json.loads(stowage("service", "ls", "-o", "json"))
    assert row["Ports"] == f"*:80->8080/tcp, *:{opened['nodePort']}->8080/tcp, 53->53/udp"

    stowage("service", "update", "--publish-add", "9100:9100", "web")

    assert cluster.get("svc", "web-nodeport")["spec"]["ports"] == [opened]
    assert [port["targetPort"] for port in cluster.get("svc", "web")["spec"]["ports"]] == ["http-web"]
    (row,) = json.loads(stowage("service", "ls", "-o", "json"))
    assert row["Ports"] == f"*:80->8080/tcp, *:{opened['nodePort']}->8080/tcp, 53->53/udp, 9100->9100/tcp"
