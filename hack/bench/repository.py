"""Generates a repository of jobs and stacks, and times `stowage assess` on it."""

import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from string import Template

from stowage.errors import StowageError

_GROUP = Template("""
  group "$part" {
    count = 2
    network {
      port "http" { to = 8080 }
    }
    restart {
      attempts = 3
      interval = "5m"
    }
    service {
      name = "$name-$part"
      port = "http"
      tags = ["traefik.enable=true", "traefik.http.routers.$name-$part.rule=Host(`$part.$name.example.com`)"]
      check {
        type     = "http"
        path     = "/health"
        interval = "10s"
        timeout  = "2s"
      }
    }
    task "server" {
      driver = "docker"
      config {
        image = "example/$name:$${var.tag}"
        ports = ["http"]
        args  = ["--config", "local/app.toml", "--listen", ":$${NOMAD_PORT_http}"]
      }
      env {
        PEER_URL = "http://$peer-web:8080"
        WORKERS  = 4
      }
      template {
        destination = "local/app.toml"
        data        = <<EOT
name = "{{ env "NOMAD_JOB_NAME" }}"
EOT
      }
      resources {
        cpu    = 200
        memory = 256
      }
    }
  }
""")
_STACK = Template("""
services:
  web:
    image: example/$name:1
    environment:
      DATABASE_URL: postgres://app@db/app
      CACHE_URL: redis://cache:6379
    deploy:
      replicas: 2
      update_config: {parallelism: 1, order: start-first}
      labels:
        - traefik.http.routers.$name.rule=Host(`$name.example.com`)
        - traefik.http.routers.$name.middlewares=$name-headers
        - traefik.http.middlewares.$name-headers.headers.stsSeconds=3600
        - traefik.http.services.$name.loadbalancer.server.port=8080
  db:
    image: postgres:17
    volumes: ["data:/var/lib/postgresql/data"]
    healthcheck: {test: pg_isready, interval: 10s}
  cache:
    image: redis:8
volumes:
  data:
""")


def generate(folder, count):
    """Three in five files are jobs of about 90 lines, and the others are stacks of three services."""
    for number in range(count):
        name = f"app-{number}"
        Path(folder, name).mkdir()
        if number % 5 < 3:
            groups = "".join(_GROUP.substitute(name=name, part=part, peer="app-0") for part in ("web", "api"))
            text = f'variable "tag" {{\n  default = "1"\n}}\n\njob "{name}" {{{groups}}}\n'
            Path(folder, name, "job.nomad.hcl").write_text(text)
        else:
            Path(folder, name, "compose.yml").write_text(_STACK.substitute(name=name))


def assess(count):
    """Returns the seconds on the clock, and the CPU seconds of all processes."""
    with tempfile.TemporaryDirectory(prefix="stowage-bench-") as folder:
        generate(folder, count)
        words = [sys.executable, "-m", "stowage", "assess", folder, "--routes", "traefik", "-o", "json"]
        started, cpu = time.monotonic(), _children_cpu()
        done = subprocess.run(words, capture_output=True, text=True)
        seconds = time.monotonic() - started
    files = json.loads(done.stdout or "{}").get("files", [])
    if len(files) != count or any(finding["code"] == "invalid" for file in files for finding in file["findings"]):
        raise StowageError(f"stowage assess did not convert every file: {done.stderr}")
    return seconds, _children_cpu() - cpu


def _children_cpu():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
