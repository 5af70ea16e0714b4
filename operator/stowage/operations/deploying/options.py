"""Remembers how a workload was published and routed, so that a deploy without those flags changes neither."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import combinations
from typing import Any, NamedTuple

from stowage.api import names
from stowage.api.names import Json
from stowage.errors import StowageError
from stowage.importers.core_services import SERVICE_TYPES
from stowage.importers.options import ImportOptions, RouteForm, RouteOptions
from stowage.importers.publishing import PublishRule, Workload
from stowage.importers.routes.flags import check_options, choose_form
from stowage.model.traffic.transitions import Stored, annotation_of, container_ports
from stowage.model.workloads.workload import read_workload
from stowage.operations.deploying.inventory import Inventory, labels_of
from stowage.operations.deploying.ownership import applied_manifest, kind_and_name, objects_of
from stowage.operations.errors import InvalidInput
from stowage.operations.lookup import reference_of
from stowage.scheduler.traffic.services import Ports

_FLAGS = {
    "form": "--routes",
    "domain": "--route-domain",
    "gateway": "--gateway",
    "ingress_class": "--ingress-class",
    "issuer": "--issuer",
    "public_entry_points": "--public-entrypoint",
}
_TIED_TO_FORM = ("issuer", "ingress_class", "gateway", "form")


class DeployOptions(Stored):
    """In an annotation on the workload."""

    publish: list[str] | None = None  # None: as the types of its Services say.
    form: RouteForm | None = None
    domain: str | None = None
    gateway: str | None = None
    ingress_class: str | None = None
    issuer: str | None = None
    public_entry_points: tuple[str, ...] | None = None
    detected_form: RouteForm | None = None  # What `auto` last stood for, which a snapshot does not show.

    @property
    def routes(self) -> tuple[Any, ...]:
        return (*(getattr(self, field) for field in _FLAGS if field != "form"), self.form or self.detected_form)


class Recalled(NamedTuple):
    options: ImportOptions  # The given ones, completed.
    to_store: DeployOptions  # Without the rules for publishing, which depend on the workload.
    route_flags: list[str]  # Those that were remembered and not given.


def options_of(workload: Json) -> DeployOptions | None:
    return DeployOptions.decode(annotation_of(workload, names.OPTIONS_ANNOTATION))


def check_given(routes: RouteOptions) -> None:
    """Refuse flags that are wrong whatever is remembered."""
    values = {field: value for field, value in _given(routes).items() if value}
    if values.get("form") == "gateway" and "gateway" not in values:
        values["gateway"] = "remembered/one"
    check_options(RouteOptions(**values))


def check_namesakes(workloads: Sequence[Json], given: ImportOptions, inventory: Inventory) -> None:
    """Refuse to let a workload open the ports of its namesake in another namespace, as rules go by name."""
    if any(rule.service is None for rule in given.publish):
        return
    seen: dict[tuple[str, str], set[PublishRule]] = {}
    for workload in workloads:
        stored = inventory.stored(workload)
        rules = {rule for rule in _publish_rules(stored, inventory) if rule.kind != "cluster"} if stored else set()
        if seen.setdefault(kind_and_name(workload), rules) != rules:
            what = f"{reference_of(workload)} is published differently in two namespaces"
            raise InvalidInput(f"{what}; give --publish KIND, or run each file alone")


def recall(given: ImportOptions, stored: Sequence[Json], inventory: Inventory, has_traefik: bool | None) -> Recalled:
    """Complete the options from the stored workloads. `has_traefik` is None if the cluster's kinds are not known."""
    values = _given(given.routes)
    remembered = {field: _remembered(stored, field) for field in _FLAGS if field not in values}
    if values.get("form") == "auto":
        values["form"] = remembered["gateway"] = None
    values, remembered = ({field: value for field, value in each.items() if value} for each in (values, remembered))
    remembered = _compatible(remembered, values)
    flags = [
        f"{_FLAGS[field]} {each}"
        for field, value in remembered.items()
        for each in (value if isinstance(value, tuple) else [value])
    ]
    values = remembered | values
    if has_traefik is None:
        has_traefik = any(options.detected_form == "traefik" for options in filter(None, map(options_of, stored)))
    detected = choose_form(RouteOptions(**values), has_traefik)
    routes = replace(RouteOptions(**values), form=detected)
    rules = [rule for workload in stored for rule in _publish_rules(workload, inventory)]
    stacks = {labels_of(each).get(names.STACK_LABEL) for each in stored if each["kind"] == "Service"}
    # `plan` and `run` of a deployed stack's file must make what `stack deploy` makes.
    stack = given.stack or (stacks.pop() if len(stacks) == 1 else None)
    options = replace(given, publish=(*rules, *given.publish), routes=routes, stack=stack)
    return Recalled(options, DeployOptions(**values, detected_form=None if "form" in values else detected), flags)


def _given(routes: RouteOptions) -> dict[str, Any]:
    """Return the fields that the user gave. An empty value stands for none, and so forgets the remembered one."""
    values = {field: getattr(routes, field) for field in _FLAGS if getattr(routes, field) not in (None, ())}
    return {field: tuple(filter(None, value)) if isinstance(value, tuple) else value for field, value in values.items()}


def _compatible(remembered: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """Forget as little as is needed for the rest to go with the given flags, as after a change of form."""
    for count in range(len(_TIED_TO_FORM) + 1):
        for dropped in combinations(_TIED_TO_FORM, count):
            kept = {field: value for field, value in remembered.items() if field not in dropped}
            with suppress(StowageError):
                check_options(RouteOptions(**kept, **given))
                return kept
    return remembered


def _remembered(stored: Sequence[Json], field: str) -> Any:
    found = {getattr(options, field): each for each in stored if (options := options_of(each))}
    found.pop(None, None)
    if len(found) > 1:
        first, second = map(reference_of, list(found.values())[:2])
        raise InvalidInput(
            f"{first} and {second} were deployed with different {_FLAGS[field]}; give it, or run each file alone"
        )
    return next(iter(found), None)


def _publish_rules(workload: Json, inventory: Inventory) -> Iterator[PublishRule]:
    options, owner = options_of(workload), Workload(*kind_and_name(workload))
    if options is None or options.publish is None:
        yield from (replace(rule, remembered_for=owner) for rule in _rules_in_effect(workload, inventory))
    for text in (options and options.publish) or ():
        with suppress(StowageError):  # The annotation was edited by hand.
            yield replace(PublishRule.parse(text), remembered_for=owner)


def _rules_in_effect(workload: Json, inventory: Inventory) -> Iterator[PublishRule]:
    """Work the rules out from what is stored, for a workload that has no record of them."""
    is_job, name = workload["kind"] == "Job", workload["metadata"]["name"]
    kinds = {type_name: kind for kind, type_name in SERVICE_TYPES.items() if kind != "cluster"}
    is_open = False
    for service in objects_of(workload, inventory):
        # A type that a person has set is not Stowage's to remember. Applying leaves it alone.
        spec = applied_manifest(service)["spec"]
        if service["kind"] == "Service" and (kind := kinds.get(spec.get("type", ""))):
            stem = service["metadata"]["name"].removesuffix(f"-{kind}")
            if stem == service["metadata"]["name"]:
                is_open = True
                yield PublishRule(kind, stem if is_job else name)
            else:
                yield from (
                    PublishRule(kind, stem if is_job else name, _port(port, "port")) for port in Ports(spec).all
                )
    spec = None if is_job else read_workload(workload).spec
    for port in container_ports(spec.groups[0].template) if spec else ():
        # An unnamed one is an earlier release's `mode: host`, which the rule for its service opens again.
        if "hostPort" in port and ("name" in port or not is_open):
            yield PublishRule("hostport", name, _port(port, "hostPort"))


def _port(port: Json, key: str) -> str:
    return f"{port[key]}/{port.get('protocol', 'TCP').lower()}"
