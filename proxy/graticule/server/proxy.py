"""The life of a request: parse, rewrite, record, forward and relay."""

from __future__ import annotations

import asyncio
import json
import logging
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractAsyncContextManager, nullcontext, suppress

from starlette.requests import ClientDisconnect

from graticule.engine.rewriter import Rewrite, Rewriter, new_record, printable
from graticule.server import echo
from graticule.server.client import Client
from graticule.server.recorder import Recorder
from graticule.server.upstream import Headers, Reply, Upstreams
from graticule.settings.live import LiveRoutes
from graticule.settings.routes import Route, Routes, parse_budget
from graticule.settings.schema import UpstreamSettings
from graticule.settings.yaml import SettingsError
from graticule.store.records import Record, Transaction
from graticule.wire.document import Refusal
from graticule.wire.request import Dialect
from graticule.wire.sse import EventReader, event

log = logging.getLogger("graticule")

_CLIENT_CLOSED = 499
_BODY_HEADERS = (b"content-length", b"content-encoding")


class Proxy:
    def __init__(self, routes: LiveRoutes, rewriter: Rewriter, recorder: Recorder) -> None:
        self._routes, self._rewriter, self._recorder = routes, rewriter, recorder
        self._upstreams = Upstreams()
        # A cold history can take seconds, which the event loop must not spend.
        self._threads = ThreadPoolExecutor(32, "graticule-rewrite")

    async def close(self) -> None:
        await self._upstreams.close()
        self._threads.shutdown(cancel_futures=True)

    async def rewrite(self, client: Client, dialect: Dialect) -> None:
        routes = self._routes.current()
        caller = client.caller(routes.config.server.identity_header)
        try:
            body = await client.body()
            rewrite, reply = await asyncio.get_running_loop().run_in_executor(
                self._threads, self._prepare, client, body, dialect, routes, caller
            )
        except ClientDisconnect:
            return
        except Refusal as problem:
            record = new_record("refused")
            record.status, record.error = problem.status, printable(problem.message)
            await self._recorder.written(self._recorder.save(Transaction(caller, record)))
            await client.answer_json(problem.status, _headers(record), dialect.error(problem))
            return
        await _Relay(client, dialect, rewrite, self._recorder).run(reply)

    def _prepare(
        self, client: Client, body: bytes, dialect: Dialect, routes: Routes, caller: str
    ) -> tuple[Rewrite, AbstractAsyncContextManager[Reply]]:
        request = dialect.parse(client.decoded(body))
        upstream = _permitted(client, routes.upstream(request.model))
        rewrite = self._rewriter(request, _route(client, routes, request.model), caller)
        if request.model == echo.MODEL:
            return rewrite, nullcontext(echo.echo(dialect.parse(rewrite.body), rewrite.record))
        headers = client.headers
        if rewrite.body is not request.body:
            body, headers = rewrite.body, [(k, v) for k, v in headers if k not in _BODY_HEADERS]
        headers = [(k, v) for k, v in headers if k != b"content-length"] + [
            (b"content-length", b"%d" % len(body))
        ]
        return rewrite, self._upstreams.call(upstream, "POST", client.target, headers, body)

    async def pass_through(self, client: Client, dialect: Dialect) -> None:
        async def forward() -> None:
            upstream = _permitted(client, self._routes.current().upstream())
            has_body = client.header("transfer-encoding") or int(client.header("content-length") or 0)
            body = client.chunks() if has_body else await client.body() or None
            async with self._upstreams.call(
                upstream, client.method, client.target, client.headers, body
            ) as reply:
                await client.start(reply.status, reply.headers)
                async for chunk in reply.chunks:
                    await client.write(chunk)
            await client.write(b"", last=True)

        try:
            with suppress(ClientDisconnect):
                await client.while_connected(forward())
        except Refusal as problem:
            # Once a reply has begun, leaving it unfinished is the only way to say that it is broken.
            if not client.started:
                await client.answer_json(problem.status, [], dialect.error(problem))


class _Relay:
    """Passes one reply on as it arrives, and completes the request's record from it."""

    def __init__(self, client: Client, dialect: Dialect, rewrite: Rewrite, recorder: Recorder) -> None:
        self._client, self._dialect, self._recorder = client, dialect, recorder
        self._rewrite, self._record = rewrite, rewrite.record
        self._saved = recorder.save(rewrite.transaction)
        self._began = time.perf_counter()
        self._finished = False

    async def run(self, call: AbstractAsyncContextManager[Reply]) -> None:
        try:
            await self._client.while_connected(self._forward(call))
        except ClientDisconnect:
            await self._finish(_CLIENT_CLOSED, "The client hung up.")
        except Refusal as problem:
            await self._finish(problem.status, problem.message)
            if self._client.started:
                # The blank line ends any event that the upstream left half written.
                await self._client.write(b"\n\n" + event(self._dialect.error(problem)), last=True)
            else:
                await self._client.answer_json(
                    problem.status, await self._headers(), self._dialect.error(problem)
                )

    async def _forward(self, call: AbstractAsyncContextManager[Reply]) -> None:
        async with call as reply:
            if not reply.is_stream:
                body = b"".join([chunk async for chunk in reply.chunks])
                self._note_usage(body)
                await self._finish(reply.status)
                await self._client.answer(reply.status, reply.headers + await self._headers(), body)
                return
            await self._client.start(reply.status, reply.headers + await self._headers())
            reader = EventReader()
            async for chunk in reply.chunks:
                for data in reader.feed(chunk):
                    if data == b"[DONE]":
                        # SDKs hang up as soon as they have read this.
                        await self._finish(reply.status)
                    elif b'_tokens"' in data:
                        self._note_usage(data)
                await self._client.write(chunk)
        await self._finish(reply.status)
        await self._client.write(b"", last=True)

    def _note_usage(self, data: bytes) -> None:
        with suppress(ValueError, RecursionError):
            if usage := self._dialect.usage(json.loads(data)):
                self._record.usage = usage._asdict()

    async def _headers(self) -> Headers:
        stored = await self._recorder.written(self._saved) and not self._rewrite.store_problem
        failed = ["pipeline"] * (self._record.action == "fallback") + ["store"] * (not stored)
        return _headers(self._record) + [(b"x-graticule-fallback", ", ".join(failed).encode())] * bool(failed)

    async def _finish(self, status: int, error: str | None = None) -> None:
        if self._finished:
            return
        record, self._finished = self._record, True
        record.status, record.error = status, error or record.error
        record.timings_ms = {
            **record.timings_ms,
            "upstream": round(1000 * (time.perf_counter() - self._began), 3),
        }
        log.info(
            "%s %s %d: %d → %d tokens",
            record.id,
            record.action,
            status,
            record.tokens_before,
            record.tokens_after,
        )
        await self._recorder.written(self._recorder.finish(record))


def _headers(record: Record) -> Headers:
    values = {
        "request-id": record.id,
        "action": record.action,
        "tokens-before": record.tokens_before,
        "tokens-after": record.tokens_before if record.shadow else record.tokens_after,
        **({"shadow-tokens": record.tokens_after} if record.shadow else {}),
    }
    return [(f"x-graticule-{name}".encode(), str(value).encode()) for name, value in values.items()]


def _route(client: Client, routes: Routes, model: str) -> Route:
    budget = client.header("x-graticule-budget")
    try:
        return routes.route(
            model, client.header("x-graticule-policy") or None, parse_budget(budget) if budget else None
        )
    except ValueError as error:
        raise Refusal(f"x-graticule-budget: {error}.", "x-graticule-budget", "invalid_header") from None
    except SettingsError as error:
        raise Refusal(f"x-graticule-policy: {error}", "x-graticule-policy", "invalid_header") from None


def _permitted(client: Client, upstream: UpstreamSettings) -> UpstreamSettings:
    if upstream.api_key_env and client.is_web_page():
        raise Refusal("A web page may not use the key that this proxy holds.", None, "forbidden_origin", 403)
    return upstream
