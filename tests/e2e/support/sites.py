"""Stack and job files for small web servers, which stop at once when they are told to, as most programs do."""

import json
from collections.abc import Iterable

import yaml

from stowage.api.names import Json
from tests.e2e.support.containers import IMAGE, PORT
from tests.support.live.waiting import scaled


def server(text: str, port: int = PORT) -> list[str]:
    """The command of a server that answers with `text`, which the shell expands."""
    serve = f'mkdir /tmp/www; echo "{text}" >/tmp/www/index.html; httpd -f -p {port} -h /tmp/www'
    return ["sh", "-c", f'trap "exit 0" TERM; ({serve}) & wait']


def stack_service(text: str, labels: Iterable[str] = (), *, port: int = PORT, **keys: object) -> Json:
    """Further arguments are keys of the service."""
    check = {"test": f"wget -q -O /dev/null http://127.0.0.1:{port}", "interval": f"{scaled(2)}s", "start_period": "2m"}
    deploy = {"labels": _no_variables(labels), "update_config": {"monitor": "1s"}}
    command = _no_variables(server(text, port))
    return {"image": IMAGE, "command": command, "healthcheck": check, "deploy": deploy, **keys}


def stack(services: dict[str, Json], **keys: object) -> str:
    return yaml.safe_dump({"services": services, **keys})


def job(
    name: str,
    text: str,
    tags: Iterable[str] = (),
    *,
    port: int = PORT,
    ports: str = "",
    update: str = "",
    check: str = "/",
) -> str:
    """A job with one service of the same name. `ports` and `update` are further lines for those blocks."""
    return f"""
job "{name}" {{
  update {{
    min_healthy_time = "1s"
    {update}
  }}
  group "web" {{
    network {{
      port "http" {{
        to = {port}
        {ports}
      }}
    }}
    service {{
      name = "{name}"
      port = "http"
      tags = {json.dumps(list(tags))}
      check {{
        type     = "http"
        path     = "{check}"
        interval = "{scaled(1)}s"
        timeout  = "{scaled(5)}s"
      }}
    }}
    task "server" {{
      driver = "docker"
      config {{
        image = "{IMAGE}"
        args  = {json.dumps(server(text, port))}
        ports = ["http"]
      }}
      resources {{
        cpu    = 10
        memory = 32
      }}
    }}
  }}
}}
"""


def _no_variables(texts: Iterable[str]) -> list[str]:
    return [text.replace("$", "$$") for text in texts]
