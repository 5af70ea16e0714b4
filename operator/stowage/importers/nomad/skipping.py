"""Takes the groups and tasks that `--skip` names out of a job, before anything reads them."""

import re
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from stowage.importers.findings import Code
from stowage.importers.nomad.block import Block
from stowage.importers.routes.sources import Label, RoutedService, middleware_of
from stowage.importers.skipping import lend_middlewares

# How templates and Consul's DNS name a service.
_SERVICE_REFERENCE = re.compile(r'[sS]ervice\s+"(?:[\w-]{1,63}\.)?([\w-]{1,63})"|([\w-]{1,63})\.service\.')
_RUNTIME_VARIABLE = re.compile(r"\$\{[A-Za-z_]")


def leave_out_skipped(job: Block, skip: Collection[str]) -> None:
    """Remove what is skipped and what only that needed, and report what relied on it."""
    removed: list[Block] = []
    for group in job.labelled("group"):
        tasks = group.labelled("task")
        job.report.skippable += [group.name, *(name for task in tasks for name in _names(group, task))]
        gone = [task for task in tasks if any(name in skip for name in _names(group, task))]
        staying = [task for task in tasks if not any(task is each for each in gone)]
        if group.name in skip or (gone and all(task.has("lifecycle") for task in staying)):
            job.report.warn(group.place, "is left out, because of --skip", code=Code.NOTE)
            removed += [*_remove(job, [group]), *tasks]
        elif gone:
            removed += _remove_tasks(group, gone, staying)
    if removed:
        _report_clients(job, removed)
    for block in removed:
        _keep_middlewares(block, job)


def _names(group: Block, task: Block) -> tuple[str, str]:
    return task.name, f"{group.name}.{task.name}"


def _remove_tasks(group: Block, gone: list[Block], staying: list[Block]) -> list[Block]:
    """Remove tasks with their services, checks, ports and volumes. Returns the tasks and the services."""
    others = ", ".join(task.name for task in staying)
    for task in gone:
        prepares = any(each.text("hook") == "prestart" for each in task.blocks("lifecycle"))
        what = f"is left out, because of --skip, so {others} will run without it"
        instead = "provide what it prepared in another way" if prepares else ""
        group.report.warn(task.place, what, instead, Code.SERVICE if prepares else Code.NOTE)
    names = {task.name for task in gone}
    services = _remove(group, [each for each in group.blocks("service") if each.text("task") in names])
    own = {each.text("port") for each in services}
    shared = {each.text("port") for each in group.blocks("service") if each.text("task")}
    ports = (_ports(gone) | own) - _ports(staying) - shared - {""}
    services += _remove(group, [each for each in group.blocks("service") if each.text("port") in ports])
    for service in (each for owner in (group, *staying) for each in owner.blocks("service")):
        checks = service.blocks("check")
        _remove(service, [each for each in checks if each.text("task") in names or each.text("port") in ports])
    for network in group.blocks("network"):
        _remove(network, [port for port in network.labelled("port") if port.name in ports])
    volumes = _volumes(gone) - _volumes(staying)
    _remove(group, [volume for volume in group.labelled("volume") if volume.name in volumes])
    return _remove(group, gone) + services


def _remove(parent: Block, blocks: list[Block]) -> list[Block]:
    unwanted = set(map(id, blocks))
    parent.children[:] = [child for child in parent.children if id(child) not in unwanted]
    return blocks


def _ports(tasks: list[Block]) -> set[str]:
    configs = [config for task in tasks for config in task.blocks("config")]
    labels = {label for config in configs for label in (*config.texts("ports"), *config.mapping("port_map"))}
    return labels | {service.text("port") for task in tasks for service in task.blocks("service")}


def _volumes(tasks: list[Block]) -> set[str]:
    return {mount.text("volume") for task in tasks for mount in task.blocks("volume_mount")}


def _report_clients(job: Block, removed: list[Block]) -> None:
    groups = job.labelled("group")
    tasks = [task for group in groups for task in group.labelled("task")]
    lost = _service_names(removed) - _service_names([*groups, *tasks])
    for task in tasks:
        used = {match[1] or match[2] for text in _texts(task) for match in _SERVICE_REFERENCE.finditer(text)}
        for name in sorted(used & lost):
            what = f"it uses the service {name}, which --skip leaves out"
            job.report.warn(task.place, what, f"provide a Service called {name}", Code.SERVICE)


def _keep_middlewares(block: Block, job: Block) -> None:
    tags = [(each.at("tags"), *tag.partition("=")[::2]) for each in _services(block) for tag in each.texts("tags")]
    tags += [(each.at("labels"), *pair) for each in block.blocks("config") for pair in each.mapping("labels").items()]
    labels = tuple(Label(key, value, place) for place, key, value in tags if middleware_of(key))
    unknown = [label for label in labels if _RUNTIME_VARIABLE.search(label.key + label.value)]
    lend_middlewares(job.report, RoutedService("nomad", block.name, block.place, labels, "Job", job.name), unknown)


def _services(block: Block) -> list[Block]:
    return [block] if block.kind == "service" else block.blocks("service")


def _service_names(blocks: Iterable[Block]) -> set[str]:
    return {service.text("name") for block in blocks for service in _services(block)}


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Block):
        yield from _texts([value.attributes, value.children])
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
