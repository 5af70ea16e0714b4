"""Redacts confidential values from a snapshot, in such a way that a plan can still tell whether a file changes them.

A template loses its values and gains digests over them. Elsewhere, each value is replaced by a digest of its own. A
file that is planned against such a snapshot gets the same treatment, so the two are equal exactly when the originals
were. Pods and statuses name their template by a digest too, and those are translated to match.
"""

import copy
import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

from stowage.api import names
from stowage.api.base import InvalidSpec
from stowage.api.names import LAST_APPLIED, Json
from stowage.importers.pods import FILE_ANNOTATION_PREFIX
from stowage.model import redaction
from stowage.model.record import decode_record
from stowage.model.redaction import CONTAINER_LISTS, HIDDEN, Field, fields_of, without_credentials, without_values
from stowage.model.workloads.spec import digest_of
from stowage.model.workloads.translate import translate
from stowage.operations.manifests.merging import is_workload, last_applied, outline

VALUES_DIGEST = "stowage.dev/hidden-values"
OPTIONS_DIGEST = "stowage.dev/hidden-options"
# The annotations that hold a template's digests, each with what it covers.
DIGESTS = {
    VALUES_DIGEST: "environment values or inline files",
    OPTIONS_DIGEST: "commands, arguments, headers, annotations or other hidden options",
}
_OWN_DIGEST = re.compile(r"\(hidden [0-9a-f]{16}\)")
_CONTAINER_FIELDS = ("name", "image", "resources", "ports", "restartPolicy")
_STATUS_LISTS = ("containerStatuses", "initContainerStatuses", "ephemeralContainerStatuses")
_WITH_OPTIONS = ("csi", "ephemeral", "flexVolume", "gitRepo")  # Volume sources that may hold a password.


def redact_all(documents: Collection[Json]) -> list[Json]:
    """Return the objects as a snapshot file holds them. Pods keep only the fields that scheduling reads."""
    values: defaultdict[str, set[str]] = defaultdict(set)  # By the workload's UID.
    for document in filter(_specs, documents):
        values[_workload_uid(document)] |= redaction.confidential_values(document)
    renamed: dict[str, str] = {}
    results = []
    for document in documents:
        own_values = values.get(_workload_uid(document), ())
        if document["kind"] == "Pod":
            results.append(_scheduling_fields(_without_apply_records(document), own_values))
            continue
        hidden = copy.deepcopy(_without_apply_records(document))
        _redact_in_templates(hidden, DIGESTS)
        _redact_outside_templates(hidden)
        _redact_in_messages(hidden, own_values)
        renamed.update(zip(_digests(document), _digests(hidden), strict=False))
        results.append(hidden)
    return [_rename_record(each, renamed) if each["kind"] == "Pod" else _rename_runs(each, renamed) for each in results]


def digests_in(documents: Iterable[Json]) -> set[str]:
    """Returns which of DIGESTS a snapshot uses. One from kubectl has none, and one from 0.1.0 only the first."""
    templates = (template for document in documents for template in _templates(document))
    return {name for template in templates for name in annotations_of(template).keys() & DIGESTS}


def redact_like(document: Json, stored: Json | None, digests: Collection[str]) -> Json:
    """Redact in a planned object what the snapshot redacts, so that it can be compared with the stored one."""
    document = copy.deepcopy(document)
    _redact_in_templates(document, digests)
    if stored and any(_OWN_DIGEST.fullmatch(str(field.value)) for field in fields_of(stored)):
        _redact_outside_templates(document)
    return document


def _redact_in_templates(document: Json, digests: Collection[str]) -> None:
    for template in _templates(document):
        wanted = set(digests) - annotations_of(template).keys()
        added = {}
        if VALUES_DIGEST in wanted and (places := list(_values(template))):
            added[VALUES_DIGEST] = digest_of([[label, holder[key]] for label, holder, key in places], 16)
            for _, holder, key in places:
                holder[key] = HIDDEN
        if OPTIONS_DIGEST in wanted and (options := list(_options(template))):
            added[OPTIONS_DIGEST] = digest_of([[field.path[-2:], field.value] for field, _ in options], 16)
            for field, replacement in options:
                field.holder[field.key] = replacement
        if added:
            annotations = {**annotations_of(template), **added}
            template["metadata"] = {**_mapping(template.get("metadata")), "annotations": annotations}


def _options(template: Json) -> Iterator[tuple[Field, Any]]:
    """Yields what is confidential besides environment values and files, each with what takes its place."""
    for field in fields_of(template):
        if field.path[-1].startswith(FILE_ANNOTATION_PREFIX) or "env" in field.path[3:4] or _is_disk(template, field):
            continue
        if redaction.is_option(field.path):
            # A template that is invalid for a value's type must stay so.
            yield field, HIDDEN if isinstance(field.value, str) else 0
        elif (shown := without_credentials(field.value, field.path)) != field.value:
            yield field, shown


def _redact_outside_templates(document: Json) -> None:
    in_templates = {id(field.holder) for template in _templates(document) for field in fields_of(template)}
    for field in fields_of(document):
        if id(field.holder) in in_templates or field.key == LAST_APPLIED or _OWN_DIGEST.fullmatch(str(field.value)):
            continue
        in_volume = field.path[:2] == ("spec", "volumes") and without_credentials(field.value) != field.value
        if (in_volume or redaction.is_confidential(document["kind"], field.path)) and not _is_disk(document, field):
            field.holder[field.key] = f"(hidden {digest_of([field.key, field.value], 16)})"


def _is_disk(pod: Json, field: Field) -> bool:
    """Whether this is an attribute of a sticky disk, which scheduling reads."""
    if field.path[-2:-1] != ("volumeAttributes",):
        return False
    sources = (_mapping(volume.get("csi")) for volume in _mappings(_mapping(pod.get("spec")).get("volumes")))
    disks = (csi for csi in sources if csi.get("driver") == names.DISK_DRIVER)
    return any(disk.get("volumeAttributes") is field.holder for disk in disks)


def _redact_in_messages(document: Json, values: Collection[str]) -> None:
    """Redact a workload's values where an error or the cause of a failure repeats them."""
    annotations = annotations_of(document)
    if values and names.ROLLOUT_ANNOTATION in annotations:
        rollout = json.loads(annotations[names.ROLLOUT_ANNOTATION])
        rollout["message"] = without_values(rollout.get("message", ""), values)
        annotations[names.ROLLOUT_ANNOTATION] = json.dumps(rollout)
    if (revert := _mapping(_mapping(document.get("data")).get("revert"))) and "cause" in revert:
        revert["cause"] = without_values(revert["cause"], values)
    for field in fields_of(_mapping(document.get("status"))):
        if field.key == "message":
            field.holder["message"] = without_values(field.value, values)


def _workload_uid(document: Json) -> str:
    metadata = document["metadata"]
    owner: Json = metadata if is_workload(document) else next(iter(metadata.get("ownerReferences") or ()), {})
    return str(owner.get("uid", ""))


def _specs(document: Json) -> list[Json]:
    if is_workload(document):
        return [_mapping(document.get("spec"))]
    data = _mapping(document.get("data")) if document["kind"] == "ControllerRevision" else {}
    return [spec for part in (data, _mapping(data.get("revert"))) if (spec := _mapping(part.get("spec")))]


def _templates(document: Json) -> list[Json]:
    groups = [group for spec in _specs(document) for group in (spec, *_mappings(spec.get("groups")))]
    return [template for group in groups if (template := _mapping(group.get("template")))]


def _values(template: Json) -> Iterator[tuple[str, Json, str]]:
    """Yield where each environment value and inline file is. An invalid template must not leak them either."""
    annotations = annotations_of(template)
    for key in sorted(annotations):
        if key.startswith(FILE_ANNOTATION_PREFIX):
            yield key, annotations, key
    for kind in CONTAINER_LISTS:
        for container in _mappings(_mapping(template.get("spec")).get(kind)):
            variables = container.get("env")
            if variables and _mappings(variables) != variables:
                yield "env", container, "env"
                continue
            for variable in variables or ():
                if variable.get("value") is not None:
                    yield str(variable.get("name")), variable, "value"


def _digests(document: Json) -> list[str]:
    owner: Json = next(iter(document["metadata"].get("ownerReferences") or ()), {})
    kind = document["kind"] if is_workload(document) else owner.get("kind", "")
    try:
        return [group.digest for spec in _specs(document) for group in translate(kind, "any", spec).spec.groups]
    except InvalidSpec:
        return []


def _without_apply_records(document: Json) -> Json:
    """Drop managedFields, and empty the last-applied annotation, which is a second copy of the values."""
    metadata = {key: value for key, value in document["metadata"].items() if key != "managedFields"}
    if LAST_APPLIED in annotations_of(document):
        metadata["annotations"] = metadata["annotations"] | {LAST_APPLIED: json.dumps(outline(last_applied(document)))}
    return document | {"metadata": metadata}


def _scheduling_fields(pod: Json, values: Collection[str]) -> Json:
    """Keep only the fields of a pod that scheduling reads. Only what changes is copied, as there are many pods."""
    annotations = {key: text for key, text in annotations_of(pod).items() if key.startswith(f"{names.GROUP}/")}
    spec = dict(pod["spec"])
    for kind in spec.keys() & CONTAINER_LISTS:
        spec[kind] = [{key: each[key] for key in _CONTAINER_FIELDS if key in each} for each in spec[kind]]
    if "volumes" in spec:
        spec["volumes"] = [copy.deepcopy(each) if each.keys() & _WITH_OPTIONS else each for each in spec["volumes"]]
        with_options = [each for each in spec["volumes"] if each.keys() & _WITH_OPTIONS]
        _redact_outside_templates({"kind": "Pod", "spec": {"volumes": with_options}})
    if (record := decode_record(annotations.get(names.RECORD_ANNOTATION, ""))) and record.cause:
        annotations[names.RECORD_ANNOTATION] = record._replace(cause=without_values(record.cause, values)).encode()
    status = dict(pod.get("status") or {})
    for kind in status.keys() & _STATUS_LISTS:
        status[kind] = list(map(_without_messages, status[kind]))
    return pod | {"metadata": pod["metadata"] | {"annotations": annotations}, "spec": spec, "status": status}


def _without_messages(container: Json) -> Json:
    """Redact a container's messages, which may quote any of its pod's values."""
    return container | {
        which: {name: state | {"message": HIDDEN} if "message" in state else state for name, state in states.items()}
        for which in ("state", "lastState")
        if (states := container.get(which))
    }


def _rename_record(pod: Json, renamed: Mapping[str, str]) -> Json:
    annotations = annotations_of(pod)
    if record := decode_record(annotations.get(names.RECORD_ANNOTATION, "")):
        template, run = _renamed(record.template, renamed), _renamed(record.run, renamed)
        annotations[names.RECORD_ANNOTATION] = record._replace(template=template, run=run).encode()
    return pod


def _rename_runs(document: Json, renamed: Mapping[str, str]) -> Json:
    if is_workload(document):
        for group in (document.get("status") or {}).get("groups") or ():
            for progress in filter(None, (group.get("progress"), *(group.get("overlapping") or ()))):
                progress["run"] = _renamed(progress["run"], renamed)
    return document


def _renamed(run: str, renamed: Mapping[str, str]) -> str:
    """Translate the digest in a run's name. A periodic run's name is the digest, a dash and its time."""
    digest, dash, tick = run.partition("-")
    return renamed.get(digest, digest) + dash + tick


def annotations_of(owner: Json) -> Json:
    return _mapping(_mapping(owner.get("metadata")).get("annotations"))


def _mapping(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def _mappings(value: Any) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []
