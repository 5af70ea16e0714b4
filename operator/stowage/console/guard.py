"""Decides whom the server answers. It acts with the user's rights, so that is only the user's own page."""

import re
import secrets

from aiohttp import web
from aiohttp.typedefs import Handler

# Any port is accepted, so that the page can be reached through an SSH tunnel.
_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost)(:[0-9]+)?", re.IGNORECASE)
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


class Guard:
    def __init__(self) -> None:
        # The token goes in the path, not in a cookie, which a browser would also send to other users' ports.
        self.token = secrets.token_urlsafe(24)

    def protect(self, app: web.Application) -> None:
        app.middlewares.insert(0, self._check)
        app.on_response_prepare.append(_add_headers)

    @web.middleware
    async def _check(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        if not _OWN_HOST.fullmatch(request.headers.get("Host", "")):
            raise web.HTTPForbidden(text="This page is served only as 127.0.0.1 or localhost.")
        _, given, *rest = [*request.raw_path.split("/"), ""]
        if not secrets.compare_digest(given.encode(errors="replace"), self.token.encode()):
            raise web.HTTPForbidden(text="Open the whole address that `stowage ui` printed.")
        if len(rest) == 1:
            raise web.HTTPFound(f"/{self.token}/")
        # A link on another site may open the page. Nothing else is for other sites, even if they know the token.
        is_page = request.method == "GET" and request.path == f"/{self.token}/"
        if not (is_page or _is_from_own_page(request)):
            raise web.HTTPForbidden(text="Only the console's own page may ask this.")
        return await handler(request)


def _is_from_own_page(request: web.Request) -> bool:
    """Whether no other site made the request. Another port of this machine is another site.

    A program that is no browser sends neither header.
    """
    own = f"http://{request.headers['Host']}".lower()
    site, origin = request.headers.get("Sec-Fetch-Site", "none"), request.headers.get("Origin", own)
    # With the policy no-referrer, a browser may give the page's own origin as "null".
    return site == "same-origin" or (site == "none" and origin.lower() == own)


async def _add_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)
