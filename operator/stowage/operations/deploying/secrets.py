"""Finds who uses a generated Secret, and the ones that nothing uses any more."""

import re
from collections.abc import Iterable

from stowage.api.names import Json
from stowage.model.redaction import fields_of
from stowage.operations.deploying.earlier import earlier_objects

_REFERENCES = (("secret", "secretName"), ("secretKeyRef", "name"), ("secretRef", "name"))


def secret_names(spec: Json) -> set[str]:
    return {str(field.value) for field in fields_of(spec) if field.path[-2:] in _REFERENCES}


def stem_of(name: str) -> str:
    """Return a Secret's name without the digest that a generated one ends in."""
    return re.sub(r"-[0-9a-f]{8,}$", "", name)


def texts_in(documents: Iterable[Json]) -> set[str]:
    """Return every text in the specs of these objects. A generated name is unique, so any mention of it is a use."""
    specs = [
        each.get("data") if each["kind"] == "ControllerRevision" else each.get("spec")
        for document in documents
        for each in (document, *(kept for entry in earlier_objects(document) for kept in entry.objects))
    ]
    return {field.value for field in fields_of(specs) if isinstance(field.value, str)}


def unused(secrets: Iterable[Json], users: Iterable[Json]) -> list[Json]:
    candidates = list(secrets)
    used = texts_in(users) if candidates else set()
    return [each for each in candidates if each["metadata"]["name"] not in used]
