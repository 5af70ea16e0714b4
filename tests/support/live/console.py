"""`stowage ui` in a process of its own, asked as its page asks it."""

import json
import urllib.error
import urllib.request
from contextlib import contextmanager

from tests.support.live.waiting import scaled
from tests.support.maps import running

_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Console:
    def __init__(self, address):
        self.address = address

    def ask(self, path, body=None):
        """The JSON of the answer, or of the error."""
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(f"{self.address}api/{path}", data, {"Content-Type": "application/json"})
        try:
            with _DIRECT.open(request, timeout=scaled(60)) as reply:
                return json.load(reply)
        except urllib.error.HTTPError as error:
            with error:
                return json.load(error)

    def plan(self, action, **fields):
        return self.ask("plans", {"action": action, **fields})

    def confirm(self, plan):
        assert "id" in plan, plan
        return self.ask(f"plans/{plan['id']}", {})

    @contextmanager
    def stream(self, path):
        """Gives an iterator over the name and the data of each event but the heartbeat."""
        request = urllib.request.Request(f"{self.address}api/{path}", headers={"Accept": "text/event-stream"})
        with _DIRECT.open(request, timeout=scaled(60)) as reply:
            yield (event for event in _events(reply) if event[0] != "status")


def _events(reply):
    while name := reply.readline():
        data, _ = reply.readline(), reply.readline()
        yield name.decode().removeprefix("event: ").strip(), json.loads(data.removeprefix(b"data: "))


@contextmanager
def console(folder, *flags, env=None):
    folder.mkdir(exist_ok=True)
    with running(folder, "ui", *flags, env=env) as lines:
        yield Console(lines()[0])
