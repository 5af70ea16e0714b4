"""Jobs that find each other by their services' names, on real kubelets with kube-proxy and CoreDNS."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

from stowage.kube.resources import CORE_SERVICES
from tests.e2e.support import containers
from tests.support.live.cluster import name_of
from tests.support.live.waiting import scaled, wait_for, wait_until_equal

pytestmark = pytest.mark.slow

DOCS = Path(__file__).parents[2] / "docs/discovery.md"
DNS_PORT = 5300


def job(name, script, group="", config="", task=""):
    return f"""job "{name}" {{
      group "main" {{
        {group}
        shutdown_delay = "0s"
        task "app" {{
          driver       = "docker"
          kill_timeout = "1s"
          config {{
            image = "{containers.IMAGE}"
            args  = ["sh", "-c", "{script}"]
            {config}
          }}
          resources {{
            cpu    = 10
            memory = 64  # Each `timeout` of busybox leaves a process behind for up to a second.
          }}
          {task}
        }}
      }}
    }}"""


def search(name, reply, label, port="", count=1, tags="", config=""):
    group = f"""count = {count}
      update {{
        canary           = 1
        min_healthy_time = "0s"
      }}
      network {{
        port "{label}" {{ {port} }}
      }}
      service {{
        name = "search"
        port = "{label}"
        {tags}
        check {{
          type     = "script"
          task     = "app"
          command  = "wget"
          args     = ["-qO-", "http://${{NOMAD_ADDR_{label}}}/"]
          interval = "1s"
          timeout  = "10s"
        }}
      }}"""
    return job(name, f"echo {reply} >/tmp/index.html; exec httpd -f -p ${{NOMAD_PORT_{label}}} -h /tmp", group, config)


def east(reply):
    return search("east", reply, "http", "to = 8080", tags='tags = ["live"]\n canary_tags = ["next"]')


def west(reply):
    return search("west", reply, "web", count=2, config='network_mode = "host"')


CLIENT = job(
    "client",
    "exec sleep 3600",
    group='network {\n dns { servers = ["172.17.0.1"] }\n}',
    config='extra_hosts = ["node.internal:host-gateway"]',
    task="""env {
      ANY  = "http://search.service.dc1.consul:8080"
      LIVE = "http://live.search.service.consul:8080"
      NEXT = "http://next.search.service.consul:8080"
      SRV  = "_search._tcp.service.consul"
    }
    template {
      destination = "local/env"
      env         = true
      data        = "ONE=http://{{ with index (service \\"search\\") 0 }}{{ .Address }}:{{ .Port }}{{ end }}"
    }""",
)


@pytest.mark.one_node
@pytest.mark.timeout(300)
def test_two_jobs_share_a_service_that_a_third_finds_and_canaries_follow_their_tags(cluster, operator):
    for text in (east("east-1"), west("west-1"), CLIENT):
        cluster.stowage("job", "run", "--detach", "-", input=text)
    (client,) = cluster.wait_for_ready_pods("client", 1, timeout=120)

    def run(script):
        return cluster.kubectl("exec", name_of(client), "--container=app", "--", "sh", "-c", script).stdout

    def wait_for_replies(variable, *wanted):
        request = f'timeout {scaled(2)} wget -qO- "${variable}"'
        script = f"for _ in $(seq 30); do {request} || {{ echo failed; break; }}; done 2>/dev/null"
        wait_until_equal(lambda: set(run(script).split()), set(wanted), f"the replies at {variable}")

    wait_for_replies("ANY", "east-1", "west-1")
    wait_for_replies("ONE", "east-1", "west-1")
    wait_for_replies("LIVE", "east-1")
    assert run("grep node.internal /etc/hosts").split() == [client["status"]["hostIP"], "node.internal"]
    own_ports = [
        pod["metadata"]["annotations"]["port.stowage.dev/web"] for pod in cluster.wait_for_ready_pods("west", 2)
    ]
    assert len(set(own_ports)) == 2

    def listed_ports():
        answer = run(f"nslookup -type=srv $SRV.{cluster.namespace}.svc.cluster.local; true")
        return set(re.findall(r"service = \d+ \d+ (\d+)", answer))

    wait_until_equal(listed_ports, {"8080", *own_ports}, "each pod's port in the SRV records")

    for text in (east("east-2"), west("west-2")):
        cluster.stowage("job", "run", "--detach", "-", input=text)
    wait_for_replies("NEXT", "east-2")
    wait_for_replies("ANY", "east-1", "west-1", "west-2")
    wait_for_replies("LIVE", "east-1")

    cluster.stowage("deployment", "promote", "east", "--detach")
    wait_for_replies("LIVE", "east-2")
    wait_for_replies("NEXT", "failed")

    cluster.kubectl("delete", "stjob", "west")
    wait_for_replies("ANY", "east-2")


@pytest.mark.one_node
@pytest.mark.skipif(not shutil.which("coredns"), reason="only hack/cluster.py provides CoreDNS as a program")
def test_the_documented_rule_makes_coredns_answer_consuls_names(cluster, tmp_path):
    cluster.expose("db", {"app": "db"})
    wanted = cluster.get(CORE_SERVICES, "db")["spec"]["clusterIP"]
    pod = cluster.run_pod("client", containers.shell("sleep 3600"))

    def run(script):
        return cluster.kubectl("exec", name_of(pod), "--", "sh", "-c", script).stdout

    server = re.search(r"nameserver (\S+)", run("cat /etc/resolv.conf"))[1]
    rule = re.search(r"```corefile\n(.*?)```", DOCS.read_text(), re.DOTALL)[1].replace("default", cluster.namespace)
    plugin = f"kubernetes cluster.local {{\n kubeconfig {cluster.kubeconfig}\n}}"
    (tmp_path / "Corefile").write_text(f".:{DNS_PORT} {{\n bind {server}\n{rule}{plugin}\n}}\n")

    def answer(name):
        return re.findall(r"Name:\s+(\S+)\nAddress: (\S+)", run(f"nslookup -type=a {name} {server}:{DNS_PORT}; true"))

    searched = f"{cluster.namespace}.svc.cluster.local"
    with subprocess.Popen(["coredns", "-quiet", "-conf", tmp_path / "Corefile"]) as coredns:
        try:
            wait_for(lambda: answer(f"db.{searched}"), "CoreDNS to start")
            for name in (f"db.service.consul.{searched}", f"db.service.dc1.consul.{searched}", "db.service.consul"):
                assert answer(name) == [(name, wanted)]
            assert answer(f"replica.db.service.consul.{searched}") == []
        finally:
            coredns.terminate()
