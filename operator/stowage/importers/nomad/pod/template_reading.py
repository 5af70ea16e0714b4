"""Reads a template: leaves out the lines that cannot be rendered, and decides which services need a live list."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from stowage.importers.findings import Code
from stowage.importers.nomad.block import Block
from stowage.importers.nomad.discovery import LOOKUP_PORT, Address, Discovery, can_look_up
from stowage.importers.nomad.hcl.values import Budget, LimitExceeded
from stowage.importers.nomad.pod.template_ports import note_fixed_port, port_pattern
from stowage.importers.nomad.pod.template_survey import Instances, Subject, Survey, live_list
from stowage.importers.nomad.pod.template_values import Outcome
from stowage.templating.consul_template import Instance, Query
from stowage.templating.go_syntax import Action, parse
from stowage.templating.go_template import NotRenderable, OverLimit

_MOST_LEFT_OUT = 20
_CATALOG = ("services", "nomadServices", "nodes", "datacenters", "peerings", "partitions", "exportedServices")
_SAMPLES = (("first.stowage.invalid", 61001), ("other.stowage.invalid", 61002))
# A setting that a second instance would merely repeat, as `host = ...`, `"url": ...` or `proxy_pass ...` do.
_SETTING = re.compile(
    r"""\s*(?:export\s+)?(?:["']?\w[\w.-]*["']?\s*(?:=|:(?!//))|(?:\w+_pass|host|hostname)\s)""", re.IGNORECASE
)
_LIST_ITEM = re.compile(r"^\s*(?:[-{\[]|\w[^=:]*\{\s*$)", re.MULTILINE)
_ADDRESS_FIELDS = ("Address", "NodeAddress", "Node")
_NAME_IN_CONSUL = re.compile(r"\.Name( *-?(?:\}\}|\]\]))\.service\.(?:[\w-]+\.)?consul\b")
_OWN_RESOLVER = re.compile(r"^[ \t]*resolvers? +\S", re.MULTILINE)  # Of nginx and HAProxy.


@dataclass(frozen=True)
class Reading:
    subject: Subject  # Without the lines that were left out.
    survey: Survey
    instances: Instances
    outcome: Outcome
    live: list[Query]
    addresses: dict[Query, Address]  # For the other services.


def read_template(subject: Subject, block: Block, discovery: Discovery, budget: Budget) -> Reading | None:
    """Return None if nothing of the template is left. That has then been reported."""
    written = subject.text
    if _OWN_RESOLVER.search(written) and discovery.rewrite(written) != written:
        what = "the file sets a resolver, which does not find the short names that replace Consul's"
        instead = "ask kube-dns.kube-system.svc.cluster.local for NAME.NAMESPACE.svc.cluster.local"
        block.warn("data", what, instead, Code.NAME)
    if ".Port" in written:  # The port is that of `.Address`, and the service's own name may lack it.
        written = _NAME_IN_CONSUL.sub(r".Address\1", written)
        subject = replace(subject, text=written)
    for _ in range(_MOST_LEFT_OUT):
        survey = Survey(subject, budget)
        try:
            return _read(subject, survey, block, discovery)
        except (LimitExceeded, OverLimit) as error:
            raise block.at("data").error(str(error)) from None
        except (NotRenderable, ValueError) as error:
            what, instead, code = _explain(error)
        if not (action := survey.action):
            block.refuse("data", what, instead, code)
            return None
        line = written.count("\n", 0, max(written.find(subject.text[action.start : action.end]), 0)) + 1
        block.refuse("data", f"{what}, on its line {line}", instead, code)
        subject = replace(subject, text=_without(subject, action))
        if not subject.text.strip():
            return None
    block.refuse("data", f"the template is left out, as {_MOST_LEFT_OUT} of its lines cannot be rendered")
    return None


def _read(subject: Subject, survey: Survey, block: Block, discovery: Discovery) -> Reading:
    def checked_list(query: Query) -> list[Instance]:
        if query.tag and not can_look_up(query.tag):
            raise NotRenderable(f"the tag {query.tag}")
        return live_list(query)

    outcome = survey.outcome(checked_list)
    lists = _lists(survey, list(outcome.queries))
    live = [] if subject.is_env else lists
    for query in lists if subject.is_env else ():
        what = f"a variable cannot follow the pods of {query.name}, so it lists only the address of their Service"
        block.warn("data", what, "render the list to a file if the task needs each pod", Code.NOTE)

    addresses: dict[Query, Address] = {}

    def instances(query: Query) -> list[Instance]:
        if query in live:
            return live_list(query)
        host, port = addresses[query] = _address(query, survey, discovery)
        return [Instance.of(query.name, host, host, port)]

    for query in outcome.queries:
        parts = _parts_read(query, survey)
        if "port" in parts and (query in live or "host" in parts):
            port = port_pattern(subject.delimiters, is_only_host=parts == {"port"})
            text = discovery.with_host_before(subject.text, port, query.name, query.tag, query in live)
            subject = replace(subject, text=text)
        if query in live and "host" in parts:
            note_fixed_port(block, query.name, outcome.text, "port" in parts)
    for query in (each for each in outcome.queries if each not in live and _parts_read(each, survey) == {"port"}):
        if (text := discovery.with_address(subject.text, query.name, query.tag)) != subject.text:
            subject = replace(subject, text=text)
        elif (host := discovery.address(query.name, query.tag).host) not in text:
            what = f"it takes only the port of {query.name}, and that port answers only at {host}"
            block.warn("data", what, "take .Address too", Code.NAME)
    survey.subject = subject
    return Reading(
        subject, survey, instances, survey.outcome(instances) if outcome.queries else outcome, live, addresses
    )


def _parts_read(query: Query, survey: Survey) -> set[str]:
    fields = {field for name, field in survey.instance_fields if name == query.name}
    return {part for part, names in (("host", _ADDRESS_FIELDS), ("port", ("Port",))) if not fields.isdisjoint(names)}


def _address(query: Query, survey: Survey, discovery: Discovery) -> Address:
    """A template that takes only the host knows the port by itself, so it needs the Service that has that port."""
    if _parts_read(query, survey) == {"host"}:
        return Address(discovery.host(query.name, query.tag), LOOKUP_PORT)
    return discovery.address(query.name, query.tag)


def _lists(survey: Survey, queries: list[Query]) -> list[Query]:
    """Find the services for which one address will not do, by giving each in turn a second instance."""

    def samples(doubled: Query | None, query: Query) -> list[Instance]:
        chosen = _SAMPLES if query == doubled else _SAMPLES[:1]
        return [Instance.of(query.name, host, host, port) for host, port in chosen]

    def text(doubled: Query | None) -> str | None:
        try:
            return survey.outcome(partial(samples, doubled)).text
        except (LimitExceeded, OverLimit):
            raise
        except ValueError:  # It may ask for a third instance.
            return None

    one = text(None) if queries else None
    return [query for query in queries if one is None or (two := text(query)) is None or _is_list(one, two)]


def _is_list(one: str, two: str) -> bool:
    (host, port), (other_host, other_port) = _SAMPLES
    if (alike := two.replace(other_host, host).replace(str(other_port), str(port))) == one:
        return False  # It takes the first instance, or the last.
    if not (found := re.search(f"{other_host}|{other_port}", two)):
        return True  # It counts them.
    position = found.start()
    before = max(
        two.rfind(sample, 0, position) + len(sample) * (sample in two[:position]) for sample in (host, str(port))
    )
    between = two[max(before, 0) : position]
    if "\n" not in between:
        # Without a separator, an address would run into the next, or into the name of its setting.
        return re.search(r"[\s,;|]", between) is not None and not re.match(r"\w[\w.-]*\s*[=:]", between)
    is_setting = _SETTING.match(between.rpartition("\n")[2]) and not _LIST_ITEM.search(between.partition("\n")[2])
    return not is_setting or not set(alike.split()) <= set(one.split())  # It may number them.


def _without(subject: Subject, action: Action) -> str:
    """Remove the lines of an action. If other blocks start or end on them, remove only the action."""
    text = subject.text
    start, end = text.rfind("\n", 0, action.start) + 1, text.find("\n", action.end) + 1 or len(text)
    with suppress(ValueError):
        parse(text[start:end], subject.delimiters, lambda steps: None)
        return text[:start] + text[end:]
    return text[: action.start] + text[action.end :]


def _explain(error: Exception) -> tuple[str, str, Code]:
    if not isinstance(error, NotRenderable):
        return f"the template cannot be rendered: {error}", "correct it, or set other delimiters", Code.INVALID
    name = str(error)
    if name in _CATALOG:
        return f"the template lists the whole catalog ({name})", "use the program's Kubernetes discovery", Code.LOST
    if name in (".Tags", ".ServiceMeta", ".NodeMeta", "byTag", "byMeta"):
        return (
            f"DNS does not tell a pod's tags or meta ({name})",
            'ask for each tag, as in service "TAG.NAME"',
            Code.LOST,
        )
    return f"the template uses {name[:80]}, which a pod cannot provide", "work it out in the start script", Code.LOST
