"""Relates the jobs of a repository as one catalog would: who shares a service, and who answers a lookup."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from stowage.api.names import Json
from stowage.api.pod_annotations import canary_labels
from stowage.importers.findings import Code, Finding
from stowage.importers.losses.hosts import containers_of
from stowage.importers.losses.node_calls import port_called_on_node
from stowage.importers.naming import legal_name
from stowage.importers.nomad.discovery import LOOKUP_ANNOTATION, Query
from stowage.importers.nomad.pod.template_ports import listed_service
from stowage.importers.sharing import merge_services, service_of
from stowage.model.traffic.transitions import annotation_of
from stowage.operations.repository.inputs import Result, groups_of, identity_of, namespace_of, place_of

_MOST_NAMED = 3


def relate_jobs(results: Sequence[Result]) -> None:
    """Merge the Services that jobs share, and add findings for lookups and for calls to the node."""
    jobs = [each for each in results if each.input.format == "nomad" and not each.is_plumbing]
    labelled: dict[str, list[tuple[Result, str]]] = defaultdict(list)
    by_port: dict[int, list[tuple[Result, Json]]] = defaultdict(list)
    for job in jobs:
        for label, namespace in dict.fromkeys(_labels(job)):
            labelled[label].append((job, namespace))
        for service in _services(job):
            for number in {port["port"] for port in service["spec"].get("ports", ())}:
                by_port[number] += [] if annotation_of(service, LOOKUP_ANNOTATION) else [(job, service)]
    for job in jobs:
        found = [finding for service in _services(job) for finding in _check_lookup(job, service, labelled)]
        judged = (_with_listed_port(job, _with_listener(job, each, by_port), labelled) for each in job.findings)
        job.findings = list(dict.fromkeys([*judged, *found]))
    _share([each for each in jobs if not each.input.variant_of])


def _services(result: Result) -> list[Json]:
    return [each for each in result.objects if (each["apiVersion"], each["kind"]) == ("v1", "Service")]


def _labels(result: Result) -> Iterator[tuple[str, str]]:
    for workload in result.workloads:
        for template in (group["template"] for group in groups_of(workload)):
            own = template.get("metadata", {}).get("labels", {})
            yield from ((label, namespace_of(workload)) for label in (*own, *canary_labels(template)))


def _check_lookup(result: Result, service: Json, labelled: dict[str, list[tuple[Result, str]]]) -> Iterator[Finding]:
    query, selector = annotation_of(service, LOOKUP_ANNOTATION), service["spec"].get("selector") or {}
    if not query or len(selector) != 1 or result.stand_ins.are_in(service):  # A patch may lead it elsewhere.
        return
    (label,), name = selector, re.escape(query)
    place = place_of(result, rf"(service|destination_name)\W+{name}\b", rf"\b{name}\.service\b", rf"\b{name}\b")
    found = [each for each in labelled.get(label, ()) if each[0] is result or result.runs_beside(each[0])]
    near = [other for other, namespace in found if namespace == namespace_of(service)]
    if near and not any(each is result for each in near):
        yield Finding(Code.NOTE, place, f"the service {query} is registered by {near[0].input.path}", "deploy both")
    elif found and not near:
        what = f"it looks up {query}, which {found[0][0].input.path} registers in another namespace"
        yield Finding(Code.FLAG, place, what, "give both the same -n")
    elif not found:
        what = f"it looks up the service {query}, which no file that converts registers"
        instead = f"add its job, or lead the Service {service['metadata']['name']} to it with a patch"
        yield Finding(Code.SERVICE, place, what, instead)


def _with_listener(result: Result, finding: Finding, by_port: dict[int, list[tuple[Result, Json]]]) -> Finding:
    """Name the job that had the port on the node, and the flag that opens it there again."""
    number = port_called_on_node(finding)
    for other, service in (each for each in by_port.get(number or 0, ()) if result.runs_beside(each[0])):
        if number in _node_ports(other):
            return replace(finding, code=Code.NOTE, fix=f"{other.input.path} opens it on the nodes where it runs")
        name = service["metadata"]["name"]
        fix = f"pass --publish {name}:{number}=hostport for {other.input.path}, or call {name}:{number}"
        return replace(finding, code=Code.FLAG, fix=fix)
    return finding


def _with_listed_port(result: Result, finding: Finding, labelled: dict[str, list[tuple[Result, str]]]) -> Finding:
    """Name the job whose pods do not listen on the `static` port that a template uses with their addresses."""
    if not (listed := listed_service(finding)):
        return finding
    name, numbers = listed
    for other in (job for job, _ in labelled.get(Query(name).label, ()) if job is result or result.runs_beside(job)):
        pods = [group["template"] for workload in other.workloads for group in groups_of(workload)]
        ports = [port for pod in pods for container in containers_of(pod) for port in container.get("ports", ())]
        listening = {port.get("name"): port["containerPort"] for port in ports}
        for service in (each for each in _services(other) if not annotation_of(each, LOOKUP_ANNOTATION)):
            for port in service["spec"].get("ports", ()):
                is_meant = port["port"] in numbers if numbers else service["metadata"]["name"] == legal_name(name)
                if is_meant and port["port"] not in listening.values() and (to := listening.get(port["targetPort"])):
                    what = f"it lists the pods of {name}, which listen on {to} and not on {port['port']}"
                    return replace(finding, code=Code.NAME, what=f"{what}, in {other.input.path}", fix="use .Port")
    return finding


def _node_ports(result: Result) -> Iterator[int | None]:
    for template in (group["template"] for workload in result.workloads for group in groups_of(workload)):
        for port in (port for container in containers_of(template) for port in container.get("ports", ())):
            yield port["containerPort"] if template["spec"].get("hostNetwork") else port.get("hostPort")


def _share(jobs: Sequence[Result]) -> None:
    """Give every job that shares a Service the same merged one."""
    sharers: dict[tuple[str, ...], list[tuple[Result, Json]]] = defaultdict(list)
    for job in jobs:
        for service in filter(service_of, _services(job)):
            sharers[identity_of(service)].append((job, service))
    for members in (each for each in sharers.values() if len(each) > 1):
        shared, *rivals = merge_services(service for _, service in members)
        members = [(job, service) for job, service in members if not any(service is each for each in rivals)]
        for job, service in members if len(members) > 1 else ():
            job.objects = [shared if each is service else each for each in job.objects]
            others = [str(other.input.path) for other, _ in members[: _MOST_NAMED + 1] if other is not job]
            name = shared["metadata"]["name"]
            what = f"the Service {name} also leads to the pods of {', '.join(others[:_MOST_NAMED])}"
            job.findings.append(Finding(Code.NOTE, place_of(job, rf'name\s*=\s*"{re.escape(name)}"'), what))
