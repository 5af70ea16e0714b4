"""The claims of `volumeClaimTemplates`: which to create, which to adopt, and which belong to another workload."""

from collections.abc import Iterable

from stowage.api import names
from stowage.api.names import Json
from stowage.model.shape import ClaimUse
from stowage.model.storage import Claim
from stowage.model.workloads.manifests import PodFactory, claim_manifest
from stowage.model.workloads.naming import ClaimOwner
from stowage.scheduler.context import Context
from stowage.scheduler.explanation import Rejection
from stowage.scheduler.plan import Blocked, PlanWarning, Stop, WantedPod
from stowage.scheduler.state.group import GroupState

Adoptions = dict[Claim, ClaimOwner]


def check_running_pods(context: Context, groups: Iterable[GroupState]) -> tuple[Adoptions, list[PlanWarning]]:
    """Return the unowned claims that pods run on, and warnings about claims that are shared by mistake."""
    stored, warnings = context.snapshot.claims(context.workload.namespace), []
    unowned: Adoptions = {}
    for group in groups:
        if not group.spec.claim_templates:
            continue
        factory, owner, conflict = group.factory, group.factory.claim_owner, ""
        for pod in (each.pod for each in group.allocations if each.pod.holds_room and not each.pod.deleting):
            for claim in (stored.get(use.name) for use in pod.shape.claims):
                if not claim or claim.owner == owner or claim.name not in factory.claim_names(pod.record.slot):
                    continue
                if claim.owner is None:
                    unowned.setdefault(claim, owner)
                elif not conflict:
                    conflict = f"{pod.name} runs, but is not replaced: {_conflict(claim.name, claim.owner)}"
        warnings += [PlanWarning(text) for text in (conflict, _other_writer_warning(context, group)) if text]
    return unowned, warnings


def without_conflicts(
    context: Context, wants: list[WantedPod], adopted: Adoptions
) -> tuple[list[WantedPod], list[Blocked], list[Stop]]:
    """Return the pods whose claims are their own or nobody's. The others are blocked, and their waiting pods stop."""
    stored = context.snapshot.claims(context.workload.namespace)
    planned = {claim.name: owner for claim, owner in adopted.items()}
    allowed, stops, blocked = [], [], []
    refused: dict[str, list[tuple[PodFactory, str]]] = {}  # By group.
    for want in wants:
        if not want.factory.group.claim_templates:
            allowed.append(want)
            continue
        owner, claims = want.factory.claim_owner, want.factory.claim_names(want.slot)
        owners = ((name, (stored[name].owner if name in stored else None) or planned.get(name)) for name in claims)
        if conflict := next((_conflict(name, other) for name, other in owners if other and other != owner), ""):
            refused.setdefault(owner.group, []).append((want.factory, conflict))
            stops += [Stop(want.pod, "waiting", conflict)] if want.pod else []
        else:
            planned.update(dict.fromkeys(claims, owner))
            allowed.append(want)
    for group, conflicts in refused.items():
        factory, message = conflicts[0]
        rejections, shape = (Rejection("volume", message, ()),), context.shape(factory)
        blocked.append(Blocked(group, len(conflicts), message, rejections, factory, shape, frozenset({"volume"})))
    return allowed, blocked, stops


def claims_for(context: Context, wants: Iterable[WantedPod]) -> tuple[list[Json], Adoptions]:
    """Return the claims to create for these pods, and the unowned ones to adopt."""
    stored, new = context.snapshot.claims(context.workload.namespace), {}
    unowned: Adoptions = {}
    for want in wants:
        for template in want.factory.group.claim_templates:
            name = want.factory.claim_name(template, want.slot)
            if name not in stored:
                new[name] = claim_manifest(want.factory, template, want.slot)
            elif stored[name].owner is None:
                unowned.setdefault(stored[name], want.factory.claim_owner)
    return list(new.values()), unowned


def _other_writer_warning(context: Context, group: GroupState) -> str:
    """Name a pod that writes to one of the group's claims and is not the workload's, if there is one.

    A StatefulSet's claims have no owner reference by default, so one that is scaled to 0 cannot be told from one
    that is gone. If it scales up after its claim was adopted, a warning is all that Stowage can do.
    """
    snapshot, namespace, owner = context.snapshot, context.workload.namespace, group.factory.claim_owner
    own_pods = {pod.name for pod in snapshot.pods_of(context.workload)}
    # An empty slot waits for the other writer, and has a warning of its own.
    awaited = {name for slot in group.slots if not slot.running for name in group.factory.claim_names(slot.id)}
    writers = [
        (name, pod.name)
        for name, claim in snapshot.claims(namespace).items()
        if claim.owner == owner and name not in awaited
        for pod in snapshot.pods.using_claim(namespace, name)
        if pod.name not in own_pods and ClaimUse(name, writable=True) in pod.shape.claims
    ]
    if not writers:
        return ""
    name, other = min(writers)
    danger = "two writers can corrupt its data"
    return f"claim {name} is written to by {other}, which is not a pod of this workload: {danger}"


def _conflict(claim: str, owner: ClaimOwner) -> str:
    mark = f"label {names.WORKLOAD_LABEL}" if owner.group else "ownerReferences"
    return (
        f"claim {claim} belongs to {owner}: give the entry in volumeClaimTemplates another name, "
        f"or remove the claim's {mark} to take its data over"
    )
