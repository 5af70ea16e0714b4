"""Derives legal Kubernetes names from the names in Nomad and Swarm files."""

import hashlib
import re
import unicodedata
from collections.abc import Iterable

MAX_NAME = 63
MAX_PORT_NAME = 15


def legal_name(text: str, limit: int = MAX_NAME) -> str:
    """Make a DNS label that starts with a letter, which every kind accepts. `My_App` becomes `my-app`."""
    letters = "".join(c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))
    name = re.sub(r"[^a-z0-9]+", "-", letters.lower()).strip("-")
    if re.fullmatch(r"[a-z]([-a-z0-9]*[a-z0-9])?", text) and limit > MAX_PORT_NAME:
        name = text  # A legal name keeps two dashes in a row, which only port names forbid.
    if not name[:1].isalpha():
        name = f"x-{name}".rstrip("-")
    loses_letters = any(character.isalnum() and not character.isascii() for character in letters)
    return _with_digest(name, text, limit) if len(name) > limit or loses_letters else name


def legal_names(texts: Iterable[str], limit: int = MAX_NAME) -> dict[str, str]:
    """Give each text a different legal name, whatever their order. A text that is already legal keeps its name."""
    wanted: dict[str, list[str]] = {}
    for text in dict.fromkeys(texts):
        wanted.setdefault(legal_name(text, limit), []).append(text)
    names = {}
    for name, clashing in sorted(wanted.items()):
        for text in sorted(clashing):
            unique, salt = name, text
            if len(clashing) > 1 and text != name:
                while unique in wanted:
                    unique, salt = _with_digest(name, salt, limit), salt + "\0"
                wanted[unique] = [text]
            names[text] = unique
    return names


def digest(content: str | bytes, length: int = 6) -> str:
    data = content.encode(errors="backslashreplace") if isinstance(content, str) else content
    return hashlib.sha256(data).hexdigest()[:length]


def _with_digest(name: str, text: str, limit: int) -> str:
    return f"{name[: limit - 7].rstrip('-')}-{digest(text)}"
