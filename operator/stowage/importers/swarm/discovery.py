"""Keeps the DNS names under which the services of a stack find each other."""

import re
from collections.abc import Iterator, Mapping

from stowage.api.names import Json
from stowage.importers.core_services import CoreService
from stowage.importers.findings import Code
from stowage.importers.naming import legal_name
from stowage.importers.swarm.draft import Draft, Stack
from stowage.importers.swarm.ports import manifest_of

_WORD = re.compile(r"[\w.-]+")
_HOST_VARIABLE = re.compile(r"HOST|ADDR|SERVER|URL|URI|ENDPOINT", re.IGNORECASE)


def alias_services(stack: Stack, drafts: Mapping[str, Draft], taken: set[str]) -> list[Json]:
    """Build a headless Service for each alias. Report names that will not resolve, and the services that use them."""
    services: list[Json] = []
    owners: dict[str, str] = {}
    unresolvable: dict[str, str] = {}
    for key, draft in drafts.items():
        if key.lower() != draft.name:
            what = f"its name is {draft.name}, since DNS on Kubernetes cannot serve {key}"
            stack.report.warn(draft.place, what, code=Code.NOTE)
            unresolvable[key.lower()] = draft.name
        unresolvable[f"tasks.{key.lower()}"] = draft.name
        if stack.options.stack:
            unresolvable |= {f"{prefix}{stack.options.stack}_{key}".lower(): draft.name for prefix in ("", "tasks.")}
        for alias, place in draft.aliases.items():
            if alias == draft.name:
                continue
            if alias in taken or owners.setdefault(alias, draft.name) != draft.name:
                stack.report.warn(place, f"the name {alias} belongs to another service", f"use {draft.name}", Code.NAME)
            elif legal_name(alias) == alias:
                services.append(manifest_of(draft, CoreService(alias)))
            else:
                what = f"DNS on Kubernetes cannot serve the name {alias}"
                stack.report.warn(place, what, f"use {draft.name}", Code.NAME)
                unresolvable[alias] = draft.name
    for draft in drafts.values():
        for host in dict.fromkeys(_hosts(draft)):
            if host in unresolvable and host not in taken:
                instead = f"write {unresolvable[host]}, which resolves to all of its pods"
                what = f"it refers to the host {host}, which will not resolve"
                stack.report.refuse(draft.place, what, instead, Code.NAME)
            elif key := stack.skipped.get(host.removeprefix("tasks."), ""):
                what = f"it refers to the host {host}, but --skip leaves out {key}"
                stack.report.warn(draft.place, what, "provide a Service, and use its name", Code.SERVICE)
    return services


def report_lost_isolation(stack: Stack, drafts: Mapping[str, Draft]) -> None:
    networks = [(draft, draft.networks or {"default"}) for draft in drafts.values()]
    for position, (draft, own) in enumerate(networks):
        for other, theirs in networks[:position]:
            if own.isdisjoint(theirs):
                what = f"networks do not keep services apart, so {draft.name} can reach {other.name}"
                stack.report.warn(draft.place, what, "a NetworkPolicy can forbid that")
                return


def _hosts(draft: Draft) -> Iterator[str]:
    """Yield the words in a service's variables, command and configs that look like host names."""
    texts = [(variable["name"], variable.get("value", "")) for variable in draft.container.get("env", ())]
    words = [*draft.container.get("command", ()), *draft.container.get("args", ())]
    texts += [("", text) for text in (*words, *draft.files.annotations.values())]
    for name, text in texts:
        for word in _WORD.finditer(text):
            before, after = text[max(0, word.start() - 2) : word.start()], text[word.end() : word.end() + 2]
            has_port = re.fullmatch(":[0-9]", after)
            is_whole_host = _HOST_VARIABLE.search(name) and not before.endswith("/") and not after.startswith(":")
            in_url = before.endswith(("//", "@")) and not after.startswith((":", "@"))
            if has_port or is_whole_host or in_url or word[0].startswith("tasks."):
                yield word[0].lower()
