"""Reads a namespace's ResourceQuotas and PodDisruptionBudgets."""

import re
from typing import NamedTuple

from stowage.api.names import Json
from stowage.api.units import pod_count
from stowage.model.requests import Resources, read_resources
from stowage.model.selectors import Requirement, Selector, read_selector
from stowage.model.shape import Shape


class Quota(NamedTuple):
    name: str
    hard: Resources
    used: Resources
    scopes: Selector

    def charges(self, shape: Shape) -> dict[str, int]:
        """Return how much of this quota a pod of this shape uses, under the quota's own keys."""
        if not all(scope.accepts(_scope_value(scope.key, shape)) for scope in self.scopes):
            return {}
        return {key: amount for key in self.hard if (amount := _charge(key, shape))}


class Budget(NamedTuple):
    name: str
    selector: Selector
    allowed: int
    min_available: int | str | None = None  # Here and in the next field, a string is a percentage.
    max_unavailable: int | str | None = None
    unready_evictable: bool = False  # Evicting a pod that is not ready needs no allowance, and uses none up.
    is_met: bool = False  # As many pods are healthy as it asks for.

    @property
    def terms(self) -> tuple[Selector, int | str | None, int | str | None]:
        return self.selector, self.min_available, self.max_unavailable

    @property
    def rule(self) -> str:
        if self.max_unavailable is None:
            return f"minAvailable: {self.min_available}"
        return f"maxUnavailable: {self.max_unavailable}"

    @property
    def reads_scale(self) -> bool:
        """Whether Kubernetes asks the pods' controller how many pods there should be."""
        return self.max_unavailable is not None or isinstance(self.min_available, str)

    def required(self, pods: int) -> int:
        """Return how many of that many pods must stay ready."""
        if self.max_unavailable is None:
            return pod_count(self.min_available or 0, pods)
        return max(0, pods - pod_count(self.max_unavailable, pods))


def read_quota(document: Json) -> Quota:
    spec, status = document.get("spec") or {}, document.get("status") or {}
    scopes = [Requirement(scope, "Exists") for scope in spec.get("scopes") or ()] + [
        Requirement(rule["scopeName"], rule["operator"], tuple(rule.get("values") or ()))
        for rule in (spec.get("scopeSelector") or {}).get("matchExpressions") or ()
    ]
    # Admission goes by the status, which follows the spec after a moment.
    hard = read_resources(status.get("hard") or spec.get("hard"))
    return Quota(document["metadata"]["name"], hard, read_resources(status.get("used")), tuple(scopes))


def read_budget(document: Json) -> Budget:
    spec, status = document.get("spec") or {}, document.get("status") or {}
    is_met = 0 < status.get("desiredHealthy", 0) <= status.get("currentHealthy", 0)
    return Budget(
        name=document["metadata"]["name"],
        selector=read_selector(spec.get("selector")),
        allowed=status.get("disruptionsAllowed", 0),
        min_available=_amount(spec, "minAvailable"),
        max_unavailable=_amount(spec, "maxUnavailable"),
        unready_evictable=is_met or spec.get("unhealthyPodEvictionPolicy") == "AlwaysAllow",
        is_met=is_met,
    )


def _amount(spec: Json, field: str) -> int | str | None:
    """Read a count or a percentage. It is checked here, as a budget in a user's file never met the API server."""
    amount = spec.get(field)
    if amount is None or isinstance(amount, int) or (isinstance(amount, str) and re.fullmatch(r"[0-9]+%", amount)):
        return amount
    raise ValueError(f"spec.{field}: {amount!r} is neither a whole number nor a percentage")


def _charge(key: str, shape: Shape) -> int:
    """Return a pod's use under one key of a quota. For an extended resource, only `requests.NAME` counts."""
    if key in ("pods", "count/pods"):
        return 1
    if key.startswith("requests."):
        return shape.requests.get(key.removeprefix("requests."), 0)
    amounts = shape.limits if key.startswith("limits.") else shape.requests
    return 0 if "/" in key else amounts.get(key.removeprefix("limits."), 0)


def _scope_value(scope: str, shape: Shape) -> str | None:
    if scope == "PriorityClass":
        return shape.priority_class or None
    best_effort = not any(name in amounts for name in ("cpu", "memory") for amounts in (shape.requests, shape.limits))
    within = {
        "Terminating": shape.has_deadline,
        "NotTerminating": not shape.has_deadline,
        "BestEffort": best_effort,
        "NotBestEffort": not best_effort,
        "CrossNamespacePodAffinity": shape.crosses_namespaces,
    }
    return "" if within.get(scope) else None
