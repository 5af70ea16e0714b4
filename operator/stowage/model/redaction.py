"""Says which values of a Kubernetes object may hold a password, and takes them out of messages."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple

from stowage.api import names
from stowage.api.names import Json

Path = tuple[str, ...]  # An item of a list is "[0]" or "[name]".

HIDDEN = "(hidden)"
CONTAINER_LISTS = ("containers", "initContainers", "ephemeralContainers")
# Programs set these annotations to a fixed form, and scheduling reads many of them.
_SHOWN_ANNOTATIONS = (
    f"{names.GROUP}/",
    names.NODE_ATTRIBUTE_PREFIX,
    f"{names.DISK_DRIVER}/",
    f"sandbox.{names.GROUP}/",
    "cluster-autoscaler.kubernetes.io/",
    "karpenter.sh/",
    "kubernetes.io/description",
    "pv.kubernetes.io/",
    "storage.alpha.kubernetes.io/",
    "storageclass.beta.kubernetes.io/",
    "storageclass.kubernetes.io/",
    "volume.beta.kubernetes.io/",
    "volume.kubernetes.io/",
)
_DRIVER_OPTIONS = {("csi", "volumeAttributes"), ("flexVolume", "options")}
# The bounds keep the search linear in the length of the text.
_URL_USER = re.compile(r"""(?<=://)(?:[^\s/"':@]{0,256}:[^\s"']{0,512}|[^\s/"']{1,512})(?=@(?!sha256:))""")
_URL_QUERY = re.compile(r"""(://[^\s"'?]{1,1024}\?)[^\s"']+""")
# A shorter value that stands without quotes is too likely an ordinary word of the message.
_SHORTEST_UNQUOTED = 6


class Field(NamedTuple):
    path: Path
    holder: Any  # The mapping or list that has the value.
    key: str | int

    @property
    def value(self) -> Any:
        return self.holder[self.key]


def fields_of(value: Any, path: Path = ()) -> Iterator[Field]:
    """Yield each text, number and boolean, in an order that does not depend on the order of keys."""
    keys: Iterable[Any] = sorted(value, key=str) if isinstance(value, dict) else range(len(value))
    for key in keys:
        below = (*path, str(key) if isinstance(value, dict) else f"[{key}]")
        if isinstance(value[key], dict | list):
            yield from fields_of(value[key], below)
        elif value[key] is not None:
            yield Field(below, value, key)


def is_confidential(kind: str, path: Path) -> bool:
    """Whether the whole value at this path of an object must stay out of what Stowage prints."""
    if kind == "Secret" and path[0] in ("data", "stringData"):
        return True
    if kind == "StorageClass" and path[0] == "parameters":
        return True
    return is_environment_value(path) or is_option(path)


def is_environment_value(path: Path) -> bool:
    below = [path[at:] for at in range(2, len(path)) if path[at] == "env" and path[at - 2] in CONTAINER_LISTS]
    return any(not {"name", "valueFrom", "(order)"} & {*rest} for rest in below)


def is_option(path: Path) -> bool:
    """Whether this is free text that is handed to a program: an argument, header, annotation or mount option."""
    for at, (parent, key) in enumerate(pairwise(path), start=1):
        if (parent, key) == ("metadata", "annotations"):
            return not path[-1].startswith(_SHOWN_ANNOTATIONS)
        if (parent, key) in _DRIVER_OPTIONS:
            return True
        if key == "httpHeaders":
            return path[-1] != "name" or len(path) != at + 3
    return _is_command(path) or "mountOptions" in path


def _is_command(path: Path) -> bool:
    return any(
        key in ("command", "args") and any(earlier in CONTAINER_LISTS for earlier in path[:at])
        for at, key in enumerate(path)
    )


def without_credentials(value: Any, path: Path = ()) -> Any:
    """Hide the user, password and query of each URL in a text or a list, and the query of a probe's path."""
    if isinstance(value, list):
        return [without_credentials(item) for item in value]
    if not isinstance(value, str):
        return value
    if path[-2:] == ("httpGet", "path") and "?" in value:
        value = f"{value.partition('?')[0]}?{HIDDEN}"
    return _URL_QUERY.sub(rf"\1{HIDDEN}", _URL_USER.sub(HIDDEN, value))


def confidential_values(document: Json) -> set[str]:
    """Return the texts of an object that a message about it must not repeat."""
    values, shown = set(), set[str]()
    for field in fields_of({key: part for key, part in document.items() if key != "status"}):
        text, path = str(field.value), field.path
        is_program = path[-2:] == ("command", "[0]") and " " not in text
        if is_confidential(document.get("kind", ""), path) or without_credentials(text, path) != text:
            if isinstance(field.value, str) and not is_program:
                values.add(text)
        else:
            shown.update((text, *path))
    # A value that is also a name or part of an image is no secret, and a message may need it to make sense.
    public = "\n".join(shown)
    return commands_of(document) | {value for value in values if value not in public}


def commands_of(document: Json) -> set[str]:
    """Return each command line that has arguments, as the kubelet quotes it when a probe or a hook fails."""
    fields = fields_of({"spec": document.get("spec")})
    commands = (field.holder for field in fields if field.key == 0 and _is_command(field.path))
    return {line for command in commands if " " in (line := " ".join(map(str, command)))}


def without_values(message: str, values: Iterable[str]) -> str:
    """Hide these values in a message, and the credentials in its URLs."""
    for value in sorted(values, key=len, reverse=True):
        # Go escapes a value as JSON does, and its JSON also escapes what HTML would act on.
        escaped = json.dumps(value, ensure_ascii=False)[1:-1]
        for_html = re.sub("[<>&]", lambda found: f"\\u{ord(found[0]):04x}", escaped)
        for form in dict.fromkeys((for_html, escaped, value)):
            message = message.replace(f'"{form}"', HIDDEN)
            if len(value) >= _SHORTEST_UNQUOTED:
                message = message.replace(form, HIDDEN)
    return str(without_credentials(message))
