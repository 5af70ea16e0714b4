"""Chooses the proxy for an API server by Go's rules. Python's differ in loopback, address ranges and precedence."""

from collections.abc import Mapping
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from yarl import URL

from stowage.errors import StowageError


def proxy_for(server: str, proxy_url: str, environment: Mapping[str, str]) -> URL | None:
    """Return the kubeconfig's `proxy_url` if it has one, else the environment's proxy unless the server is exempt."""
    if proxy_url:
        return _parse(proxy_url, "the kubeconfig's proxy-url")
    url = URL(server)
    variable = f"{url.scheme.upper()}_PROXY"
    proxy, exempt = (environment.get(name) or environment.get(name.lower(), "") for name in (variable, "NO_PROXY"))
    if not proxy or is_loopback(url) or any(_matches(entry.strip(), url) for entry in exempt.lower().split(",")):
        return None
    return _parse(proxy if "://" in proxy else f"http://{proxy}", variable)


def is_loopback(url: URL) -> bool:
    address = _address(url.host or "")
    return address.is_loopback if address else url.host == "localhost"


def _parse(text: str, source: str) -> URL:
    """Parse a proxy's URL. An error does not show the text, which may hold a password."""
    with suppress(ValueError):
        url = URL(text)
        if url.scheme.startswith("socks"):
            raise StowageError(f"{source} names a SOCKS proxy, and Stowage can use only http:// and https:// proxies")
        if url.scheme in ("http", "https") and url.host:
            return url
    raise StowageError(f"{source} must be written as http://HOST:PORT or https://HOST:PORT")


def _matches(entry: str, url: URL) -> bool:
    """Whether one entry of NO_PROXY covers the server."""
    host = url.raw_host or ""
    address = _address(host)
    if entry == "*":
        return True
    if "/" in entry:
        with suppress(ValueError):
            return address is not None and address in ip_network(entry, strict=False)
        return False
    if ":" in entry and not _address(entry):
        entry, _, port = entry.rpartition(":")
        if port and port != str(url.port):
            return False
    if address:
        return address == _address(entry.strip("[]"))
    if entry.startswith((".", "*.")):
        return host.endswith(entry.removeprefix("*"))
    return bool(entry) and (host == entry or host.endswith(f".{entry}"))


def _address(host: str) -> IPv4Address | IPv6Address | None:
    try:
        return ip_address(host)
    except ValueError:
        return None
