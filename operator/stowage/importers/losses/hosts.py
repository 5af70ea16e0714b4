"""Finds the hosts that a container refers to in its variables, its command line and its files."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from stowage.api.names import Json
from stowage.importers.pods import FILE_ANNOTATION_PREFIX, FILES_VOLUME
from stowage.importers.secrets.computed import computations_of

_USUAL_PORTS = {
    "http": 80, "https": 443, "ws": 80, "wss": 443, "ftp": 21, "smtp": 25, "ldap": 389, "ldaps": 636, "mqtt": 1883,
    "mysql": 3306, "mariadb": 3306, "nats": 4222, "postgres": 5432, "postgresql": 5432, "amqp": 5672, "redis": 6379,
    "mongodb": 27017, "rediss": 6379, "valkey": 6379, "amqps": 5671, "mqtts": 8883, "smtps": 465, "mysql2": 3306,
    "pgsql": 5432, "psql": 5432, "postgis": 5432, "sqlserver": 1433, "mssql": 1433, "bolt": 7687, "neo4j": 7687,
    "memcached": 11211,
}  # fmt: skip
# With one of these numbers, `name:number` is an address wherever it stands.
_KNOWN_PORTS = {*_USUAL_PORTS.values(), 2181, 2379, 5601, 8080, 8086, 8443, 9042, 9090, 9092, 9093, 9100, 9200} - {
    21,
    25,
}
_NAMES_OF_NUMBERS = re.compile(r"(.*[_-])?(port|tcp|udp|https?|listen|width|height|size|length|min|max)", re.IGNORECASE)
_HOST = r"(?P<host>[A-Za-z](?:[\w.-]{0,251}\w)?|[0-9]{1,3}(?:\.[0-9]{1,3}){3}|\$\(\w{1,100}\))"
_PORT = r"(?::(?P<port>[0-9]{2,5}))"
_END = r"(?=[\s/'\",;)\]?]|$)"
_URL = re.compile(
    rf"(?:\b(?P<scheme>\w{{2,20}})(?:\+\w{{1,20}})?://(?:[^\s/'\"]{{0,200}}@)?|@tcp\(){_HOST}{_PORT}?{_END}"
)
_WITH_PORT = re.compile(rf"(?<![\w./:@$-]){_HOST}{_PORT}{_END}")
_SETTING = re.compile(rf"(?:host[\"']? ?[=:] ?[\"']?|-host |\B-h ){_HOST}(?=[\s'\",;]|$)", re.IGNORECASE)
_CONNECTION_STRING = re.compile(r"\b(?:database|dbname|initial catalog) ?=", re.IGNORECASE)
_CONNECTION_HOST = re.compile(rf"\b(?:server|host|data source) ?= ?(?:tcp:)?{_HOST}{_PORT}?{_END}", re.IGNORECASE)
_PROXIED = re.compile(
    rf"\b(?:(?:proxy|fastcgi|uwsgi|scgi|grpc)_pass|reverse_proxy(?: +[/@*]\S{{0,200}})?) +{_HOST}{_PORT}?{_END}"
)
_UPSTREAM_SERVER = re.compile(rf"\bserver +{_HOST}{_PORT}?{_END}")
_TASKS = re.compile(r"(?<![\w./-])tasks\.[\w-]+(?![\w./-])")
_LISTED = re.compile(rf"(?:^|, ?){_HOST}{_PORT}?(?=,|$)")
_SPECIAL = re.compile(r"(?<![\w./-])(?P<host>[\w.-]{1,200}\.(?:(?:service|node|query|virtual)(?:\.[\w-]+)?\.consul|"
                      rf"docker\.internal|containers\.internal)){_PORT}?(?![\w.-])")  # fmt: skip
# dnsmasq writes a port after #, and nginx may name Docker's DNS without one.
_NAME_SERVER = re.compile(r"(?P<host>(?:\$\(\w+\)|127\.0\.0\.1)(?=#[0-9])|127\.0\.0\.11\b)(?:#(?P<port>[0-9]+))?")
_HOST_VARIABLE = re.compile(r"[A-Z][_.]?(HOSTS?|HOSTNAME|ADDR|ADDRESS)$", re.IGNORECASE)
# Other variables that end so may name a program, as in WEB_SERVER=nginx.
_SERVER_VARIABLE = re.compile(r"(DB|DATABASE|SQL|POSTGRES|MONGO|REDIS|SMTP|MAIL|LDAP|MQTT)_?SERVERS?$", re.IGNORECASE)
_ADDRESS_VARIABLE = re.compile(r"HOST|ADDR|SERVER|URL|URI|ENDPOINT|BROKER", re.IGNORECASE)
# These variables say what the container itself is called, or are switches.
_OWN_NAME = re.compile(
    r"VIRTUAL|ALLOW|TRUST|BIND|LISTEN|PUBLIC|ADVERTISE|VHOST|MAIL_?ADDR|FROM|^NOMAD_(?!ADDR$)", re.IGNORECASE
)
_CONFIDENTIAL = re.compile(r"PASS|SECRET|TOKEN|KEY|AUTH|CRED", re.IGNORECASE)
_NOT_HOSTS = ("true", "false", "yes", "no", "on", "off", "none", "null", "auto", "any", "all")
_PROBES = ("startupProbe", "readinessProbe", "livenessProbe")
_COMMENT = re.compile(r"^[ \t]*(?:#|//|;).*", re.MULTILINE)
_UPSTREAM = re.compile(r"\bupstream\s+([\w.-]+)\s*\{([^{}]*)")


class Reference(NamedTuple):
    host: str
    port: int | None
    is_certain: bool  # False for text such as `cache:100`, which is a host only if something has that name.


def containers_of(template: Json) -> list[Json]:
    return [*template["spec"].get("initContainers", ()), *template["spec"]["containers"]]


def texts_of(template: Json, container: Json) -> Iterator[tuple[str, str]]:
    """Yield a container's variables with their names, and then its command line and inline files without one."""
    yield from ((each["name"], each["value"]) for each in container.get("env", ()) if each.get("value"))
    yield "", " ".join([*container.get("command", ()), *container.get("args", ())])
    annotations = template.get("metadata", {}).get("annotations", {})
    mounts = [mount for each in containers_of(template) for mount in each.get("volumeMounts", ())]
    folders = f"/templates/{container['name']}/", "/templates/alloc/"
    rendered = [mount for mount in mounts if mount["mountPath"].startswith(folders)]
    for mount in (*container.get("volumeMounts", ()), *rendered):
        if mount["name"] == FILES_VOLUME:
            yield "", annotations.get(FILE_ANNOTATION_PREFIX + mount.get("subPath", ""), "")
    yield from (("", each.text) for each in computations_of(template) if each.task == container["name"])


def references_of(template: Json, container: Json) -> list[Reference]:
    """List the hosts that a container calls, without those that its pod resolves by itself."""
    pod, texts = template["spec"], list(texts_of(template, container))
    local = {name for alias in pod.get("hostAliases", ()) for name in alias["hostnames"]}
    local |= {pod.get("hostname"), *_NOT_HOSTS}
    variables = dict(texts)
    found: dict[tuple[str, int | None], bool] = {}
    for name, text in texts:
        upstreams = {each.lower() for each, _ in _UPSTREAM.findall(text)}
        for host, port, is_certain in _references(name, _COMMENT.sub("", text), variables):
            host = host if host.startswith("$") else host.lower()
            if host not in local and host not in upstreams:
                found[host, port] = found.get((host, port), False) or is_certain
    for key in _PROBES:
        command = " ".join(container.get(key, {}).get("exec", {}).get("command", ()))
        for host, port, is_certain in _references("", command, variables):
            # A check that calls its own pod says nothing about the node's ports.
            if is_certain and host.lower() not in {*local, "localhost", "127.0.0.1"} and not host.startswith("$"):
                found[host.lower(), port] = True
    return [Reference(host, port, is_certain) for (host, port), is_certain in found.items()]


def _references(name: str, text: str, variables: dict[str, str]) -> Iterator[Reference]:
    if _OWN_NAME.search(name) or name.upper().endswith("PASSWORD"):
        return
    special = _SPECIAL.finditer(text) if ".consul" in text or ".internal" in text else ()
    yield from (
        Reference(match["host"], _port(match["port"]), True) for match in (*special, *_NAME_SERVER.finditer(text))
    )
    for match in _URL.finditer(text):
        port = _port(match["port"]) or _USUAL_PORTS.get((match["scheme"] or "").lower())
        if port or match["scheme"] in (None, "tcp", "udp"):  # What follows s3:// or file:// is no host.
            yield Reference(match["host"], port, True)
    if _ADDRESS_VARIABLE.search(name):
        beside = variables.get(_HOST_VARIABLE.sub(lambda end: end[0].removesuffix(end[1]) + "PORT", name), "")
        for match in _LISTED.finditer(text):
            is_certain = bool(match["port"] or _HOST_VARIABLE.search(name) or _SERVER_VARIABLE.search(name))
            yield Reference(match["host"], _port(match["port"] or beside), is_certain)
    elif _CONFIDENTIAL.search(name):
        return  # A finding would print part of the value.
    yield from (Reference(match["host"], _port(match["port"]), True) for match in _in_known_syntax(text))
    if "dns_sd_configs" in text:
        yield from (Reference(host, None, True) for host in _TASKS.findall(text))
    for match in _WITH_PORT.finditer(text):
        is_certain = int(match["port"]) in _KNOWN_PORTS and not _NAMES_OF_NUMBERS.fullmatch(match["host"])
        yield Reference(match["host"], _port(match["port"]), is_certain)
    yield from (Reference(match["host"], None, False) for match in _SETTING.finditer(text))


def _in_known_syntax(text: str) -> Iterator[re.Match[str]]:
    """Find the hosts in a database's connection string, and those to which nginx or Caddy passes requests."""
    if _CONNECTION_STRING.search(text):
        yield from _CONNECTION_HOST.finditer(text)
    yield from _PROXIED.finditer(text)
    for _, body in _UPSTREAM.findall(text):
        yield from _UPSTREAM_SERVER.finditer(body)


def _port(text: str | None) -> int | None:
    return int(text) if text and re.fullmatch("[0-9]{1,5}", text) else None
