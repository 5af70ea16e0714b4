"""Calls the API server with raw JSON. The typed client refuses legal fields and is ten times slower at parsing."""

import asyncio
import json
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Any, cast

import aiohttp
import orjson

from stowage.api.names import Json
from stowage.errors import StowageError
from stowage.kube.auth.credentials import Credentials, Target
from stowage.kube.session import signed_session

Params = Mapping[str, str]

JSON_PATCH = "application/json-patch+json"
MERGE_PATCH = "application/merge-patch+json"
STRATEGIC_PATCH = "application/strategic-merge-patch+json"
FIELD_MANAGER = "stowage"
_PAGE_SIZE = "500"


class ApiError(StowageError):
    """A call failed. `code` is the HTTP status, or 0 when no reply came."""

    def __init__(self, code: int, message: str, *, status: Json | None = None, retry_after: float = 0.0) -> None:
        super().__init__(message)
        self.code = code
        self.status = status or {}
        self.retry_after = retry_after

    @property
    def refused(self) -> bool:
        """Whether the server said no and wrote nothing. After any other failure the write may have landed."""
        return self.webhook_failed or (400 <= self.code < 500 and self.code != 408)

    @property
    def outdated(self) -> bool:
        """Whether the object is gone, has changed, or exists already: the caller's view of it is out of date."""
        return self.code in (404, 409)

    @property
    def webhook_failed(self) -> bool:
        """Whether an admission webhook gave no answer, so that the refusal says nothing about the object."""
        return self.code == 500 and "failed calling webhook" in str(self)

    @property
    def transient(self) -> bool:
        """Whether the same call may well succeed in a moment."""
        return self.code in (401, 429) or not self.refused


class Client:
    def __init__(self, credentials: Credentials) -> None:
        self.credentials = credentials
        self.namespace = credentials.namespace
        self.on_error: Callable[[ApiError], None] = lambda error: None
        self.session = signed_session(credentials)

    @asynccontextmanager
    async def stream(
        self,
        method: str,
        path: str,
        *,
        body: Any = None,
        params: Params | None = None,
        content_type: str = "application/json",
        timeout: aiohttp.ClientTimeout | None = None,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """Send a request, and yield the successful response with its body unread. Every failure is an ApiError."""
        try:
            async with self.session.request(
                method,
                self.credentials.server + path,
                params=params,
                data=None if body is None else _encode(body),
                headers={"Content-Type": content_type},
                timeout=timeout or aiohttp.ClientTimeout(sock_connect=10),
                allow_redirects=False,
            ) as response:
                if response.status >= 300:
                    raise await _error_of(response)
                yield response
        except ApiError as error:
            self.on_error(error)
            raise
        except (aiohttp.ClientError, TimeoutError, json.JSONDecodeError) as cause:
            detail = str(cause) or "timed out"
            lost = ApiError(0, f"no answer from the API server at {self.credentials.server}: {detail}")
            self.on_error(lost)
            raise lost from cause

    async def call(self, method: str, path: str, body: Any = None, *, timeout: float = 30.0, **options: Any) -> Json:
        """Send a request and decode the reply. `options` are those of `stream`."""
        limit = aiohttp.ClientTimeout(total=timeout, sock_connect=10)
        async with self.stream(method, path, body=body, timeout=limit, **options) as reply:
            return _decode(await reply.read())

    async def get(self, path: str) -> Json:
        return await self.call("GET", path)

    async def find(self, path: str, **options: Any) -> Json | None:
        try:
            return await self.call("GET", path, **options)
        except ApiError as error:
            if error.code == 404:
                return None
            raise

    async def create(self, path: str, body: Json, *, dry_run: bool = False) -> Json:
        return await self.call("POST", path, body, params=_write_params(dry_run))

    async def patch(self, path: str, body: Any, content_type: str = MERGE_PATCH, *, dry_run: bool = False) -> Json:
        return await self.call("PATCH", path, body, params=_write_params(dry_run), content_type=content_type)

    async def apply(self, path: str, body: Json, *, dry_run: bool = False) -> Json:
        """Apply on the server's side, and take over fields that others manage."""
        params = {**_write_params(dry_run), "force": "true"}
        return await self.call("PATCH", path, body, params=params, content_type="application/apply-patch+yaml")

    async def delete(self, path: str, *, uid: str = "") -> Json | None:
        """Delete an object. Return None if it, or the one with this UID, was already gone."""
        try:
            return await self.call("DELETE", path, {"preconditions": {"uid": uid}} if uid else {})
        except ApiError as error:
            if error.code == 404 or (error.code == 409 and "UID" in str(error)):
                return None
            raise

    async def pages(self, path: str, params: Params | None = None) -> AsyncIterator[Json]:
        """Yield one consistent listing, a page at a time. Items get their kind, which the server leaves out."""
        query = {**(params or {}), "limit": _PAGE_SIZE}
        while True:
            page = await self.call("GET", path, params=query)
            page["items"] = page.get("items") or []  # Kubernetes 1.30 leaves the key out for some kinds.
            kind = page["kind"].removesuffix("List")
            for item in page["items"]:
                item["apiVersion"], item["kind"] = page["apiVersion"], kind
            yield page
            if not (token := page["metadata"].get("continue")):
                return
            query["continue"] = token

    async def items(self, path: str, params: Params | None = None) -> list[Json]:
        return [item async for page in self.pages(path, params) for item in page["items"]]

    async def watch(
        self, path: str, version: str, params: Params | None = None, *, seconds: int = 300
    ) -> AsyncIterator[Json]:
        """Yield the events after `version`, until the server ends the stream, which it may do at any time."""
        query = {**(params or {}), "watch": "true", "resourceVersion": version}
        query |= {"allowWatchBookmarks": "true", "timeoutSeconds": str(seconds)}
        limit = aiohttp.ClientTimeout(total=seconds + 5, sock_connect=10)
        async with self.stream("GET", path, params=query, timeout=limit) as response:
            unfinished = b""
            async for chunk in response.content.iter_any():
                *lines, unfinished = (unfinished + chunk).split(b"\n")
                for line in lines:
                    event = _decode(line)
                    if event["type"] == "ERROR":
                        raise ApiError(event["object"].get("code", 500), event["object"].get("message", ""))
                    yield event
                await asyncio.sleep(0)  # A full buffer would otherwise keep the loop from everything else.


@asynccontextmanager
async def connect(target: Target) -> AsyncIterator[Client]:
    client = Client(await Credentials.load(target))
    try:
        yield client
    finally:
        await client.session.close()


def _decode(text: bytes) -> Json:
    try:
        return cast(Json, orjson.loads(text))
    except orjson.JSONDecodeError:
        return cast(Json, json.loads(text))  # The API server stores deeper nesting than orjson reads.


def _encode(body: Any) -> bytes:
    """Encode JSON byte for byte as Go does. The API server takes any other form of a revision's data for a change."""
    text = orjson.dumps(body, option=orjson.OPT_SORT_KEYS)
    for character in "<>&\u2028\u2029":
        text = text.replace(character.encode(), b"\\u%04x" % ord(character))
    return text


def _write_params(dry_run: bool) -> dict[str, str]:
    params = {"fieldManager": FIELD_MANAGER, "fieldValidation": "Strict"}
    return {**params, "dryRun": "All"} if dry_run else params


async def _error_of(response: aiohttp.ClientResponse) -> ApiError:
    text = await response.read()
    status: Json = {}
    with suppress(orjson.JSONDecodeError):
        status = body if isinstance(body := orjson.loads(text), dict) else {}
    message = status.get("message") or text.decode(errors="replace").strip()[:300] or f"HTTP {response.status}"
    wait = response.headers.get("Retry-After", "")
    return ApiError(response.status, message, status=status, retry_after=float(wait) if wait.isdigit() else 0.0)
