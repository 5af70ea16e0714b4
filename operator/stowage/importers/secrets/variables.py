"""Converts a job or a stack so that the values of its secret variables appear only in Secrets.

The file is converted twice, with the real values and with masks in their place. The result is the masked conversion,
so it cannot hold a value, and its messages cannot quote one. Whatever differs in the real conversion goes into a
Secret, so the containers get exactly what they would have got. A difference that no Secret can carry is an error.
"""

import json
import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from stowage.api import names
from stowage.api.names import Json
from stowage.errors import StowageError
from stowage.importers.findings import Code, Finding, Place
from stowage.importers.options import ImportOptions
from stowage.importers.report import Imported, Origins
from stowage.importers.routes.sources import RoutedService
from stowage.importers.secrets.masks import Masks
from stowage.importers.secrets.passwords import warn_of_passwords
from stowage.importers.secrets.references import References

Convert = Callable[[ImportOptions, Origins], Imported]

_MAX_RETRIES = 10
_WHAT_CAN = "only a container's variables, command line and files can take it from a Secret"
_NEEDS_SHELL = "a check or a hook can take it from a Secret only in a shell's script, as with CMD-SHELL or sh -c"
_USERS = re.compile(
    r"traefik\.http\.middlewares\.[^.]+\.(basic|digest)auth\.users"
    r"|traefik\.([^.]+\.)?frontend\.auth\.(basic|(basic|digest)\.users)",
    re.IGNORECASE,
)


class _Exposed(Exception):
    """A value cannot be kept secret. `evidence` has the masks of the variables at fault, where they are known."""

    def __init__(self, cause: str, evidence: object = "") -> None:
        super().__init__(cause)
        self.evidence = f"{cause} {evidence}"


def convert_with_secrets(convert: Convert, options: ImportOptions, origins: Origins, used: set[str]) -> Imported:
    """Run an importer. The names of the variables that the file uses are added to `used`."""
    seen, earlier_origins = Masks(), dict(origins)
    real = _attempt(convert, replace(options, masks=seen), origins)
    places = {value.name: place for value, place in reversed(seen.uses.items())}
    used.update(places)
    required = places.keys() & {*options.secret_variables, *seen.sensitive}
    # Nobody asked to hide these, so failing to do so is only a warning.
    optional = (places.keys() & seen.secret_sources) - required
    notes: list[Finding] = []
    while hidden := required | optional:
        masks = Masks(hidden, seen.read_text)
        try:
            real = _combine(_attempt(convert, replace(options, masks=masks), dict(earlier_origins)), real, masks)
            break
        except _Exposed as exposed:
            blamed, cause = masks.names_in(exposed.evidence) or hidden, masks.describe(str(exposed))
            if not blamed & optional:
                raise StowageError(f"{' or '.join(sorted(blamed))} cannot be kept in a Secret: {cause}") from None
            for name in sorted(optional & blamed if len(notes) < _MAX_RETRIES else optional):
                optional.remove(name)
                what = f"{name} is the source of a secret, but its value is also written in clear: {cause}"
                notes.append(Finding(Code.NOTE, places[name], what))
    if isinstance(real, StowageError):
        raise real
    clear = {value: place for value, place in seen.uses.items() if value.name not in required | seen.secret_sources}
    labels = [label.value for service in real.routed for label in _without_users(service).labels]
    return replace(real, findings=[*real.findings, *notes, *warn_of_passwords(clear, real.objects, labels)])


def _attempt(convert: Convert, options: ImportOptions, origins: Origins) -> Imported | StowageError:
    try:
        return convert(options, origins)
    except StowageError as error:
        return error


def _combine(masked: Imported | StowageError, real: Imported | StowageError, masks: Masks) -> Imported | StowageError:
    if isinstance(masked, StowageError):
        if isinstance(real, StowageError) and masks.reveal(str(masked)) == str(real):
            return StowageError(masks.describe(str(masked))) if masks.names_in(str(masked)) else masked
        raise _Exposed(f"the conversion needs its value: {masked}")
    if isinstance(real, StowageError):
        where = re.search(r"^ *([^:\n]+):([0-9]{1,9}): ", str(real), re.MULTILINE)
        what = f"the value of {' or '.join(sorted(masks.hidden))} does not convert, although a plain word does"
        place = Place(where[1], int(where[2])) if where else Place("")
        return place.error(what, "the cause is not shown, as it may quote the value")
    if list(map(_without_users, masked.routed)) != list(map(_without_users, real.routed)):
        raise _Exposed(f"it would be written in a route; {_WHAT_CAN}", list(map(_without_users, masked.routed)))
    return replace(real, objects=_objects(masked, real, masks), findings=_findings(masked, real, masks))


def _without_users(service: RoutedService) -> RoutedService:
    """Blank the lists of users with their password hashes, which the routes keep in Secrets."""
    labels = (replace(each, value="") if _USERS.fullmatch(each.key.strip()) else each for each in service.labels)
    return replace(service, labels=tuple(labels))


def _objects(masked: Imported, real: Imported, masks: Masks) -> list[Json]:
    # JSON copies a part that two probes share twice, so that each can be rewritten.
    pairs = list(zip(*(json.loads(json.dumps(each.objects)) for each in (masked, real)), strict=False))
    if len(masked.objects) != len(real.objects):
        raise _Exposed(f"its value decides which objects there are; {_WHAT_CAN}")
    renamed: dict[str, str] = {}
    secrets: list[Json] = []
    for ours, theirs in pairs:
        if ours["kind"] == theirs["kind"] == "Secret" and ours["metadata"]["labels"] == theirs["metadata"]["labels"]:
            renamed[ours["metadata"]["name"]] = theirs["metadata"]["name"]
            ours |= theirs
    for ours, theirs in pairs:
        references = References(ours, masks)
        for template, other in zip(_templates(ours), _templates(theirs), strict=False):
            for source in (volume["secret"] for volume in template["spec"].get("volumes", ()) if "secret" in volume):
                source["secretName"] = renamed.get(source["secretName"], source["secretName"])
            references.rewrite(template, other)
        if ours != theirs:
            path, value = _first_difference(ours, theirs, "")
            where = f"{path} of the {ours['kind']} {ours['metadata']['name']}"
            raise _Exposed(f"it would be written in {where}; {_NEEDS_SHELL if '.exec.' in path else _WHAT_CAN}", value)
        secrets += references.secrets.values()
    return [*secrets, *(ours for ours, _ in pairs)]


def _templates(manifest: Json) -> list[Json]:
    if manifest["apiVersion"] != names.API_VERSION:
        return []
    return [group["template"] for group in manifest["spec"].get("groups", [manifest["spec"]])]


def _first_difference(masked: Any, real: Any, path: str) -> tuple[str, Any]:
    """Return the path at which two values differ, and what the masked one has there."""
    if isinstance(masked, dict) and isinstance(real, dict) and masked.keys() == real.keys():
        key = next(key for key in masked if masked[key] != real[key])
        return _first_difference(masked[key], real[key], f"{path}.{key}")
    if isinstance(masked, list) and isinstance(real, list) and len(masked) == len(real):
        at = next(at for at, item in enumerate(masked) if item != real[at])
        return _first_difference(masked[at], real[at], f"{path}[{at}]")
    return path.removeprefix("."), masked


def _findings(masked: Imported, real: Imported, masks: Masks) -> list[Finding]:
    """Return the real conversion's findings in the masked one's words."""

    def key(finding: Finding) -> tuple[Code, Place]:
        return finding.code, Place(finding.place.file, finding.place.line)

    wanted, worded = dict.fromkeys(map(key, real.findings)), set(map(key, masked.findings))
    findings = [
        replace(each, place=replace(each.place, path=path), what=what, fix=fix)
        for each in masked.findings
        if key(each) in wanted
        for path, what, fix in [map(masks.describe, (each.place.path, each.what, each.fix))]
    ]
    what = f"the value of {' or '.join(sorted(masks.hidden))} causes a finding that is not shown, as it may quote it"
    unworded = (each for each in wanted if each not in worded and each[0] is not Code.NOTE)
    return findings + [Finding(code, place, what) for code, place in unworded]
