"""Reports labels, tags and variables that are addressed to a program which reads nothing on Kubernetes."""

import re

from stowage.importers.findings import Code, Place
from stowage.importers.losses.containers import Converted
from stowage.importers.report import Report

_ROUTERS = {
    "caddy": "Caddy",
    "com.docker.lb.": "Interlock",
    "com.df.": "Docker Flow Proxy",
    "easyhaproxy.": "EasyHAProxy",
    "haproxy.": "HAProxy",
    "pangolin.": "Pangolin",
    "tsdproxy.": "TSDProxy",
}
_SCHEDULERS = {"swarm.cronjob.": "swarm-cronjob", "ofelia.": "Ofelia", "chadburn.": "Chadburn"}
# Traefik's providers for Nomad and Consul can be given another prefix, as is usual with a second, internal Traefik.
_OTHER_PREFIX = re.compile(r"(?!traefik\.)([\w.-]+?)\.(?:http|tcp|udp)\.routers\.", re.IGNORECASE)
_DOMAIN = re.compile(r"[a-z*]\S*\.[a-z]", re.IGNORECASE)


def check_label(key: str, name: str, place: Place, report: Report) -> None:
    """Warn of a label or a tag of the service `name`."""
    if router := next((each for prefix, each in _ROUTERS.items() if key.startswith(prefix)), None):
        what = f"{router} does not take its routes from labels on Kubernetes"
        report.warn(place, what, f"write an Ingress or an HTTPRoute for {name}", Code.ROUTE)
    elif scheduler := next((each for prefix, each in _SCHEDULERS.items() if key.startswith(prefix)), None):
        report.warn(place, f"{scheduler} does not run here", "use mode replicated-job with `periodic`")
    elif match := _OTHER_PREFIX.match(key):
        what = f"the routers under the prefix {match[1]} are not published"
        report.warn(place, what, "use the prefix traefik, with an entry point that is as closed as theirs", Code.ROUTE)


def check_virtual_host(converted: Converted, name: str) -> None:
    """Warn of a site behind nginx-proxy. Call this only if it has no routes, as some programs read the variable too."""
    for variable in converted.container.get("env", ()):
        value = variable.get("value", "")
        if variable["name"] in ("VIRTUAL_HOST", "VIRTUAL_HOST_MULTIPORTS") and _DOMAIN.search(value):
            what = f"nginx-proxy does not take its routes from {variable['name']} on Kubernetes"
            instead = f"write an Ingress or an HTTPRoute for {name}"
            converted.report.warn(converted.place_of(value), what, instead, Code.ROUTE)
