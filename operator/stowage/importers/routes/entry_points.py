"""Tells public entry points from those that may be internal, and finds the middlewares that a file puts on them."""

import re
from collections.abc import Iterator

from stowage.importers.findings import Place
from stowage.importers.routes.sources import Label

# What Traefik's Helm chart calls its entry points.
CHART_NAMES = {"http": "web", "https": "websecure"}

_USUAL_NAMES = {
    **dict.fromkeys(("web", "http", "webinsecure", "insecure"), "http"),
    **dict.fromkeys(("websecure", "https", "websecured", "secure"), "https"),
}
_MIDDLEWARES = re.compile(
    r"""(?:--|traefik_)entrypoints[._]([\w-]{1,63})[._]http[._]middlewares["' ]*[=:]["' ]*([^\s"'\]]+)""", re.IGNORECASE
)


def usual_scheme(name: str) -> str | None:
    """Return http or https for a name that public entry points usually have, such as `web` or `web-secure`."""
    return _USUAL_NAMES.get(re.sub("[-_]", "", name.lower()))


def middlewares_in(text: str, file: str) -> Iterator[Label]:
    """Yield each entry point's middlewares from Traefik's flags and variables.

    This reads the file's text, because Traefik is usually skipped, and what is skipped need not convert.
    """
    for number, line in enumerate(text.split("\n") if _MIDDLEWARES.search(text) else (), start=1):
        for match in _MIDDLEWARES.finditer(re.split(r"(?:^|\s)(?:#|//)", line, maxsplit=1)[0]):
            yield Label(match[1].lower(), match[2], Place(file, number))
