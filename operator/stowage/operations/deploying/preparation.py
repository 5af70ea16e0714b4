"""Works out all that a deploy does beyond applying its manifests. `plan` and `run` share this, and it does no I/O."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import Literal, NamedTuple

from stowage.api import names
from stowage.api.names import Json
from stowage.api.scaling import autoscaled
from stowage.importers.sharing import recorded_shares
from stowage.kube.resources import AUTOSCALERS, CORE_SERVICES, REVISIONS, SECRETS, WORKLOADS
from stowage.model.traffic.routes import is_route
from stowage.model.traffic.transitions import (
    Pending,
    Transition,
    owners_of,
    ports_digest,
    workload_labelled,
)
from stowage.model.workloads.workload import read_workload
from stowage.operations.deploying import earlier, holding, others, secrets, sharing
from stowage.operations.deploying.inventory import (
    is_generated_policy,
    is_generated_secret,
    is_traffic,
    labels_of,
    namespace_of,
)
from stowage.operations.deploying.loading import Wanted
from stowage.operations.deploying.options import options_of
from stowage.operations.deploying.ownership import (
    claimant,
    deployed_objects,
    is_claimed_by,
    is_owned_by,
    kind_and_name,
    objects_of,
    with_owners,
)
from stowage.operations.deploying.reasons import replacement_reasons
from stowage.operations.deploying.route_rules import Rule, bypasses_guard, rules_of
from stowage.operations.lookup import reference_of
from stowage.operations.manifests.merging import Identity, identity_of, is_workload, label_of, merged
from stowage.scheduler.traffic.services import Ports

When = Literal["now", "afterRollout", "onPrune"]
_LONGEST_RECORD = 100 << 10  # With the last applied manifest, it must fit in an object's annotations.


class Removal(NamedTuple):
    document: Json
    when: When
    port: Json | None = None  # If only this port of a Service goes.
    transition: Transition | None = None  # To be recorded on the object.

    def __str__(self) -> str:
        port = f"port {self.port['port']}/{self.port['protocol']} of " if self.port else ""
        return port + label_of(self.document)


class Deploy:
    """`name` tells this deploy's records from those of any other. Without `prune`, a stack loses no workload."""

    def __init__(self, wanted: Wanted, name: str, prune: bool = False) -> None:
        self.wanted, self.warnings = wanted, list(wanted.warnings)
        self.manifests = [sharing.with_other_shares(e, wanted.complete, wanted.inventory) for e in wanted.manifests]
        self.removals: list[Removal] = []
        self.released: list[tuple[Json, Json]] = []  # Objects that stay for another workload, each with its patch.
        self.reasons: dict[Identity, list[str]] = {}  # Why a workload's pods are replaced.
        self.annotations: dict[Identity, Json] = {}  # Of the workloads. None removes one.
        self.counts_without_hpa: dict[Identity, int] = {}  # Of the workloads whose HPA is removed.
        self.users: dict[Identity, list[Json]] = defaultdict(list)  # The workloads that are to own an object.
        self._name, self._inventory = name, wanted.inventory
        self._holds: dict[Identity, holding.Hold] = {}
        self._listed = set(map(identity_of, self.manifests))
        self._workloads = [e for e in self.manifests if is_workload(e) and kind_and_name(e) in wanted.complete]
        self._live = {identity_of(each): self._stored_objects(each) for each in self._workloads}
        self._remove_from_stack(prune)
        self._pruned = [each.document for each in self.removals if each.when == "now"]
        for workload in self._workloads:
            self._prepare(workload)
        for workload in self._workloads:
            self.annotations[identity_of(workload)] = self._annotations(workload)
        self._sweep_secrets(prune)
        self._own_policies()
        if self._workloads and CORE_SERVICES in self._inventory.forbidden:
            self.warnings.append("you may not list Services, so any that the files no longer have stay")

    def adjust(self, document: Json) -> Json:
        """Return what is to be stored, given what applying a manifest would store."""
        key = identity_of(document)
        if key in self.annotations:
            document = merged(document, {"metadata": {"annotations": self.annotations[key]}})
        if key not in self.users:
            return document
        if key in self._holds:
            document = self._holds[key].applied_to(document)
        else:
            document = merged(document, {"metadata": {"annotations": {names.TRANSITION_ANNOTATION: None}}})
        owners = filter(None, map(self._inventory.stored, self.users[key]))
        return with_owners(document, owners, former=self._workloads if is_traffic(document) else ())

    def has_nothing_to_protect(self, workload: Json) -> bool:
        """Whether a workload has never run and none of its routes leads to another, so that nothing has to wait."""
        objects = self._objects_for(workload)
        holds = (self._holds[identity_of(each)] for each in objects if identity_of(each) in self._holds)
        own = holding.ports_by_service(objects)
        borrows = any(backend.service not in own for hold in holds for backend in hold.backends)
        return not (borrows or _version_of(self._inventory.stored(workload)))

    def remover_of(self, stored: Json) -> tuple[str, str] | None:
        """Name the workload whose rollout a removal waits for. A shared Service may still name a deleted job."""
        claiming = (each for each in self._workloads if stored in self._live[identity_of(each)])
        return next(map(kind_and_name, claiming), None) or claimant(stored)

    def _objects_for(self, workload: Json) -> list[Json]:
        here = (each for each in self.manifests if is_traffic(each) and namespace_of(each) == namespace_of(workload))
        return [each for each in here if workload_labelled(each) == kind_and_name(workload)]

    def _stored_objects(self, workload: Json) -> list[Json]:
        """Only a job or a stack takes over what an earlier release made. Manifests may be spread over several runs."""
        found = objects_of(workload, self._inventory) if self._inventory.stored(workload) else []
        takes_over = self.wanted.complete[kind_and_name(workload)] is not None
        return [each for each in found if takes_over or is_owned_by(each, workload)]

    def _prepare(self, workload: Json) -> None:
        objects, stored = self._objects_for(workload), self._inventory.stored(workload)
        live = self._live[identity_of(workload)]
        used = secrets.texts_in([workload, *objects])
        for secret in filter(is_generated_secret, self.manifests):
            if namespace_of(secret) == namespace_of(workload) and secret["metadata"]["name"] in used:
                self.users[identity_of(secret)].append(workload)
        for manifest in objects:
            self.users[identity_of(manifest)] += self._sharers(manifest) or [workload, *self._other_claimant(manifest)]
        if stored and self.wanted.complete[kind_and_name(workload)]:
            self.reasons[identity_of(workload)] = replacement_reasons(stored, workload)
        self.warnings += others.overlaps(workload, objects, self._inventory)
        self._prepare_autoscaler(workload)
        self._hold_services(objects, live)
        self._hold_routes(objects, live, namespace_of(workload))
        self._remove_leftovers(workload, [each for each in live if identity_of(each) not in self._listed])

    def _sharers(self, manifest: Json) -> list[Json]:
        """Return the jobs that share a Service, if there are several."""
        if not (shares := recorded_shares(manifest)):
            return []
        self.warnings += sharing.exposure_warnings(manifest, self.wanted.complete)
        namespace = namespace_of(manifest)
        deployed = {kind_and_name(each): each for each in self._workloads if namespace_of(each) == namespace}
        found = (deployed.get(("Job", job)) or self._inventory.workload(namespace, "Job", job) for job in shares)
        return list(filter(None, found))

    def _prepare_autoscaler(self, workload: Json) -> None:
        """Let a Job own the HPA of its scaling block, and remove that once the block no longer asks for it."""
        key = ("autoscaling", AUTOSCALERS.kind, namespace_of(workload), workload["metadata"]["name"])
        stored = self._inventory.documents.get(key)
        if autoscaled(workload["metadata"].get("annotations")):
            if key in self._listed:
                self.users[key].append(workload)
        elif stored and key not in self._listed and is_owned_by(stored, workload):
            self.removals.append(Removal(stored, "now"))
            if "replicas" in workload["spec"]:
                self.counts_without_hpa[identity_of(workload)] = workload["spec"]["replicas"]

    def _other_claimant(self, manifest: Json) -> Iterator[Json]:
        """Yield the workload outside this deploy that has the object now. It stays one of its owners."""
        stored = self._inventory.stored(manifest)
        key = claimant(stored) if stored else None
        if (
            key
            and key not in self.wanted.complete
            and (other := self._inventory.workload(namespace_of(manifest), *key))
        ):
            name = "/".join(workload_labelled(manifest)).lower()
            self.warnings.append(f"{reference_of(other)} also has {label_of(manifest)}, which now leads to {name}")
            yield other

    def _hold_services(self, objects: list[Json], live: list[Json]) -> None:
        closed, wanted = holding.closed_ports(objects), {identity_of(e): e for e in objects if e["kind"] == "Service"}
        given_up = holding.node_ports_given_up(
            (each, wanted.get(identity_of(each)))
            for each in (*live, *filter(is_traffic, self._pruned))
            if each["kind"] == "Service" and (identity_of(each) in wanted or identity_of(each) not in self._listed)
        )
        for manifest in wanted.values():
            stored = self._inventory.stored(manifest)
            hold = holding.hold_service(manifest, stored, closed, self._name) if stored else None
            hold = holding.hold_node_ports(manifest, hold, given_up, self._name)
            if hold and len(hold.transition.encode()) > _LONGEST_RECORD:
                self.warnings.append(f"{label_of(manifest)} has too many ports to keep the old ones during the rollout")
            elif hold:
                self._holds[identity_of(manifest)] = hold
                held, staying = Ports(hold.spec).by_number, Ports(hold.transition.spec_after).by_number
                self.removals += [Removal(stored, "afterRollout", held[n]) for n in held if stored and n not in staying]

    def _hold_routes(self, objects: list[Json], live: list[Json], namespace: str) -> None:
        if routes := list(filter(is_route, objects)):
            # A route may also have moved here from another workload of the deploy.
            every = (each for found in self._live.values() for each in found if namespace_of(each) == namespace)
            old = rules_of(live + [each for each in every if identity_of(each) not in self._listed])
            ports = holding.ports_by_service(self._inventory.within(namespace))
            changing = {name for _, kind, home, name in self._holds if (kind, home) == ("Service", namespace)}
            for route in routes:
                if hold := holding.hold_route(route, old, ports, changing, self._name):
                    self._holds[identity_of(route)] = hold

    def _remove_leftovers(self, workload: Json, leftovers: list[Json]) -> None:
        objects = self._objects_for(workload)
        for stored in leftovers:
            if other := next(self._other_owners(stored, workload), None):
                self._release(stored, workload, other)
            elif self._cannot_wait(stored, workload, objects):
                self.removals.append(Removal(stored, "now"))
            else:
                transition = holding.removal(stored, rules_of(objects), holding.ports_by_service(objects), self._name)
                if pods := sharing.registering_group(stored, self._inventory.stored(workload)):
                    transition = transition.model_copy(update={"spec_after": transition.spec_after | pods})
                if len(transition.encode()) > _LONGEST_RECORD:
                    transition = transition.model_copy(update={"spec_before": {}, "spec_after": {}})
                self.removals.append(Removal(stored, "afterRollout", transition=transition))
        for stored in filter(is_traffic, self._inventory.within(namespace_of(workload))):
            unlisted = identity_of(stored) not in self._listed and is_owned_by(stored, workload)
            if unlisted and not is_claimed_by(stored, workload):
                self._release(stored, workload, None)

    def _cannot_wait(self, leftover: Json, workload: Json, objects: list[Json]) -> bool:
        """Whether the object would keep a port open or bypass a guard, or another workload has taken its requests."""
        if not is_route(leftover):
            spec = leftover.get("spec") or {}
            return holding.is_open(spec) and Ports(spec).by_number.keys() <= holding.closed_ports(objects)
        rules, own = rules_of([leftover]), {rule.route for rule in rules_of(objects)}
        taken = {rule.requests for rule in self._added_rules if rule.route not in own}
        has_moved = bool(rules) and all(rule.requests in taken for rule in rules)
        return has_moved or kind_and_name(workload) in self.wanted.withheld or bypasses_guard(rules, self._added_rules)

    @cached_property
    def _added_rules(self) -> list[Rule]:
        """Return the rules that are new, or whose guards have changed."""
        routes = [each for workload in self._workloads for each in self._objects_for(workload)]
        known = {rule.without_backend for rule in rules_of(filter(None, map(self._inventory.stored, routes)))}
        return [rule for rule in rules_of(routes) if rule.without_backend not in known]

    def _other_owners(self, stored: Json, workload: Json) -> Iterator[Json]:
        keys = ((each["kind"], each["name"]) for each in owners_of(stored))
        outside = (key for key in keys if key not in self.wanted.complete)
        return filter(None, (self._inventory.workload(namespace_of(workload), *key) for key in outside))

    def _release(self, stored: Json, workload: Json, heir: Json | None) -> None:
        patch: Json = {"ownerReferences": with_owners(stored, (), [workload])["metadata"].get("ownerReferences")}
        remaining = sharing.other_shares(stored, self.wanted.complete, self._inventory)
        if heir:
            patch["labels"] = dict(zip((names.KIND_LABEL, names.WORKLOAD_LABEL), kind_and_name(heir), strict=True))
        if heir and not remaining:
            self.warnings.append(f"{label_of(stored)} stays for {reference_of(heir)}; run its file to lead it there")
        self.released.append((stored, {"metadata": patch} | sharing.closing_patch(stored, remaining)))

    def _annotations(self, workload: Json) -> Json:
        key, objects = kind_and_name(workload), self._objects_for(workload)
        leaving = [e.document for e in self.removals if e.transition and is_claimed_by(e.document, workload)]
        changing = leaving + [each for each in objects if identity_of(each) in self._holds]
        annotations: Json = {names.TRANSITION_ANNOTATION: None}
        if changing and (spec := read_workload(workload).spec):
            pending = Pending(deploy=self._name, kinds=sorted({e["kind"] for e in changing}), ports=ports_digest(spec))
            annotations[names.TRANSITION_ANNOTATION] = pending.encode()
        if options := self.wanted.complete[key]:
            annotations[names.OPTIONS_ANNOTATION] = options.encode()
        if stored := self._inventory.stored(workload):
            annotations[names.EARLIER_OBJECTS_ANNOTATION] = self._earlier_objects(stored, workload, objects)
        return annotations

    def _earlier_objects(self, stored: Json, workload: Json, objects: list[Json]) -> str | None:
        outgoing, current = None, deployed_objects(stored, self._inventory)
        if {identity_of(e): e["spec"] for e in current} != {identity_of(e): e.get("spec") for e in objects}:
            # If the spec stays, the new objects are those of the version that runs.
            until = _version_of(stored) - (read_workload(stored).spec == read_workload(workload).spec)
            outgoing = earlier.Entry(until=until, objects=current, options=options_of(stored))
        revisions = (each for each in self._inventory.within(namespace_of(stored)) if each["kind"] == REVISIONS.kind)
        oldest = min((each["revision"] for each in revisions if is_owned_by(each, stored)), default=0)
        return earlier.record(earlier.earlier_objects(stored), outgoing, oldest)

    def _in_stack(self, document: Json) -> bool:
        return self.wanted.stack is not None and labels_of(document).get(names.STACK_LABEL) == self.wanted.stack

    def _remove_from_stack(self, prune: bool) -> None:
        """Remove the workloads that the stack no longer has, with their Services and routes."""
        for key, stored in self._inventory.documents.items():
            if key in self._listed or not self._in_stack(stored):
                continue
            belongs_to_one = is_traffic(stored) or is_generated_policy(stored)
            if is_workload(stored) or (belongs_to_one and claimant(stored) not in self.wanted.complete):
                self.removals.append(Removal(stored, "now" if prune else "onPrune"))

    def _own_policies(self) -> None:
        """Let each NetworkPolicy go with its workload, and remove those that a converted stack no longer has."""
        for workload in self._workloads:
            for policy in filter(
                is_generated_policy, (*self.manifests, *self._inventory.within(namespace_of(workload)))
            ):
                if (namespace_of(policy), workload_labelled(policy)) != (
                    namespace_of(workload),
                    kind_and_name(workload),
                ):
                    continue
                if identity_of(policy) in self._listed:
                    self.users[identity_of(policy)] = [workload]
                elif self.wanted.removes_policies:
                    self.removals.append(Removal(policy, "now"))

    def _sweep_secrets(self, prune: bool) -> None:
        """Remove the generated Secrets that no spec, kept version or route refers to."""
        if self._inventory.forbidden & {SECRETS, REVISIONS, *WORKLOADS.values()}:
            if any(map(is_generated_secret, self.manifests)) or prune:
                self.warnings.append("you may not list Secrets and versions, so Secrets that are no longer used stay")
            return
        pruned = list(filter(is_workload, self._pruned))
        for namespace in dict.fromkeys(map(namespace_of, self._workloads)):
            stored = self._inventory.within(namespace)
            candidates = [
                each
                for each in stored
                if each["kind"] == "Secret" and identity_of(each) not in self._listed and self._is_ours(each, prune)
            ]
            staying = [
                each
                for each in stored
                if not (is_workload(each) and identity_of(each) in self._listed)
                and not any(each is gone or workload_labelled(each) == kind_and_name(gone) for gone in pruned)
            ]
            users = [
                *staying,
                *map(self.adjust, filter(is_workload, self.manifests)),
                *filter(is_traffic, self.manifests),
            ]
            self.removals += [Removal(each, "now") for each in secrets.unused(candidates, users)]

    def _is_ours(self, secret: Json, prune: bool) -> bool:
        """A Secret without an owner may be another deploy's, whose workload is yet to be stored."""
        if not is_generated_secret(secret):
            return prune and self._in_stack(secret)
        return self._in_stack(secret) or any(is_owned_by(secret, each) for each in self._workloads)


def _version_of(workload: Json | None) -> int:
    return int(((workload or {}).get("status") or {}).get("version") or 0)
