"""Keeps the hosts and ports in a template fit for each other. A pod listens on `to`, and its Service on `static`."""

import re

from stowage.importers.findings import Code, Finding
from stowage.importers.nomad.block import Block
from stowage.importers.nomad.pod.template_values import UNKNOWN

_SUBJECT = "listed pods "
_FIXED_PORT = re.compile(rf"{UNKNOWN}\]?:([0-9]{{1,5}})\b")


def port_pattern(delimiters: tuple[str, str], is_only_host: bool) -> re.Pattern[str]:
    """Return what follows a Consul name that goes with `.Port`. Anything may, if the template has no other host."""
    left, right = map(re.escape, delimiters)
    return re.compile("" if is_only_host else rf":{left}(?:(?!{right}).){{0,200}}\.Port\b")


def note_fixed_port(block: Block, service: str, text: str, reads_port: bool) -> None:
    """Note a list of pods whose port the template knows by itself. Only the service's own job tells if it is right."""
    numbers = list(dict.fromkeys(_FIXED_PORT.findall(text)))
    if numbers or not reads_port:
        what = f"it lists the pods of {service} without their .Port, and a pod answers on `to` and not on `static`"
        subject = _SUBJECT + " ".join([service, *numbers])
        block.report.add(Finding(Code.NOTE, block.at("data"), what, "if those differ, use .Port", subject))


def listed_service(finding: Finding) -> tuple[str, list[int]] | None:
    """Return the service of such a finding, and the numbers that follow its addresses."""
    if not finding.subject.startswith(_SUBJECT):
        return None
    service, *numbers = finding.subject.removeprefix(_SUBJECT).split()
    return service, list(map(int, numbers))
