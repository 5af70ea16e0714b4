"""Lists what a file's placement rules and devices ask of the nodes, which a new cluster does not have by itself."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase

from stowage.api.names import Json
from stowage.importers.findings import Code, Finding
from stowage.importers.losses.hosts import containers_of
from stowage.operations.repository.inputs import Result, groups_of, place_of

_EXPRESSION = re.compile(r"\s*((?:node|engine)\.labels\.[^\s=!]+|node\.(?:hostname|id|ip))\s*==\s*(.*)", re.IGNORECASE)
_MANAGER = re.compile(r"\s*node\.role\s*(==\s*manager|!=\s*worker)\s*", re.IGNORECASE)
_ATTRIBUTE = re.compile(r"(?:\$\{)?(meta\.[^}]+|node\.(?:class|pool|datacenter|unique\.\w+)|attr\.unique\.hostname)")
_MET_BY_ANY_NODE = ("!=", "not", "is_not_set", "distinct_hosts")
_DEFAULTS = {"node.pool": "default", "node.datacenter": "dc1"}
_INSTEAD = "label the nodes with `stowage node update` or a NodeLabel, or change the rule"


def demands_on_nodes(result: Result) -> Iterator[Finding]:
    for workload in result.workloads:
        spec, groups = workload["spec"], groups_of(workload)
        for attribute, rule in dict(each for owner in (spec, *groups) for each in _rules(owner)).items():
            place = place_of(result, re.escape(attribute), re.escape(attribute.rpartition(".")[2]))
            yield Finding(Code.CLUSTER, place, f"it runs only on a node with {rule}", _INSTEAD)
        containers = [container for group in groups for container in containers_of(group["template"])]
        for name in {
            name for each in containers for name in each.get("resources", {}).get("limits", ()) if "/" in name
        }:
            place = place_of(result, r"\bdevices?\b|generic_resources")
            yield Finding(
                Code.CLUSTER, place, f"it runs only on a node that offers {name}", "install its device plugin"
            )


def _rules(owner: Json) -> Iterator[tuple[str, str]]:
    """Yield each attribute that a node must have, with the rule about it."""
    datacenters = owner.get("datacenters") or ["*"]
    if not any(fnmatchcase(_DEFAULTS["node.datacenter"], each) for each in datacenters):
        yield "node.datacenter", f"the datacenter {' or '.join(datacenters)}"
    for text in owner.get("placement", {}).get("constraints", ()):
        if match := _EXPRESSION.match(text):
            yield match[1], f"{match[1]} == {match[2]}"
        elif _MANAGER.fullmatch(text):
            yield "node.role", "node.role == manager, which a managed cluster lacks"
    for rule in owner.get("constraints", ()):
        match, operator = _ATTRIBUTE.match(rule.get("attribute", "")), rule.get("operator", "=")
        if match and operator not in _MET_BY_ANY_NODE and rule.get("value", "") != _DEFAULTS.get(match[1]):
            yield match[1], f"{match[1]} {operator} {rule.get('value', '')}".rstrip()
