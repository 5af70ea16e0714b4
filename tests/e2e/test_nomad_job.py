"""Nomad job files on real kubelets."""

from pathlib import Path

from tests.e2e.support import containers
from tests.support.live.cluster import condition, name_of
from tests.support.live.waiting import wait_for

EXAMPLES = Path(__file__).parents[2] / "examples/nomad"

JOB = r"""
job "site" {
  group "web" {
    count = 2

    network {
      port "http" { static = 8080 }
    }

    service {
      name = "site"
      port = "http"
      check {
        type     = "http"
        path     = "/fixed"
        interval = "1s"
        timeout  = "5s"
      }
    }

    task "prepare" {
      driver = "docker"
      user   = "nobody"
      lifecycle { hook = "prestart" }
      config {
        image = "IMAGE"
        args  = ["sh", "-c", "printf '%s\\n' \"$0\" >/alloc/data/note", "$(NOMAD_DC) $$ 'a' {b}"]
      }
      resources { memory = 32 }
    }

    task "server" {
      driver       = "docker"
      user         = "1000"
      kill_timeout = "1s"
      config {
        image   = "IMAGE"
        args    = ["sh", "-c", "cp /alloc/data/note /local/www && exec httpd -f -p ${NOMAD_PORT_http} -h /www"]
        volumes = ["local/www:/www"]
      }
      template {
        destination = "local/www/fixed"
        data        = "job {{ env \"NOMAD_JOB_NAME\" }}\n"
      }
      template {
        destination = "local/www/own"
        data        = <<-EOT
          {{ env "NOMAD_ALLOC_INDEX" }} {{ env "NOMAD_ADDR_http" }}
          {{- " " }}{{ env "node.unique.name" }} {{ env "attr.kernel.name" }}
        EOT
      }
      resources { memory = 32 }
    }
  }
}
""".replace("IMAGE", containers.IMAGE)


def test_a_job_with_a_port_a_check_and_templates_answers_requests(cluster, operator, monkeypatch):
    monkeypatch.setenv("STOWAGE_HELPER_IMAGE", containers.IMAGE)

    cluster.stowage("job", "run", "-", input=JOB)

    for pod in cluster.wait_for_ready_pods("site", 2, timeout=120):
        index, address = pod["metadata"]["labels"]["stowage.dev/index"], f"{pod['status']['podIP']}:8080"
        assert cluster.fetch(f"http://{address}/own") == [f"{index} {address} {pod['spec']['nodeName']} linux"]
        assert "Seccomp:\t2\n" in cluster.kubectl("exec", name_of(pod), "--", "cat", "/proc/self/status").stdout
    wait_for(lambda: cluster.fetch("http://site:8080/fixed") == ["job site"], "the Service to answer")
    assert cluster.fetch("http://site:8080/note") == ["$(NOMAD_DC) $$ 'a' {b}"]


def test_the_tasks_of_the_batch_example_hand_a_file_on(cluster, operator):
    text = (EXAMPLES / "report.nomad.hcl").read_text().replace("busybox:1.37", containers.IMAGE)

    cluster.stowage("job", "run", "-", input=text)

    wait_for(lambda: condition(cluster.get("stjob", "report"), "Complete")["status"] == "True", "the job to end", 120)
    logs = [cluster.kubectl("logs", name_of(pod), "--container=print").stdout for pod in cluster.pods("report")]
    assert sorted(logs) == ["NORTH part 0\n", "NORTH part 1\n", "SOUTH part 0\n"]


def test_prestart_and_poststop_tasks_run_before_and_after_the_main_one(cluster, operator):
    def task(name, script, hook=""):
        config = f'image = "{containers.IMAGE}"\n command = "sh"\n args = ["-c", "{script}"]'
        lifecycle = f'lifecycle {{ hook = "{hook}" }}' if hook else ""
        return f'task "{name}" {{\n driver = "docker"\n {lifecycle}\n config {{\n {config}\n }}\n }}\n'

    tasks = task("before", "echo before >>/alloc/order", "prestart")
    tasks += task("main", "sleep 1; echo main >>/alloc/order")
    tasks += task("after", "cat /alloc/order; echo after", "poststop")

    cluster.stowage("job", "run", "-", input=f'job "hooks" {{\n type = "batch"\n group "all" {{\n {tasks} }}\n}}\n')

    wait_for(lambda: condition(cluster.get("stjob", "hooks"), "Complete")["status"] == "True", "the job to end", 120)
    [pod] = cluster.pods("hooks")
    assert cluster.kubectl("logs", name_of(pod), "--container=after").stdout.split() == ["before", "main", "after"]
