"""The client's side of one request: reading its body, answering it, and noticing that it has gone."""

from __future__ import annotations

import asyncio
import json
from collections.abc import AsyncIterator, Callable, Coroutine
from functools import cached_property
from ipaddress import ip_address
from typing import Any, TypeVar
from urllib.parse import parse_qsl

from starlette.requests import ClientDisconnect, empty_send
from starlette.types import Receive, Scope, Send

from graticule.store.records import caller_id
from graticule.wire import endpoint_at
from graticule.wire.compression import expanded, too_large
from graticule.wire.document import MAX_BYTES, Refusal
from graticule.wire.endpoints import Endpoint

T = TypeVar("T")
Headers = list[tuple[bytes, bytes]]
OUT_OF_TIME = "drained"
"""Why a server that is stopping cancels the requests that it cannot wait for."""
CREDENTIALS = (b"authorization", b"x-api-key", b"api-key", b"x-goog-api-key")


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def is_local(host: str) -> bool:
    """On this machine or its own network."""
    try:
        return ip_address(host).is_private
    except ValueError:
        return "." not in host or host.endswith((".local", ".internal", ".lan"))


class Client:
    def __init__(self, scope: Scope, receive: Receive, send: Send = empty_send) -> None:
        self.scope, self._receive, self._send = scope, receive, send
        self.method: str = scope["method"]
        self.headers: Headers = scope["headers"]
        self._named = dict(self.headers)
        self.started = False
        self.claim: Callable[[int], None] = lambda _: None
        """Hears of each byte of the body that is held in memory, and may refuse it."""
        self.uploaded = asyncio.Event()

    def header(self, name: str) -> str | None:
        value = self._named.get(name.lower().encode())
        return None if value is None else value.decode("latin-1").strip()

    @property
    def path(self) -> str:
        """As the client spelled it."""
        if ".." in self.scope["path"].split("/"):
            raise Refusal("A path may not hold '..'.", None, "invalid_path")
        return str(self.scope["raw_path"].decode("latin-1"))

    @property
    def query(self) -> str:
        return str(self.scope.get("query_string", b"").decode("latin-1"))

    @cached_property
    def endpoint(self) -> Endpoint | None:
        return endpoint_at(self.scope["path"], self.query) if self.method == "POST" else None

    @property
    def key(self) -> str | None:
        """The client's credential, whichever header holds it. Google's clients may put it in the query."""
        values = (self.header(name.decode()) for name in CREDENTIALS)
        found = next((value.removeprefix("Bearer ").strip() for value in values if value), None)
        return found or dict(parse_qsl(self.query)).get("key")

    @property
    def is_signed(self) -> bool:
        """With AWS's scheme, in which the signature covers the body."""
        return (self.header("authorization") or "").startswith("AWS4-")

    def caller(self, identity_header: str | None) -> str:
        """Whose data this is. The credential itself goes no further than this hash."""
        named = self.header(identity_header) if identity_header else None
        return caller_id(self.key, named)

    async def chunks(self) -> AsyncIterator[bytes]:
        while True:
            message = await self._receive()
            if message["type"] == "http.disconnect":
                raise ClientDisconnect
            if not message.get("more_body"):
                self.uploaded.set()
            yield message.get("body", b"")
            if self.uploaded.is_set():
                return

    async def body(self, most: int = MAX_BYTES) -> bytes:
        if int(self.header("content-length") or 0) > most:
            raise too_large(most)
        chunks, size = [], 0
        async for chunk in self.chunks():
            if (size := size + len(chunk)) > most:
                raise too_large(most)
            self.claim(len(chunk))
            chunks.append(chunk)
        return b"".join(chunks)

    def decoded(self, body: bytes) -> bytes:
        return expanded(body, (self.header("content-encoding") or "identity").lower())

    async def while_connected(self, work: Coroutine[Any, Any, T]) -> T:
        """Run the work, and cancel it if the client hangs up."""
        task, gone = asyncio.ensure_future(work), asyncio.ensure_future(self._gone())
        try:
            await asyncio.wait([task, gone], return_when=asyncio.FIRST_COMPLETED)
        except asyncio.CancelledError as cancellation:
            if cancellation.args != (OUT_OF_TIME,):
                raise
            raise Refusal("Graticule is shutting down. Try again.", None, "shutting_down", 503) from None
        finally:
            gone.cancel()
            if not task.done():
                task.cancel()
                await asyncio.wait([task])
        if task.cancelled():
            raise ClientDisconnect
        return task.result()

    async def _gone(self) -> None:
        await self.uploaded.wait()
        while (await self._receive())["type"] != "http.disconnect":
            pass

    async def start(self, status: int, headers: Headers) -> None:
        self.started = True
        await self._send({"type": "http.response.start", "status": status, "headers": headers})

    async def write(self, chunk: bytes, *, last: bool = False) -> None:
        await self._send({"type": "http.response.body", "body": chunk, "more_body": not last})

    async def answer(self, status: int, headers: Headers, body: bytes) -> None:
        await self.start(status, [*headers, (b"content-length", b"%d" % len(body))])
        await self.write(body, last=True)

    async def answer_json(self, status: int, headers: Headers, value: object) -> None:
        await self.answer(
            status, [(b"content-type", b"application/json"), *headers], json.dumps(value).encode()
        )
