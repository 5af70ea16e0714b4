"""Tells public entry points from those that may be internal. Files name entry points, but do not define them."""

import re

# What Traefik's Helm chart calls its entry points.
CHART_NAMES = {"http": "web", "https": "websecure"}

_USUAL_NAMES = {
    **dict.fromkeys(("web", "http", "webinsecure", "insecure"), "http"),
    **dict.fromkeys(("websecure", "https", "websecured", "secure"), "https"),
}


def usual_scheme(name: str) -> str | None:
    """Return http or https for a name that public entry points usually have, such as `web` or `web-secure`."""
    return _USUAL_NAMES.get(re.sub("[-_]", "", name.lower()))
