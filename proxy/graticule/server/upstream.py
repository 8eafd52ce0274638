"""What the proxy asks of whatever stands behind it: the network, LiteLLM or a wrapped application."""

from __future__ import annotations

import json
import time
from collections.abc import AsyncIterable, AsyncIterator
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Protocol

from graticule.server.client import Client, Headers
from graticule.settings.routes import Route
from graticule.settings.schema import UpstreamSettings
from graticule.wire.dialect import Dialect
from graticule.wire.document import Refusal
from graticule.wire.request import Request

Payload = bytes | AsyncIterable[bytes] | None
_MAX_REPLY_BYTES = 256 << 20


@dataclass(frozen=True)
class Reply:
    status: int
    headers: Headers
    chunks: AsyncIterator[bytes]

    @classmethod
    def of(cls, status: int, content_type: bytes, body: bytes) -> Reply:
        async def once() -> AsyncIterator[bytes]:
            yield body

        return cls(status, [(b"content-type", content_type)], once())

    @classmethod
    def of_json(cls, status: int, value: object) -> Reply:
        return cls.of(status, b"application/json", json.dumps(value).encode())

    def is_stream(self, *, asked: bool) -> bool:
        """Some servers stream without naming the type."""
        kind = dict(self.headers).get(b"content-type", b"")
        return b"text/event-stream" in kind or (asked and b"json" not in kind)

    async def read(self, patience: float | None = None) -> bytes:
        body, began = bytearray(), time.monotonic()
        async for chunk in self.chunks:
            body += chunk
            if patience and time.monotonic() - began > patience:
                raise Refusal("The upstream did not finish its reply in time.", None, "upstream_timeout", 504)
            if len(body) > _MAX_REPLY_BYTES:
                message = f"The upstream's reply is over the limit of {_MAX_REPLY_BYTES >> 20} MB."
                raise Refusal(message, None, "upstream_error", 502)
        return bytes(body)


class Transport(Protocol):
    def call(
        self, upstream: UpstreamSettings, dialect: Dialect, client: Client, headers: Headers, body: Payload
    ) -> AbstractAsyncContextManager[Reply]:
        """Leaving the block early cancels the call."""

    def complete(
        self, upstream: UpstreamSettings, client_key: str | None, body: bytes
    ) -> AbstractAsyncContextManager[Reply]:
        """A Chat request of the proxy's own."""

    async def window(self, route: Route, request: Request, client: Client) -> int | None:
        """The context window that the upstream itself reports, if it is worth asking."""
