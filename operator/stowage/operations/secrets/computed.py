"""Keeps the Secrets that hold templates' computed variables current, with the user's own rights."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from stowage.api.dispatch import PARENT_LABEL
from stowage.api.names import Json
from stowage.importers.secrets.computed import RECORD_ANNOTATION, Computation, computations_of, decoded
from stowage.kube.client import FIELD_MANAGER, ApiError, Client
from stowage.kube.resources import CONFIG_MAPS, SECRETS
from stowage.model.redaction import fields_of
from stowage.operations.api_errors import ignoring
from stowage.operations.deploying.inventory import labels_of
from stowage.operations.deploying.ownership import with_owners
from stowage.operations.errors import InvalidInput, NotFound, Refused
from stowage.operations.lookup import all_workloads, reference_of
from stowage.operations.manifests.merging import label_of
from stowage.operations.secrets.objects import STORE_LABEL, hiding, items_of, with_items
from stowage.operations.views import OnMessage

_STORE = "computed"
_ATTEMPTS = 5
_SOURCE = re.compile(r"(secret|configmap)/([a-z0-9][a-z0-9.-]*)")
_READS_ENV_FILES = (1, 35)


class Outcome(NamedTuple):
    secret: str
    changed: Json | None = None  # The Secret, if it has new variables.
    is_new: bool = False  # It had none before.
    has_failed: bool = False


async def write_for(client: Client, workloads: Iterable[Json], warn: OnMessage) -> None:
    """Write the Secrets that these workloads need. A workload that is stored becomes their owner."""
    for workload in workloads:
        namespace = workload["metadata"].get("namespace") or client.namespace
        for computation in _computations(workload):
            await _try_to_write(client, namespace, computation, [workload], warn)


async def write_before(client: Client, workloads: Iterable[Json], warn: OnMessage) -> None:
    """Write the Secrets before a deploy's pods need them. `write_for` comes afterwards, and reports the problems."""
    for workload in workloads:
        namespace, reference = workload["metadata"].get("namespace") or client.namespace, reference_of(workload)
        outcomes = [
            await _try_to_write(client, namespace, e, [workload], lambda _: None) for e in _computations(workload)
        ]
        if any(each.changed and not each.is_new for each in outcomes):  # `var compute` will find nothing to pass on.
            warn(
                f"a value that {reference} computes variables from has changed; pods that this does not replace "
                f"run with the old value until `stowage restart -n {namespace} {reference}`"
            )


async def renew(client: Client, changed: Collection[Json] | None, warn: OnMessage) -> list[Outcome]:
    """Renew the Secrets that are computed from these objects, or all for None.

    Those of earlier versions are renewed too, since the operator may revert to one.
    """
    query = {"labelSelector": f"{STORE_LABEL}={_STORE}"}
    found: dict[str, tuple[Computation, list[Json]]] = {}
    for workload in await all_workloads(client, client.namespace):
        for each in _computations(workload):
            found.setdefault(each.secret, (each, []))[1].append(workload)
    with ignoring(403):  # Someone who may write only ConfigMaps is warned below, if a workload is concerned.
        for secret in await client.items(SECRETS.path(client.namespace), query):
            for each in decoded([(secret["metadata"].get("annotations") or {}).get(RECORD_ANNOTATION, "")]):
                found.setdefault(each.secret, (each, []))
    labels = set(map(label_of, changed or ()))
    return [
        await _try_to_write(client, client.namespace, computation, users, warn)
        for computation, users in found.values()
        if changed is None or not labels.isdisjoint(computation.stores.values())
    ]


async def check_env_files(client: Client, workloads: Iterable[Json]) -> None:
    """Refuse a converted job whose pods this cluster would refuse, as its kubelets read no variables from files."""
    for workload in workloads:
        if any("fileKeyRef" in field.path for field in fields_of(workload["spec"])):
            version = (await client.get("/version"))["gitVersion"]
            if tuple(map(int, re.findall("[0-9]+", version)[:2])) < _READS_ENV_FILES:
                raise InvalidInput(
                    f"{reference_of(workload)} has an env template that only its pod can compute. On Kubernetes "
                    f"{version}, its task must name the image's ENTRYPOINT in entrypoint, and its CMD in args"
                )


def _computations(workload: Json) -> Iterator[Computation]:
    """Yield a workload's computations. It may come from a file, and not be valid."""
    match workload:
        case {"spec": {"groups": list(groups)}}:
            for group in groups:
                match group:
                    case {"template": {"metadata": {"annotations": dict()}} as template}:
                        yield from computations_of(template)


async def _try_to_write(
    client: Client, namespace: str, computation: Computation, users: Sequence[Json], warn: OnMessage
) -> Outcome:
    """`users` are the workloads that name it now."""
    subject = f"the task {computation.task} of {reference_of(users[0]) if users else 'an earlier version'}"
    try:
        return await _write(client, namespace, computation, users, lambda why: warn(f"{subject} {why}"))
    except (ApiError, InvalidInput, Refused) as error:
        fix = f"mend that, and run `stowage var compute -n {namespace}`"
        warn(f"the variables of {subject} cannot be computed, so {computation.secret} stays as it is: {error}; {fix}")
        return Outcome(computation.secret, has_failed=bool(users))


async def _write(
    client: Client, namespace: str, computation: Computation, users: Sequence[Json], warn: OnMessage
) -> Outcome:
    from stowage.operations.secrets.computing import compute  # It loads the renderer, which is slow.

    path = SECRETS.path(namespace, computation.secret)
    # A dispatched Job uses the Secret of its parent.
    owners = [each for each in users if "uid" in each["metadata"] and PARENT_LABEL not in labels_of(each)]
    for _ in range(_ATTEMPTS):
        # Reading the Secret first makes the write fail if someone has computed it from newer values meanwhile.
        stored = await client.find(path)
        before, objects = items_of(stored) if stored else {}, await _read_sources(client, namespace, computation)
        try:
            items = compute(computation, objects)
        except NotFound as error:
            items = {}
            if users:
                warn(f"is {error}, so its new pods cannot start")
        document = with_owners(with_items(stored or _new_secret(computation), items), owners)
        if (stored and (items, document["metadata"]) == (before, stored["metadata"])) or not (stored or users):
            return Outcome(computation.secret)
        try:
            with hiding(items | before):
                if stored:
                    after = await client.call("PUT", path, document, params={"fieldManager": FIELD_MANAGER})
                else:
                    after = await client.create(SECRETS.path(namespace), document)
            return Outcome(computation.secret, after if items and items != before else None, not before)
        except ApiError as error:
            if error.code != 409:
                raise
    raise Refused("others keep changing it")


async def _read_sources(client: Client, namespace: str, computation: Computation) -> dict[str, dict[str, bytes]]:
    objects = {}
    for match in filter(None, map(_SOURCE.fullmatch, computation.stores.values())):
        if found := await client.find((SECRETS if match[1] == "secret" else CONFIG_MAPS).path(namespace, match[2])):
            objects[match[0]] = items_of(found)
    return objects


def _new_secret(computation: Computation) -> Json:
    annotations = {RECORD_ANNOTATION: computation.encode()}
    metadata = {"name": computation.secret, "labels": {STORE_LABEL: _STORE}, "annotations": annotations}
    return {"apiVersion": "v1", "kind": "Secret", "metadata": metadata}
