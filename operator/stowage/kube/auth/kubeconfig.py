"""Finds and merges kubeconfig files, and chooses a context, as kubectl does.

The client library's own merge lets the last file choose the context, and fails on an empty file.
"""

import os
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

import yaml

from stowage.errors import StowageError
from stowage.kube.auth.kubeconfig_schema import Cluster, Context, Document, Section, User, warn_of_keys

S = TypeVar("S", bound=Section)


class Choice(NamedTuple):
    """One context, with its cluster and its user."""

    name: str
    namespace: str
    cluster: Cluster
    user: User


class _Entry(NamedTuple):
    file: str
    value: dict[str, Any]


class _Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """Reads a date as text, as kubectl does."""


_Loader.add_constructor("tag:yaml.org,2002:timestamp", _Loader.construct_yaml_str)


def existing_files(listed: str) -> list[str]:
    """Return the files of a list such as KUBECONFIG. `~` is expanded only if kubectl, which does not, finds none."""
    names = list(dict.fromkeys(listed.split(os.pathsep)))
    return list(filter(os.path.exists, names)) or list(filter(os.path.exists, map(os.path.expanduser, names)))


def choose(files: Sequence[str], context_name: str | None) -> Choice:
    """Merge the files and return one context. The first file to set the current context, or an entry, wins."""
    entries: dict[tuple[str, str], _Entry] = {}
    for file in files:
        document = _read(file)
        context_name = context_name or document.current_context
        entries = _entries_of(file, document) | entries
    listed = os.pathsep.join(files)

    def section(model: type[S], kind: str, name: str) -> S:
        if not (entry := entries.get((kind, name))):
            known = ", ".join(sorted(each for of, each in entries if of == kind)) or "none"
            raise StowageError(f"cannot use the kubeconfig {listed}: it has no {kind} {name!r}; it has: {known}")
        where = f"cannot use the kubeconfig {entry.file}: {kind} {name!r}"
        warn_of_keys(entry.value.keys() - {"name", kind}, f"list of {kind}s, beside `{kind}:`")
        return model.read(entry.value.get(kind) or {}, where, os.path.dirname(os.path.abspath(entry.file)))

    if not context_name:
        raise StowageError(f"cannot use the kubeconfig {listed}: it has no current-context; pass --context")
    context = section(Context, "context", context_name)
    cluster = section(Cluster, "cluster", context.cluster)
    # A context for `kubectl proxy` needs no user, and often names one that does not exist.
    anonymous = not context.user or (cluster.server.startswith("http:") and ("user", context.user) not in entries)
    user = User.read({}, "") if anonymous else section(User, "user", context.user)
    return Choice(context_name, context.namespace or "default", cluster, user)


def _read(file: str) -> Document:
    where = f"cannot use the kubeconfig {file}"
    try:
        # From a stream, so that a syntax error does not quote the line, which may hold a secret.
        with open(file, "rb") as stream:
            content = yaml.load(stream, _Loader)
    except (OSError, ValueError, yaml.YAMLError) as error:
        raise StowageError(f"{where}: {error}") from error
    return Document.read({} if content is None else content, where)


def _entries_of(file: str, document: Document) -> dict[tuple[str, str], _Entry]:
    entries: dict[tuple[str, str], _Entry] = {}
    for kind, values in (("context", document.contexts), ("cluster", document.clusters), ("user", document.users)):
        for value in values:
            if not isinstance(name := value.get("name"), str):
                raise StowageError(f"cannot use the kubeconfig {file}: every {kind} needs a name that is text")
            if (kind, name) in entries:
                raise StowageError(f"cannot use the kubeconfig {file}: it has two {kind}s named {name!r}")
            entries[kind, name] = _Entry(file, value)
    return entries
