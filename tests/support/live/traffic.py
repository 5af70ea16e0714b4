"""Who would get a request, worked out from Services and EndpointSlices as a proxy does it."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from stowage.model.traffic.routes import backends_of


def targets(cluster, service, port):
    """The pod and the port of each ready endpoint. `port` is the name or the number of a TCP port of the Service."""
    ports = (cluster.get("svc", service) or {"spec": {}})["spec"].get("ports", ())
    names = [each["name"] for each in ports if port in (each["port"], each["name"]) and each["protocol"] == "TCP"]
    return {
        (endpoint["targetRef"]["name"], target["port"])
        for each in cluster.list("endpointslices", f"kubernetes.io/service-name={service}")
        for target in each.get("ports") or ()
        for endpoint in each.get("endpoints") or ()
        if target["name"] in names and endpoint["conditions"]["ready"]
    }


def target_ports(cluster, service, port):
    return sorted(number for _, number in targets(cluster, service, port))


def route_target_ports(cluster, kind, name):
    (backend,) = backends_of(cluster.get(kind, name))
    return target_ports(cluster, *backend)


@contextmanager
def always(probe, what):
    """Calls `probe` in a loop while the block runs, and fails if it is falsy twice in a row.

    A probe reads several objects one after another, so a single miss may be a mix of two states.
    """
    done = threading.Event()

    def watch():
        calls = 0
        while not done.wait(0.02):
            assert probe() or probe(), f"for a moment not true: {what}"
            calls += 1
        return calls

    with ThreadPoolExecutor(1) as pool:
        calls = pool.submit(watch)
        try:
            yield
        finally:
            done.set()
        assert calls.result() > 0
