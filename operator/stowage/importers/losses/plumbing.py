"""Recognises programs that serve Nomad, Swarm or Docker itself, and names what does their work on Kubernetes."""

import re
import shlex
from collections.abc import Iterable
from typing import NamedTuple

from stowage.importers.findings import Code, Finding, Place
from stowage.importers.report import Report


class Plumbing(NamedTuple):
    what: str
    instead: str


WHOLE_FILE = "*"  # The subject of a finding about plumbing, if the file runs nothing else.
CSI_PLUGIN = Plumbing("is a CSI plugin for Nomad", "install the driver's own Helm chart")
CONNECT_GATEWAY = Plumbing("is a gateway of Consul Connect", "install a Gateway API controller, or Consul's Helm chart")
_SOCKET_USER = Plumbing(
    "uses Docker's API or files, which Kubernetes nodes lack",
    "install the program's Helm chart, or run it in its Kubernetes mode with a ServiceAccount",
)
# An image's name without registry and tag, or a command's name, ends in one of these.
_PROGRAMS = {
    "traefik": Plumbing("is the router", "install Traefik's Helm chart"),
    "fabio|nginx-proxy|caddy-docker-proxy|docker-flow-proxy|docker-flow-swarm-listener|docker-swarm-ingress|interlock":
        Plumbing("is a router for Nomad or Swarm", "install Traefik's Helm chart, or another ingress controller"),
    "acme-companion|letsencrypt-nginx-proxy-companion": Plumbing("gets certificates", "install cert-manager"),
    "portainer/agent|portainer(-ce|-ee)?": Plumbing("manages Docker", "install Portainer's Helm chart"),
    "visualizer|swarmpit|swarmpit/agent|hashi-ui": Plumbing("shows Nomad or Swarm", "use `stowage ui`, or Headlamp"),
    "cadvisor": Plumbing("measures Docker's containers", "scrape the kubelet, as kube-prometheus-stack does"),
    "swarm-cronjob|ofelia": Plumbing("starts containers by the clock", "use mode replicated-job with `periodic`"),
    "watchtower|shepherd|gantry|diun": Plumbing("watches Docker's images", "install Keel, or Flux's image automation"),
    "docker-socket-proxy|socket-proxy": Plumbing("passes on Docker's API", "give its clients a ServiceAccount"),
    "logspout|dozzle": Plumbing("reads Docker's logs", "install Fluent Bit's or Vector's Helm chart"),
    "autoheal": Plumbing("restarts Docker's containers", "leave that to the kubelet"),
    "rexray|swarm-exec": Plumbing("sets up Docker's volume plugins", "install the storage's CSI driver"),
    "consul|consul-esm|consul[-_]exporter|registrator":
        Plumbing("is Consul or one of its agents", "use Services, or install Consul's Helm chart for its other uses"),
    "nomad-autoscaler": Plumbing("scales Nomad", "use a HorizontalPodAutoscaler and the Cluster Autoscaler"),
}  # fmt: skip
_AGENTS = "vector|promtail|alloy|fluent-bit|fluentd|filebeat|metricbeat|telegraf|netdata|datadog"
_DOCKER = re.compile(r"(docker|podman)\.sock\b|^/var/lib/docker(/containers\b|/?(:|$))")


def report_plumbing(found: Iterable[tuple[Plumbing, Place, str]], is_whole_file: bool, report: Report) -> None:
    """Warn of plumbing. Each comes with the name under which --skip leaves it out."""
    for plumbing, place, name in found:
        instead = plumbing.instead if is_whole_file else f"{plumbing.instead}, and pass --skip {shlex.quote(name)}"
        subject = WHOLE_FILE if is_whole_file else name
        report.add(Finding(Code.PLUMBING, place, f"{name} {plumbing.what}", instead, subject))


def plumbing_of(program: str, mounts: Iterable[str]) -> Plumbing | None:
    """Recognise plumbing by its image or command, or by what it mounts from the node."""
    name = re.sub(r"(:[^/]*|@.*)$", "", program)
    for pattern, plumbing in _PROGRAMS.items():
        if re.search(rf"(^|/)({pattern})$", name):
            return plumbing
    if not any(map(_DOCKER.search, mounts)):
        return None
    if agent := re.search(rf"\b({_AGENTS})\b", name):
        return _SOCKET_USER._replace(instead=f"install the Helm chart of {agent[1]}, which reads /var/log/pods")
    return _SOCKET_USER
