"""Requests that are not rewritten. One that calls a model all the same is logged, and says so."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from contextlib import suppress

from graticule.engine.rows import bare_record, printable
from graticule.server.client import Client
from graticule.server.relay import Services, headers_of
from graticule.server.upstream import Payload, Transport
from graticule.settings.routes import Routes
from graticule.store.records import Transaction
from graticule.wire.dialect import Dialect
from graticule.wire.document import MAX_BYTES, Refusal, object_in
from graticule.wire.endpoints import normal
from graticule.wire.unbounded import SIGNED, cause_for

UNBOUNDED = "unbounded"
Decode = Callable[[Client, bytes], Awaitable[bytes]]


def check_unbounded(routes: Routes, cause: str) -> None:
    server = routes.config.server
    if server.unbounded == "refuse" and not (server.shadow or routes.flags.shadow):
        raise Refusal(f"This request cannot be bounded, so it was refused: {cause}.", None, UNBOUNDED)


class PassThrough:
    def __init__(self, services: Services, transport: Transport, decode: Decode) -> None:
        self._services, self._transport, self._decode = services, transport, decode

    async def __call__(self, client: Client, dialect: Dialect, routes: Routes) -> None:
        body, plain = await self._read(client)
        cause, model = await self._services.off_loop(_judged, client, plain) if plain else (None, "")
        record = bare_record("untouched", dialect.name)
        if cause:
            check_unbounded(routes, cause)
            record.unbounded, record.model = cause, printable(model)
        upstream = routes.upstream(dialect=dialect.name)
        async with self._transport.call(upstream, dialect, client, client.headers, body) as reply:
            if cause:
                record.status, recorder = reply.status, self._services.recorder
                caller = client.caller(routes.config.server.identity_header)
                self._services.ended(record, client)
                await recorder.written(recorder.save(Transaction(caller, record)))
            await client.start(reply.status, reply.headers + (headers_of(record) if cause else []))
            async for chunk in reply.chunks:
                await client.write(chunk)
        await client.write(b"", last=True)

    async def _read(self, client: Client) -> tuple[Payload, bytes]:
        """What to send, and the same decoded if it may be JSON. An upload goes on as it comes."""
        size, is_chunked = int(client.header("content-length") or 0), client.header("transfer-encoding")
        if not (size or is_chunked):
            return await client.body() or None, b""
        kind = (client.header("content-type") or "").lower()
        # Without being told, curl calls any body a form, and other clients call it text or nothing.
        may_be_json = "json" in kind or (
            not is_chunked and (not kind or "urlencoded" in kind or "text" in kind)
        )
        if client.method != "POST" or not may_be_json or size > MAX_BYTES:
            return client.chunks(), b""
        body = await client.body()
        with suppress(Refusal):
            return body, await self._decode(client, body)
        return body, body


def _judged(client: Client, body: bytes) -> tuple[str | None, str]:
    """Why the request is unbounded, if it is, and the model that it names."""
    if endpoint := client.endpoint:
        cause = None if endpoint.action == "count" else SIGNED
    elif cause := cause_for(normal(client.scope["path"]), body):
        cause = SIGNED if client.is_signed else cause
    return cause, str(object_in(body).get("model") or "") if cause else ""
