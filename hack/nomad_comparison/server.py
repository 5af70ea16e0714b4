"""A real Nomad server with no clients, in a network namespace that has only loopback."""

import http.client
import json
import os
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from stowage.errors import StowageError
from stowage.sandbox import packages
from stowage.sandbox.processes import LOOPBACK, Process

_INSIDE = "STOWAGE_ISOLATED_NOMAD"
HTTP_PORT = 4646
_CONFIG = {
    "bind_addr": LOOPBACK,
    "advertise": dict.fromkeys(("http", "rpc", "serf"), LOOPBACK),
    "log_level": "ERROR",
    "disable_update_check": True,
    "consul": {"auto_advertise": False, "server_auto_join": False, "client_auto_join": False},
    # Without this, every job with a vault block is refused. A server never calls the address.
    "vault": {"enabled": True, "address": f"http://{LOOPBACK}:1", "default_identity": {"aud": ["vault"], "ttl": "1h"}},
    # The nodes that a benchmark registers send no heartbeats.
    "server": {"enabled": True, "bootstrap_expect": 1, "min_heartbeat_ttl": "1h"},
}


class Refused(Exception):
    """Nomad's reason for refusing a job."""


def isolate() -> Path:
    """Fetch Nomad, run this script again in a network namespace of its own, and there return the program's path."""
    if _INSIDE not in os.environ:
        environment = os.environ | {_INSIDE: str(packages.fetch("nomad") / "nomad")}
        isolated = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "nomad"]
        os.execvpe(isolated[0], [*isolated, sys.executable, *sys.argv], environment)
    links = json.loads(subprocess.run(["ip", "-json", "link", "show", "up"], capture_output=True, check=True).stdout)
    if [link["ifname"] for link in links] != ["lo"]:
        raise StowageError("Nomad is only started where there is no network but loopback")
    return Path(os.environ[_INSIDE])


class Nomad:
    def __init__(self, program: Path, folder: Path) -> None:
        self.folder = folder
        self.zones = folder / "zones"  # Nomad looks here first for a time zone.
        self._program = program
        self._connection = http.client.HTTPConnection(LOOPBACK, HTTP_PORT, timeout=120)

    def parse(self, text: str, with_defaults: bool = False) -> Any:
        """Return a job in the API's JSON. The server refuses the functions that read files."""
        return self._call("jobs/parse", {"JobHCL": text, "Canonicalize": with_defaults})

    def parse_file(self, path: Path, flags: Sequence[str] = ()) -> Any:
        """Parse a job as Nomad's command line does, in HCL or in the API's JSON."""
        if (text := path.read_text()).lstrip().startswith("{") and '"TaskGroups"' in text:
            flags = ["-json"]
        command = [str(self._program), "job", "run", "-output", *flags, str(path)]
        done = subprocess.run(command, capture_output=True, text=True, env={"HOME": str(self.folder)})
        if done.returncode:
            raise Refused(done.stderr.strip())
        return json.loads(done.stdout)["Job"]

    def validate(self, job: Any) -> None:
        """Raise Refused as `nomad job validate` would, on a cluster that has the job's namespace and node pool."""
        if (namespace := job.get("Namespace")) not in (None, "", "default"):
            self._call("namespace", {"Name": namespace})
        if (pool := job.get("NodePool")) not in (None, "", "default", "all"):
            self._call("node/pools", {"Name": pool})
        if error := self._call("validate/job", {"Job": job | {"Region": None}})["Error"]:
            raise Refused(error.strip())

    def plan(self, job: Any) -> Any:
        return self._call(f"job/{job['ID']}/plan", {"Job": job})

    def is_ready(self) -> bool:
        try:
            return bool(self._call("status/leader") and self._call("operator/keyring/keys"))
        except (OSError, Refused):
            self._connection.close()
            return False

    def _call(self, path: str, body: Any = None) -> Any:
        try:
            self._connection.request("POST" if body else "GET", f"/v1/{path}", body and json.dumps(body).encode())
            self._connection.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            reply = self._connection.getresponse()
        except http.client.RemoteDisconnected:
            raise Refused("Nomad panicked") from None
        text = reply.read().decode(errors="replace")
        if reply.status != 200:
            raise Refused(text.strip())
        return json.loads(text or "null")


@contextmanager
def running(program: Path) -> Iterator[Nomad]:
    with tempfile.TemporaryDirectory(prefix="stowage-nomad-") as name:
        nomad = Nomad(program, Path(name))
        nomad.zones.mkdir()
        config = nomad.folder / "server.json"
        config.write_text(json.dumps(_CONFIG | {"data_dir": f"{name}/data"}))
        environment = {"HOME": name, "ZONEINFO": str(nomad.zones)}
        server = Process("nomad", [program, "agent", f"-config={config}"], nomad.folder / "log", environment)
        try:
            server.start()
            server.wait_until(nomad.is_ready)
            yield nomad
        finally:
            server.kill()
