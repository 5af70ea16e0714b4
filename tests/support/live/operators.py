"""Operator processes for tests."""

import os
import sys
import urllib.error
import urllib.request

from prometheus_client.parser import text_string_to_metric_families

from stowage.kube.resources import LEASES
from stowage.sandbox.processes import LOOPBACK, Process, free_ports
from stowage.sandbox.sandbox import LEASE_NAMESPACE

_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Operator:
    """`stowage operator` in a process of its own. `peers` holds all that share its control plane."""

    def __init__(self, plane, peers):
        self.name = f"operator-{len(peers) + 1}"
        self.flags = ()
        self.process = None
        [self.port] = free_ports(1)
        self._plane, self._peers = plane, peers
        self._log = plane.folder.log(self.name)
        self._log.touch()
        self._log_start = 0
        peers.append(self)

    @property
    def running(self):
        return self.process is not None and self.process.running

    def start(self, *flags, kubeconfig=None, wait=True, keep_lease=False):
        """Waits for /readyz. A process that runs with other flags is replaced.

        With no operator running, the Lease is removed first so that nobody waits it out, unless `keep_lease`.
        """
        flags = ("--kubeconfig", str(kubeconfig or self._plane.kubeconfig), *flags)
        if not self.running or flags != self.flags:
            self.kill()
            if not keep_lease and not any(peer.running for peer in self._peers):
                self._plane.api.run(self._plane.api.client.call("DELETE", LEASES.path(LEASE_NAMESPACE)))
            command = [sys.executable, "-m", "stowage", "operator", "--http-port", str(self.port)]
            command += ["--lease-namespace", LEASE_NAMESPACE, *flags]
            self.flags, self.process = flags, Process(self.name, command, self._log, dict(os.environ))
            self.process.start()
        if wait:
            self.process.wait_until(lambda: self.http("/readyz")[0] == 200)
        return self

    def stop(self):
        """SIGTERM. Returns the exit code."""
        self.process.stop(timeout=30)
        return self.process.exit_code

    def kill(self):
        if self.process:
            self.process.kill()

    def http(self, path):
        """The status and the text. The status is 0 when nothing answers."""
        try:
            with _DIRECT.open(f"http://{LOOPBACK}:{self.port}{path}", timeout=10) as reply:
                return reply.status, reply.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()
        except OSError as error:
            return 0, str(error)

    def metrics(self):
        """Every sample by its name, with labels in alphabetical order: `name{a="x",b="y"}`."""
        return {_series(sample): sample.value for sample in self._samples()}

    def metric(self, name, **labels):
        """The sum of the samples with this name and at least these labels."""
        return sum(
            each.value for each in self._samples() if each.name == name and labels.items() <= each.labels.items()
        )

    def _samples(self):
        status, text = self.http("/metrics")
        assert status == 200, text
        return [sample for family in text_string_to_metric_families(text) for sample in family.samples]

    @property
    def log(self):
        """What it has printed during this test."""
        with self._log.open("rb") as log:
            log.seek(self._log_start)
            return log.read().decode(errors="replace")

    def forget_log(self):
        self._log_start = self._log.stat().st_size


def _series(sample):
    labels = ",".join(f'{key}="{value}"' for key, value in sorted(sample.labels.items()))
    return f"{sample.name}{{{labels}}}" if labels else sample.name
