"""The claims of `volumeClaimTemplates`: which to create, adopt, mark or grow, and which belong to another workload."""

from collections.abc import Iterable, Iterator

from stowage.api import names, volumes
from stowage.api.names import Json
from stowage.model.pod import Pod
from stowage.model.shape import ClaimUse
from stowage.model.storage import Claim, class_of, read_claim
from stowage.model.workloads.claim_names import SlotClaim
from stowage.model.workloads.manifests import PodFactory, claim_manifest
from stowage.model.workloads.naming import ClaimOwner
from stowage.model.workloads.slots import SlotId
from stowage.scheduler.context import Context
from stowage.scheduler.explanation import Rejection
from stowage.scheduler.plan import Blocked, ClaimChange, PlanWarning, Stop, WantedPod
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
                if not claim or claim.owner == owner or claim.name not in _own_names(factory, pod.record.slot):
                    continue
                if claim.owner is None:
                    unowned.setdefault(claim, owner)
                elif not conflict:
                    conflict = f"{pod.name} runs, but is not replaced: {_conflict(claim.name, claim.owner)}"
        texts = conflict, _other_writer_warning(context, group), _split_warning(group)
        warnings += [PlanWarning(text) for text in texts if text]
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
        owner, claims = want.factory.claim_owner, _own_names(want.factory, want.slot)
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
    stored, new = context.snapshot.claims(context.workload.namespace), dict[str, Json]()
    unowned: Adoptions = {}
    for want in _with_claims(wants):
        for claim in (claim for claim in want.factory.slot_claims(want.slot) if not claim.is_external):
            if (name := claim.name) not in stored:
                manifest = new.setdefault(name, claim_manifest(want.factory, claim.template, want.slot))
                if marks := claim.marks:
                    _merge_marks(manifest["metadata"].setdefault("annotations", {}), marks)
            elif stored[name].owner is None and claim.is_own:
                unowned.setdefault(stored[name], want.factory.claim_owner)
    return list(new.values()), unowned


def claims_to_mark(context: Context, groups: Iterable[GroupState], wants: Iterable[WantedPod]) -> list[ClaimChange]:
    """Return the records that claims lack of the slots that use them, or are about to."""
    stored, marks = context.snapshot.claims(context.workload.namespace), dict[str, dict[str, str]]()
    wanted = (claim for want in _with_claims(wants) for claim in want.factory.slot_claims(want.slot))
    for claim in (*(claim for group in groups for claim in _in_use(group)), *wanted):
        if claim.name in stored and (lacking := claim.marks):
            _merge_marks(marks.setdefault(claim.name, {}), lacking)
    return [ClaimChange(stored[name], annotations) for name, annotations in marks.items()]


def _with_claims(wants: Iterable[WantedPod]) -> list[WantedPod]:
    return [want for want in wants if want.factory.group.claim_templates]


def claims_to_grow(context: Context, groups: Iterable[GroupState]) -> tuple[list[ClaimChange], list[PlanWarning]]:
    """Return the claims that are smaller than their template, and a warning if their class cannot grow them."""
    snapshot, changes, warnings = context.snapshot, {}, dict[tuple[str, str], PlanWarning]()
    for group in (group for group in groups if group.spec.claim_templates):
        sizes = {template["metadata"]["name"]: read_claim(template).size for template in group.spec.claim_templates}
        if all(claim.size >= max(sizes.values()) for claim in group.factory.stored_claims.by_name.values()):
            continue
        for use in (use for slot in group.slots for use in group.factory.slot_claims(slot.id) if not use.is_external):
            claim, key = snapshot.claims(context.workload.namespace).get(use.name), use.template["metadata"]["name"]
            volume = snapshot.volumes.get(claim.volume) if claim and claim.bound and not claim.deleting else None
            if not (claim and volume) or max(claim.size, volume.size) >= sizes[key]:
                continue
            if use.is_own and claim.owner not in (None, group.factory.claim_owner):
                continue
            size = str(use.template["spec"]["resources"]["requests"]["storage"])
            storage_class = class_of(claim, snapshot.storage_classes)[1]
            if storage_class and storage_class.expands:
                changes[claim.name] = ClaimChange(claim, size=size)
            else:
                text = f"claim {claim.name} cannot grow to {size}: it has no StorageClass with allowVolumeExpansion"
                warnings.setdefault((group.name, key), PlanWarning(text))
    return list(changes.values()), list(warnings.values())


def may_share(context: Context, claim: SlotClaim, pod: Pod) -> bool:
    """Whether another workload's pod uses the claim on purpose. A pod of a deleted workload is waited for."""
    other = context.snapshot.owner_of(pod)
    if other is None:
        return False
    templates = (each for group in (other.spec.groups if other.spec else ()) for each in group.claim_templates)
    is_invited = any(context.workload.name in volumes.listed(each, volumes.SHARED_BY) for each in templates)
    return bool(claim.given_name) or other.name in claim.shared_by or is_invited


def _own_names(factory: PodFactory, slot: SlotId) -> list[str]:
    return [claim.name for claim in factory.slot_claims(slot) if claim.is_own]


def _in_use(group: GroupState) -> Iterator[SlotClaim]:
    """Yield the claims that the group's running pods have from the current version, unless all are plain."""
    if all(map(group.factory.stored_claims.is_plain, group.spec.claim_templates)):
        return
    for pod in (each.pod for each in group.allocations if each.pod.holds_room):
        mounted = {use.name for use in pod.shape.claims}
        yield from (claim for claim in group.factory.slot_claims(pod.record.slot) if claim.name in mounted)


def _merge_marks(marks: dict[str, str], more: dict[str, str]) -> None:
    records = {record for each in (marks, more) for record in each.get(volumes.USED_AS, "").split(",") if record}
    marks |= more | ({volumes.USED_AS: ",".join(sorted(records))} if records else {})


def _split_warning(group: GroupState) -> str:
    """Name a claim that holds a volume's data, while another claim stands for the same volume."""
    for claim in _in_use(group):
        if (claim.shared_by or claim.given_name) and (others := claim.others):
            return (
                f"claim {claim.name} keeps its own files, apart from those of {others[0]}: "
                "to make them one volume, copy the files into one claim and delete the other"
            )
    return ""


def _other_writer_warning(context: Context, group: GroupState) -> str:
    """Name a pod that writes to one of the group's claims and is not the workload's, if there is one.

    A StatefulSet's claims have no owner reference by default, so one that is scaled to 0 cannot be told from one
    that is gone. If it scales up after its claim was adopted, a warning is all that Stowage can do.
    """
    snapshot, namespace, owner = context.snapshot, context.workload.namespace, group.factory.claim_owner
    own_pods = {pod.name for pod in snapshot.pods_of(context.workload)}
    # An empty slot waits for the other writer, and has a warning of its own.
    awaited = {name for slot in group.slots if not slot.running for name in group.factory.claim_names(slot.id)}
    claims = (group.factory.slot_claims(slot.id) for slot in group.slots)
    writers = [
        (name, pod)
        for name, claim in snapshot.claims(namespace).items()
        if claim.owner == owner and name not in awaited
        for pod in snapshot.pods.using_claim(namespace, name)
        if pod.name not in own_pods and ClaimUse(name, writable=True) in pod.shape.claims
    ]
    used = {claim.name: claim for each in claims for claim in each} if writers else {}
    writers = [(name, pod) for name, pod in writers if not (name in used and may_share(context, used[name], pod))]
    if not writers:
        return ""
    name, other = min((name, pod.name) for name, pod in writers)
    danger = "two writers can corrupt its data"
    return f"claim {name} is written to by {other}, which is not a pod of this workload: {danger}"


def _conflict(claim: str, owner: ClaimOwner) -> str:
    mark = f"label {names.WORKLOAD_LABEL}" if owner.group else "ownerReferences"
    return (
        f"claim {claim} belongs to {owner}: give the entry in volumeClaimTemplates another name, "
        f"or remove the claim's {mark} to take its data over"
    )
