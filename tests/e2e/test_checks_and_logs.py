"""A failing check costs only its own service, and a task reads another's output in /alloc/logs."""

import re

import pytest

from stowage.kube.resources import PODS
from tests.e2e.support import containers
from tests.support.live.cluster import is_ready, name_of
from tests.support.live.waiting import scaled, wait_for, wait_until_equal

pytestmark = pytest.mark.one_node


def service(name):
    return f"""service {{
      name = "{name}"
      port = "{name}"
      tags = ["live"]
      check {{
        type     = "http"
        path     = "/{name}"
        interval = "1s"
        timeout  = "10s"
      }}
    }}"""


def task(name, script, more=""):
    return f"""task "{name}" {{
      driver       = "docker"
      kill_timeout = "1s"
      config {{
        image = "{containers.IMAGE}"
        args  = ["sh", "-c", "{script}"]
      }}
      resources {{
        cpu    = 10
        memory = 64  # Each `timeout` of busybox leaves a process behind for up to a second.
      }}
      {more}
    }}"""


SERVE = "cd /local; touch a b; echo up >index.html; echo out; echo err >&2; httpd -p 8081; exec httpd -f -p 8082"
SMALL_LOGS = "logs {\n max_files = 2\n max_file_size = 1\n}\n"
JOB = f"""job "shop" {{
  group "web" {{
    shutdown_delay = "0s"
    network {{
      port "a" {{ to = 8081 }}
      port "b" {{ to = 8082 }}
    }}
    {task("app", SERVE, service("a") + chr(10) + service("b") + chr(10) + SMALL_LOGS)}
    {task("shipper", "exec tail -qf $NOMAD_ALLOC_DIR/logs/app.stderr.0", 'env { B = "live.b.service.consul" }')}
  }}
}}"""


def test_a_failing_check_costs_only_its_own_service_and_a_shipper_reads_rotated_output(cluster, operator):
    cluster.stowage("job", "run", "--detach", "-", input=JOB)
    pod = name_of(cluster.wait_for_ready_pods("shop", 1, timeout=120)[0])

    def run(script, container="app"):
        return cluster.kubectl("exec", pod, f"--container={container}", "--", "sh", "-c", script).stdout

    def replies(address):
        request = f"timeout {scaled(2)} wget -qO- http://{address}/"
        return run(
            f"for _ in $(seq 20); do {request} || {{ echo failed; break; }}; done 2>/dev/null", "shipper"
        ).split()

    def wait_for_services(a, b):
        for address, answers in (("a:8081", a), ("b:8082", b), ("$B:8082", b)):
            wanted = ["up"] * 20 if answers else ["failed"]
            wait_until_equal(lambda address=address: replies(address), wanted, f"the replies at {address}")

    wait_for_services(a=True, b=True)
    run("rm /local/a")
    wait_for_services(a=False, b=True)
    assert not is_ready(cluster.get(PODS, pod))
    run("touch /local/a; rm /local/b")
    wait_for_services(a=True, b=False)
    run("touch /local/b")
    wait_for_services(a=True, b=True)
    own_slices = "endpointslice.kubernetes.io/managed-by=checks.stowage.dev"
    wait_until_equal(lambda: cluster.list("endpointslices", own_slices), [], "the operator's slices to go")

    assert cluster.kubectl("logs", pod, "--container=shipper").stdout == "err\n"
    assert sorted(cluster.kubectl("logs", pod, "--container=app").stdout.split()) == ["err", "out"]
    assert run("cat /alloc/logs/app.stdout.0", "shipper") == "out\n"
    run("printf '%0999d\\n' $(seq 3500) >/proc/1/fd/1")
    wait_for(lambda: run("cat /alloc/logs/app.stdout.* | tail -n 1").endswith("3500\n"), "the last line")
    assert re.findall(r"app\.stdout\.(\d+)", run("ls /alloc/logs")) == ["2", "3"]
    assert list(map(int, run("cat /alloc/logs/app.stdout.*").split())) == list(range(2097, 3501))
