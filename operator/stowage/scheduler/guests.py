"""Guests: pods of other controllers that name Stowage as their scheduler.

Their owner says what should run, so only the placing half of the engine is used. Stowage binds them, or says why it
cannot. It never creates, stops or preempts one, and none preempts.
"""

import zlib
from collections.abc import Callable
from functools import lru_cache

import yaml

from stowage.api import names
from stowage.api.base import InvalidSpec, validate
from stowage.api.names import Json
from stowage.api.template import USE_A_CLAIM
from stowage.api.workloads import JobRules
from stowage.cluster.snapshot import Snapshot
from stowage.model.pod import Pod
from stowage.model.record import Record
from stowage.model.workloads.manifests import PodFactory
from stowage.model.workloads.spec import Spec
from stowage.model.workloads.translate import translate
from stowage.model.workloads.workload import Workload
from stowage.scheduler.context import Context, unlimited
from stowage.scheduler.placement.allocate import allocate
from stowage.scheduler.placement.draft import Draft
from stowage.scheduler.placement.result import Placements
from stowage.scheduler.plan import PendingPod, Plan, WantedPod

_LONGEST_RULES = 8192
_DEEPEST = 10
_LOWEST_PRIORITY = 1
_GROUP = "pods"


def is_guest_owner(key: str) -> bool:
    """Whether this names the guests of one owner (`Pod.controller`), rather than a workload by its UID."""
    return "/" in key


def evaluate_guests(snapshot: Snapshot, owner_key: str, now: float, time_left: Callable[[], float] = unlimited) -> Plan:
    namespace = owner_key.partition("/")[0]
    pods = [pod for pod in snapshot.pods.owned_by(namespace, owner_key) if not pod.deleting and not pod.finished]
    pods.sort(key=lambda pod: (pod.created, pod.name))
    name = pods[0].name if pods else ""
    workload = Workload("Pod", namespace, name, owner_key, 0, 0.0, False, {}, None, {}, False, "", (), {})
    wants, refused = [], []
    for index, pod in enumerate(pods):
        if pod.node:
            continue
        spec = _read_rules(pod.guest or "")
        if isinstance(spec, str) or _unsupported(pod):
            problem = spec if isinstance(spec, str) else _unsupported(pod)
            refused.append(PendingPod(_want(workload, _spec({}), index, pod), problem))
        else:
            wants.append(_want(workload, spec, index, pod))
    if not wants:
        return Plan(workload, waiting=refused)
    draft = Draft(snapshot, workload, _LOWEST_PRIORITY)
    draft.slots[_GROUP] = {index: pod.node for index, pod in enumerate(pods) if pod.node}
    draft.counts[_GROUP] = len(pods)
    placed = allocate(Context(snapshot, workload, now, time_left), draft, wants)
    waiting = refused + placed.waiting + _also_waiting(placed, wants)
    return Plan(workload, place=placed.place, waiting=waiting, blocked=placed.blocked, holds=placed.holds)


def _unsupported(pod: Pod) -> str:
    if pod.shape.inline_disks:
        return f"spec.volumes: {pod.shape.inline_disks[0].kind}: {USE_A_CLAIM}"
    if pod.shape.gang_field:
        return f"spec.{pod.shape.gang_field}: gang scheduling is not supported"
    return "spec.resourceClaims: Stowage does not allocate devices" if pod.shape.uses_devices else ""


def _also_waiting(placed: Placements, wants: list[WantedPod]) -> list[PendingPod]:
    """Return the guests that `allocate` would have stopped. Stowage cannot create one again, so all keep waiting."""
    settled, waiting = {item.want.name for item in placed.place + placed.waiting}, []
    for want in wants:
        if want.pod and want.name not in settled and placed.blocked:
            blocked = next((item for item in placed.blocked if item.shape == want.pod.shape), placed.blocked[0])
            waiting.append(PendingPod(want, blocked.message))
    return waiting


def _want(workload: Workload, spec: Spec, index: int, pod: Pod) -> WantedPod:
    # The version is what tells factories apart, and an owner's pods may differ in their rules.
    factory = PodFactory(workload, spec, spec.groups[0], version=zlib.crc32((pod.guest or "").encode()))
    return WantedPod(factory, Record(_GROUP, index), pod.name, pod=pod)


def _spec(rules: Json) -> Spec:
    stand_in = {"name": _GROUP, "template": {"spec": {"containers": [{"name": "guest"}]}}}
    return translate("Job", _GROUP, {**rules, "priority": _LOWEST_PRIORITY, "groups": [stand_in]}).spec


@lru_cache(maxsize=256)
def _read_rules(text: str) -> Spec | str:
    """Return the rules of a placement annotation, or what is wrong with them."""
    where = f"annotation {names.PLACEMENT_ANNOTATION}"
    if len(text) > _LONGEST_RULES:
        return f"{where}: longer than the limit of {_LONGEST_RULES} characters"
    try:
        if problem := _costly_syntax(text):
            return f"{where}: {problem}"
        rules = yaml.safe_load(text) or {}
        validate(JobRules, rules, root="")
        return _spec(rules)
    except (yaml.YAMLError, ValueError) as error:
        return f"{where}: not YAML: {' '.join(str(error).split())[:300]}"
    except InvalidSpec as error:
        return f"{where}: {str(error).lstrip(': ')}"


def _costly_syntax(text: str) -> str:
    """Refuse deep nesting and aliases. Any pod can hold this text, and they would make parsing slow."""
    depth = 0
    for event in yaml.parse(text):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > _DEEPEST:
            return f"nested more than {_DEEPEST} levels deep"
        if isinstance(event, yaml.AliasEvent):
            return "YAML aliases are not allowed"
    return ""
