"""Reads what a template depends on: mounted Secrets and ConfigMaps, files, and the pods that DNS lists."""

import os
from functools import cache
from pathlib import Path
from typing import NamedTuple

import dns.exception
import dns.name
import dns.rdatatype
import dns.resolver

from stowage.helper.rendering.paths import without_links
from stowage.templating.consul_functions import as_text
from stowage.templating.go_values import MAX_TEXT, Failed, check_length

_DNS_SECONDS = 5


class Unavailable(Exception):
    """Something that the template needs is not there yet, or cannot be read now."""


class Endpoint(NamedTuple):
    name: str
    address: str
    port: int


def read_items(folder: str) -> dict[str, str]:
    """Read a mounted Secret or ConfigMap. One that does not exist has no items."""
    # The kubelet switches ..data to a new folder in one step, so this never mixes two versions.
    current = Path(folder, "..data")
    version = current.resolve()
    try:
        items = {file.name: as_text(file.read_bytes()) for file in version.iterdir()} if current.exists() else {}
    except FileNotFoundError:
        return read_items(folder)
    return items if current.resolve() == version else read_items(folder)


def read_file(path: str) -> str:
    try:
        with open(os.open(without_links(path), os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
            data = file.read(MAX_TEXT + 1) or b""
    except FileNotFoundError:
        raise Unavailable(f"the file {path}") from None
    except ValueError as error:
        raise Failed(str(error)) from None
    check_length(len(data))
    return as_text(data)


def find_endpoints(srv_name: str) -> list[Endpoint]:
    """List a headless Service's ready pods. A failing name server is not taken to mean that there are none."""
    try:
        try:
            answer = resolver().resolve(_in_own_namespace(srv_name), "SRV", raise_on_no_answer=False)
        except dns.resolver.NXDOMAIN:
            return []
        known = {
            each.name: each[0].address
            for kind in (dns.rdatatype.AAAA, dns.rdatatype.A)
            for each in answer.response.additional
            if each.rdtype == kind
        }
        return sorted(
            Endpoint(each.target.labels[0].decode(), known.get(each.target) or _address(each.target), each.port)
            for each in answer.rrset or ()
        )
    except dns.exception.DNSException as error:
        raise Unavailable(f"an answer from DNS for {srv_name} ({type(error).__name__})") from None


@cache
def resolver() -> dns.resolver.Resolver:
    found = dns.resolver.Resolver()
    found.lifetime = _DNS_SECONDS
    found.use_edns(payload=1232)
    return found


def _in_own_namespace(name: str) -> dns.name.Name:
    """Use only the first search domain. With the others, a service without pods would be asked for outside."""
    return dns.name.from_text(name, next(iter(resolver().search), dns.name.root))


def _address(target: dns.name.Name) -> str:
    return next(iter(resolver().resolve_name(target).addresses()))
