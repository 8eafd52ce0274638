"""Calls to an upstream. Whatever it answers is passed on; only its absence becomes our error."""

from __future__ import annotations

import asyncio
import os
from collections.abc import AsyncIterable, AsyncIterator, Iterable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import cache
from ipaddress import ip_address
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp
from yarl import URL

from graticule.settings.schema import UpstreamSettings
from graticule.wire.document import Refusal

Headers = list[tuple[bytes, bytes]]

CREDENTIALS = (b"authorization", b"x-api-key", b"api-key")
_HOP_BY_HOP = {
    b"connection", b"keep-alive", b"proxy-authenticate", b"proxy-authorization", b"te", b"trailer",
    b"transfer-encoding", b"upgrade",
}  # fmt: skip
_NOT_SENT = _HOP_BY_HOP | {b"host", b"expect", b"accept-encoding"}
_NOT_RETURNED = _HOP_BY_HOP | {b"content-length", b"content-encoding"}
_CONNECT_SECONDS = 10


@dataclass(frozen=True)
class Reply:
    status: int
    headers: Headers
    chunks: AsyncIterator[bytes]

    @property
    def is_stream(self) -> bool:
        return any(name == b"content-type" and b"text/event-stream" in value for name, value in self.headers)


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


@cache
def _proxy_for(base_url: str) -> str | None:
    """The network's own proxy, from the usual variables."""
    parts = urlsplit(base_url)
    host = parts.hostname or ""
    return None if is_loopback(host) or proxy_bypass(host) else getproxies().get(parts.scheme)


class Upstreams:
    def __init__(self) -> None:
        self._session = aiohttp.ClientSession(
            # Many servers close an idle connection after five seconds, and a POST cannot safely be repeated.
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=4),
            cookie_jar=aiohttp.DummyCookieJar(),
            skip_auto_headers=("User-Agent", "Content-Type", "Accept"),
            max_field_size=65_536,
        )

    async def close(self) -> None:
        await self._session.close()

    @asynccontextmanager
    async def call(
        self,
        upstream: UpstreamSettings,
        method: str,
        target: str,
        headers: Headers,
        body: bytes | AsyncIterable[bytes] | None,
    ) -> AsyncIterator[Reply]:
        """Leaving the block early closes the connection, which is how a call is cancelled."""
        silence = upstream.timeout or 0
        host = urlsplit(upstream.url).netloc
        try:
            # Until the headers arrive, since an upstream that does not even read is silent too.
            async with asyncio.timeout(silence if isinstance(body, bytes) else None):
                response = await self._session.request(
                    method,
                    URL(f"{URL(upstream.url)}".rstrip("/") + target, encoded=True),
                    headers=_outgoing(headers, upstream),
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


async def _sliced(body: bytes) -> AsyncIterator[bytes]:
    for start in range(0, len(body), 1 << 18):
        yield body[start : start + (1 << 18)]


def _outgoing(headers: Iterable[tuple[bytes, bytes]], upstream: UpstreamSettings) -> list[tuple[str, str]]:
    kept = [(k, v) for k, v in headers if k not in _NOT_SENT and not k.startswith(b"x-graticule-")]
    if upstream.api_key_env:
        if not (key := os.environ.get(upstream.api_key_env, "").strip()):
            message = (
                f"The variable {upstream.api_key_env}, which should hold the upstream's key, is not set."
            )
            raise Refusal(message, None, "missing_upstream_key", 500)
        kept = [(k, v) for k, v in kept if k not in CREDENTIALS] + [
            (b"authorization", f"Bearer {key}".encode())
        ]
    return [(k.decode("latin-1"), v.decode(errors="replace")) for k, v in kept] + [
        ("accept-encoding", "identity")
    ]
