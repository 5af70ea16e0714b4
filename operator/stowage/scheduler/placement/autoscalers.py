"""What node autoscalers read: hard rules as node affinity on a waiting pod, and annotations on a bound one."""

from typing import NamedTuple

from stowage.api import names
from stowage.api.placement import attributes
from stowage.api.placement.attributes import Attribute
from stowage.api.placement.comparisons import DIFFERS_ANY_CASE, EQUALS_ANY_CASE, MATCHES_WILDCARD, Comparison
from stowage.cluster.node_table import NodeTable
from stowage.model.node import CONTROL_PLANE_LABEL, INSTANCE_TYPE_LABEL, ZONE_LABEL
from stowage.model.selectors import NODE_NAME, Requirement, Selector
from stowage.model.workloads.manifests import SAFE_TO_EVICT, PodFactory, is_safe_to_evict
from stowage.model.workloads.spec import Group
from stowage.scheduler.placement.filters.eligibility import comparison_mask, selector_mask

_DAEMON_POD = "cluster-autoscaler.kubernetes.io/daemonset-pod"
_DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt"
_LABEL_OF = {
    "node.platform.os": "kubernetes.io/os",
    attributes.ARCHITECTURE: "kubernetes.io/arch",
    attributes.HOSTNAME: "kubernetes.io/hostname",
    "attr.platform.aws.instance-type": INSTANCE_TYPE_LABEL,
    "node.class": names.CLASS_LABEL,
    "node.pool": names.POOL_LABEL,
}


class CopiedRules(NamedTuple):
    requirements: Selector
    unseen: tuple[str, ...]  # The rules that node affinity cannot say.


def copy_rules(table: NodeTable, group: Group) -> CopiedRules:
    """Copy a group's hard rules into node affinity, where the copy picks the very same nodes in today's cluster."""
    requirements, unseen = [], [cap.text for cap in group.caps]
    for rule in group.comparisons:
        wanted = comparison_mask(table, rule)
        copy = next(
            (c for c in _copies(table, rule) if _is_legal(c) and (selector_mask(table, (c,)) == wanted).all()), None
        )
        if copy:
            requirements.append(copy)
        else:
            unseen.append(str(rule))
    return CopiedRules(tuple(dict.fromkeys(requirements)), tuple(unseen))


def pinned_to(node: str) -> Selector:
    return (Requirement(NODE_NAME, "In", (node,)),)


def scale_down_annotations(table: NodeTable, factory: PodFactory) -> dict[str, str]:
    """Return what a pod gets with its node, so that autoscalers remove the right nodes. The template's values win.

    A running pod does not carry its rules, as a restarted kubelet would end it if its node's labels had changed. An
    autoscaler would take it to fit anywhere, so it keeps its node unless that is true.
    """
    group = factory.group
    written = (group.template.get("metadata") or {}).get("annotations") or {}
    if SAFE_TO_EVICT in written:
        keeps_node = written[SAFE_TO_EVICT] == "false"
    else:
        restricted = group.caps or not all(comparison_mask(table, rule).all() for rule in group.comparisons)
        keeps_node = not factory.spec.per_node and (bool(restricted) or not is_safe_to_evict(factory))
    if keeps_node:
        added = {SAFE_TO_EVICT: "false", _DO_NOT_DISRUPT: "true"}
    else:
        added = {_DAEMON_POD: "true"} if factory.spec.per_node else {}
    return {key: value for key, value in added.items() if key not in written}


def _copies(table: NodeTable, rule: Comparison) -> list[Requirement]:
    if not isinstance(rule.left, Attribute) or not isinstance(rule.right, str):
        return []
    key, operator = rule.left.key, rule.operator
    if key == attributes.DATACENTER:
        labels = [ZONE_LABEL, names.DATACENTER_LABEL]
    else:
        labels = list(filter(None, [rule.left.label or _LABEL_OF.get(key)]))
    if operator in ("is_set", "is_not_set"):
        return [Requirement(label, "Exists" if operator == "is_set" else "DoesNotExist") for label in labels]
    if operator not in ("=", "!=", EQUALS_ANY_CASE, DIFFERS_ANY_CASE, MATCHES_WILDCARD):
        return []
    among = operator not in ("!=", DIFFERS_ANY_CASE)
    if key == "node.role" and rule.right.lower() in ("manager", "worker"):
        managers = among == (rule.right.lower() == "manager")
        return [
            Requirement(CONTROL_PLANE_LABEL, "Exists" if managers else "DoesNotExist"),
            Requirement(names.ROLE_LABEL, "In" if managers else "NotIn", ("manager",)),
        ]
    # Values are listed as written, and as today's nodes spell them.
    written = rule.right.split("\n") if operator == MATCHES_WILDCARD else [rule.right]
    spelt = [v for v in table.attribute(key).values if v is not None and rule.holds(v, rule.right) == among]
    values = tuple(sorted({*written, *spelt}))
    return [Requirement(label, "In" if among else "NotIn", values) for label in labels]


def _is_legal(requirement: Requirement) -> bool:
    return names.is_label_key(requirement.key) and all(map(names.is_label_value, requirement.values))
