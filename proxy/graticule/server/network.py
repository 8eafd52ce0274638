"""Calls to an upstream. Whatever it answers is passed on; only its absence becomes our error."""

from __future__ import annotations

import asyncio
import os
import time
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from functools import cache
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp
from msgspec.structs import replace
from yarl import URL

from graticule.core.caches import LRU, SMALL_BYTES
from graticule.server import litellm_route
from graticule.server.access import Access
from graticule.server.client import CREDENTIALS, Client, Headers, is_local, is_loopback
from graticule.server.targets import check_provider, url_for
from graticule.server.upstream import Payload, Reply
from graticule.settings.routes import Route
from graticule.settings.schema import UpstreamSettings
from graticule.windows import reported_window, window_of
from graticule.wire import DIALECTS
from graticule.wire.chat import Chat
from graticule.wire.dialect import Dialect
from graticule.wire.document import Refusal, object_in
from graticule.wire.request import Request

_HOP_BY_HOP = {
    b"connection", b"keep-alive", b"proxy-authenticate", b"proxy-authorization", b"te", b"trailer",
    b"transfer-encoding", b"upgrade",
}  # fmt: skip
_NOT_SENT = _HOP_BY_HOP | {b"host", b"expect", b"accept-encoding"}
_NOT_RETURNED = _HOP_BY_HOP | {b"content-length", b"content-encoding"}
_CONNECT_SECONDS = 10
_ASKING_SECONDS = 2
_WINDOW_SECONDS = 300
_WORTH_ASKING = 256
"""A prompt of fewer tokens fits any window."""


class Network:
    def __init__(self, access: Callable[[], Access]) -> None:
        self._access = access
        self._session = aiohttp.ClientSession(
            # Many servers close an idle connection after five seconds, and a POST cannot safely be repeated.
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=4),
            cookie_jar=aiohttp.DummyCookieJar(),
            skip_auto_headers=("User-Agent", "Content-Type", "Accept"),
            max_field_size=65_536,
        )
        self._windows: LRU[tuple[str, str], tuple[int | None, float]] = LRU(SMALL_BYTES)

    async def close(self) -> None:
        await self._session.close()

    def call(
        self, upstream: UpstreamSettings, dialect: Dialect, client: Client, headers: Headers, body: Payload
    ) -> AbstractAsyncContextManager[Reply]:
        key = self._held_key(upstream, client)
        if upstream.provider:
            if not (client.endpoint and dialect.name == "chat") or not isinstance(body, bytes):
                raise Refusal(
                    "This upstream is a LiteLLM route, which serves Chat Completions only.",
                    None,
                    "unknown_url",
                    404,
                )
            plain = client.decoded(body) if b"content-encoding" in dict(headers) else body
            return litellm_route.call(upstream, key, client.key, plain, headers)
        check_provider(upstream.url, dialect, client.path)
        query = "&".join(pair for pair in client.query.split("&") if not (key and pair.startswith("key=")))
        url = url_for(_below(upstream), dialect, client.path) + (f"?{query}" if query else "")
        credentials = dialect.credentials(key, url) if key else {}
        return self._call(upstream, client.method, url, _outgoing(headers, credentials), body)

    def complete(
        self, upstream: UpstreamSettings, client_key: str | None, body: bytes
    ) -> AbstractAsyncContextManager[Reply]:
        """A Chat request of the proxy's own."""
        key = _own_key(upstream)
        if upstream.provider:
            return litellm_route.call(upstream, key, client_key, body)
        url, key = _below(upstream, "/chat/completions"), key or client_key
        headers = _outgoing(
            [(b"content-type", b"application/json")], Chat.credentials(key, url) if key else {}
        )
        return self._call(upstream, "POST", url, headers, body)

    def _held_key(self, upstream: UpstreamSettings, client: Client) -> str | None:
        if upstream.holds_key:
            self._access().to_upstream(client, upstream)
        return _own_key(upstream)

    async def window(self, route: Route, request: Request, client: Client) -> int | None:
        """Only a local server is asked, and only where the budget depends on a window that is unknown."""
        upstream, key = route.upstream, (route.upstream.url, request.model)
        if route.budget != "auto" or upstream.provider or request.tokens < _WORTH_ASKING:
            return None
        if not is_local(urlsplit(upstream.url).hostname or "") or window_of(request.model):
            return None
        window, asked_at = self._windows.get(key) or (None, 0.0)
        if time.time() - asked_at > _WINDOW_SECONDS:
            own = [(name, value) for name, value in client.headers if name in CREDENTIALS]
            url, held = _below(upstream, "/models"), self._held_key(upstream, client)
            headers = _outgoing(own, DIALECTS[request.dialect].credentials(held, url) if held else {})
            with suppress(Refusal):
                async with self._call(
                    replace(upstream, timeout=_ASKING_SECONDS), "GET", url, headers
                ) as reply:
                    window = reported_window(object_in(await reply.read()), request.model) or window
            self._windows.put(key, (window, time.time()))
        return window

    @asynccontextmanager
    async def _call(
        self,
        upstream: UpstreamSettings,
        method: str,
        url: str,
        headers: list[tuple[str, str]],
        body: Payload = None,
    ) -> AsyncIterator[Reply]:
        silence = upstream.timeout or 0
        host = urlsplit(upstream.url).netloc
        try:
            # Until the headers arrive, since an upstream that does not even read is silent too.
            async with asyncio.timeout(silence if isinstance(body, bytes) else None):
                response = await self._session.request(
                    method,
                    URL(url, encoded=True),
                    headers=headers,
                    data=_sliced(body) if isinstance(body, bytes) and len(body) > 1 << 20 else body,
                    allow_redirects=False,
                    proxy=_proxy_for(upstream.url),
                    timeout=aiohttp.ClientTimeout(
                        sock_connect=min(silence, _CONNECT_SECONDS), sock_read=silence
                    ),
                )
            async with response:
                returned = [(k.lower(), v) for k, v in response.raw_headers if k.lower() not in _NOT_RETURNED]
                yield Reply(response.status, returned, response.content.iter_any())
        except TimeoutError:
            raise Refusal(
                f"The upstream at {host} did not answer in time.", None, "upstream_timeout", 504
            ) from None
        except aiohttp.ClientError as error:
            cause = error.strerror if isinstance(error, OSError) and error.strerror else type(error).__name__
            raise Refusal(
                f"The upstream at {host} failed: {cause}.", None, "upstream_unreachable", 502
            ) from None


@cache
def _proxy_for(base_url: str) -> str | None:
    """The network's own proxy, from the usual variables."""
    parts = urlsplit(base_url)
    host = parts.hostname or ""
    return None if is_loopback(host) or proxy_bypass(host) else getproxies().get(parts.scheme)


async def _sliced(body: bytes) -> AsyncIterator[bytes]:
    for start in range(0, len(body), 1 << 18):
        yield body[start : start + (1 << 18)]


def _own_key(upstream: UpstreamSettings) -> str | None:
    if not upstream.api_key_env:
        return None
    if not (key := os.environ.get(upstream.api_key_env, "").strip()):
        message = f"The variable {upstream.api_key_env}, which should hold the upstream's key, is not set."
        raise Refusal(message, None, "missing_upstream_key", 500)
    return key


def _below(upstream: UpstreamSettings, path: str = "") -> str:
    return f"{URL(upstream.url)}".rstrip("/") + path


def _outgoing(headers: Headers, credentials: dict[str, str]) -> list[tuple[str, str]]:
    """`credentials`, if there are any, take the place of the client's."""
    dropped = _NOT_SENT.union(CREDENTIALS) if credentials else _NOT_SENT
    kept = [(k, v) for k, v in headers if k not in dropped and not k.startswith(b"x-graticule-")]
    named = [(k.decode("latin-1"), v.decode(errors="replace")) for k, v in kept]
    return [*named, *credentials.items(), ("accept-encoding", "identity")]
