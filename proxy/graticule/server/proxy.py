"""The life of a request: parse, route, rewrite, and hand over to a relay."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from starlette.requests import ClientDisconnect

from graticule.engine.job import Job, Remembering, Rewrite
from graticule.engine.notebook import checked_name
from graticule.engine.rewriter import Rewriter
from graticule.engine.rows import bare_record, printable
from graticule.server import echo
from graticule.server.capacity import OVERLOADED
from graticule.server.client import Client
from graticule.server.governed import relay_for
from graticule.server.recorder import Recorder
from graticule.server.relay import Send, Services, headers_of, hidden_tokens
from graticule.server.summariser import Summariser
from graticule.server.telemetry import Watcher
from graticule.server.upstream import Reply, Transport
from graticule.settings.live import LiveRoutes
from graticule.settings.routes import Route, Routes, parse_budget
from graticule.settings.yaml import SettingsError
from graticule.store.records import Transaction
from graticule.wire.dialect import Dialect
from graticule.wire.document import Refusal, encode, object_in
from graticule.wire.request import Request

T = TypeVar("T")
_SMALL_BODY = 16_384
"""Parsing this much takes less than handing it to a thread."""


class Proxy:
    def __init__(
        self,
        routes: LiveRoutes,
        rewriter: Rewriter,
        recorder: Recorder,
        transport: Transport,
        watchers: Sequence[Watcher] = (),
    ) -> None:
        self._routes, self._transport = routes, transport
        self._threads = ThreadPoolExecutor(32, "graticule-rewrite")
        self.services = Services(rewriter, recorder, self._off_loop, watchers)
        self._expanding = asyncio.Lock()
        self._summariser = Summariser(self.services)

    def close(self) -> None:
        self._summariser.close()
        self._threads.shutdown(cancel_futures=True)

    def _off_loop(self, work: Callable[..., T], *arguments: Any) -> Awaitable[T]:
        return asyncio.get_running_loop().run_in_executor(self._threads, work, *arguments)

    async def rewrite(self, client: Client, dialect: Dialect, *, compacts: bool = False) -> None:
        request = None
        try:
            request, send = await self._read(client, dialect)
            job = await self._job(client, replace(request, compacts=True) if compacts else request)
            rewrite = await self._off_loop(self.services.rewriter, job)
        except ClientDisconnect:
            return
        except Refusal as problem:
            if problem.code == OVERLOADED:
                raise
            await self._refuse(client, dialect, problem, streamed=bool(request and request.stream))
            return
        await relay_for(self.services, client, send, rewrite).run()
        if rewrite.stretch and (rewrite.record.status or 500) < 300:
            self._summarise(client, rewrite)

    def _summarise(self, client: Client, rewrite: Rewrite) -> None:
        routes = self._routes.current()
        if settings := routes.config.memory.summaries:
            upstream = routes.upstream(settings.model)
            # The client's key is meant for its own upstream alone.
            key = client.key if upstream.url == rewrite.job.route.upstream.url else None
            self._summariser.start(rewrite, settings, partial(self._transport.complete, upstream, key))

    async def compact(self, client: Client, dialect: Dialect) -> None:
        await self.rewrite(client, dialect, compacts=True)

    async def count(self, client: Client, dialect: Dialect) -> None:
        """The upstream counts what it would be sent. Nothing is logged."""

        async def forward() -> None:
            request, send = await self._read(client, dialect)
            job = replace(await self._job(client, request), dry=True)
            try:
                rewrite = await self._off_loop(self.services.rewriter, job)
            except Refusal:
                # Clients count their tools to learn that they have too many.
                route = replace(job.route, shadow=True)
                rewrite = await self._off_loop(self.services.rewriter, replace(job, route=route))
            own = nullcontext(Reply.of_json(200, {"input_tokens": rewrite.record.tokens_after}))
            async with own if request.model == echo.MODEL else send(rewrite) as reply:
                body = await reply.read()
            if (hidden := hidden_tokens(rewrite)) and reply.status == 200 and (data := object_in(body)):
                dialect.replies.inflate(data, hidden)
                body = encode(data)
            await client.answer(reply.status, reply.headers, body)

        await _answering(client, dialect, forward())

    async def pass_through(self, client: Client, dialect: Dialect) -> None:
        async def forward() -> None:
            upstream = self._routes.current().upstream(dialect=dialect.name)
            has_body = client.header("transfer-encoding") or int(client.header("content-length") or 0)
            body = client.chunks() if has_body else await client.body() or None
            async with self._transport.call(upstream, dialect, client, client.headers, body) as reply:
                await client.start(reply.status, reply.headers)
                async for chunk in reply.chunks:
                    await client.write(chunk)
            await client.write(b"", last=True)

        await _answering(client, dialect, forward())

    async def _read(self, client: Client, dialect: Dialect) -> tuple[Request, Send]:
        body = await client.body()
        plain = body
        if client.header("content-encoding"):
            # One at a time, since each may expand to the size limit before it can be refused.
            async with self._expanding:
                plain = await self._off_loop(client.decoded, body)
            client.claim(len(plain))
        request = (
            dialect.parse(plain) if len(plain) <= _SMALL_BODY else await self._off_loop(dialect.parse, plain)
        )

        def send(rewrite: Rewrite) -> AbstractAsyncContextManager[Reply]:
            if request.model == echo.MODEL:
                return nullcontext(echo.echo(dialect, rewrite.body, rewrite.record))
            untouched = rewrite.body is request.body
            data, stale = (body, ()) if untouched else (rewrite.body, (b"content-encoding",))
            headers = [(k, v) for k, v in client.headers if k not in (b"content-length", *stale)]
            headers.append((b"content-length", b"%d" % len(data)))
            return self._transport.call(rewrite.job.route.upstream, dialect, client, headers, data)

        return request, send

    async def _job(self, client: Client, request: Request) -> Job:
        routes = self._routes.current()
        route = _route(client, routes, request)
        job = Job(
            request,
            route,
            client.caller(routes.config.server.identity_header),
            sees_reply=True,
            memory=_remembering(client, routes),
            summarises=routes.config.memory.summaries is not None and not route.shadow,
        )
        size, limit = len(request.body), routes.config.server.overflow_megabytes * 2**20
        if size > limit and route.policy.enabled and not route.shadow and not job.wants_summary:
            replies = self.services.rewriter.dialects[request.dialect].replies
            raise replies.overflow(request.tokens, int(request.tokens * 0.9 * limit / size))
        if job.is_governed and route.policy.withholds and not request.has_one_reply:
            name = "background" if request.options.get("background") else "n"
            raise Refusal(
                f"This policy checks each reply, which it cannot do with '{name}'.", name, "unsupported"
            )
        if route.window is None and request.model != echo.MODEL:
            window = await self._transport.window(route, request, client)
            job = replace(job, route=replace(route, window=window)) if window else job
        return job

    async def _refuse(self, client: Client, dialect: Dialect, problem: Refusal, *, streamed: bool) -> None:
        record, recorder, replies = (
            bare_record("refused", dialect.name),
            self.services.recorder,
            dialect.replies,
        )
        record.status, record.error = problem.status, printable(problem.message)
        caller = client.caller(self._routes.current().config.server.identity_header)
        self.services.ended(record, client)
        await recorder.written(recorder.save(Transaction(caller, record)))
        if streamed and replies.streams_error(problem):
            headers = [(b"content-type", b"text/event-stream"), *headers_of(record)]
            await client.answer(200, headers, replies.error_event(problem))
        else:
            await client.answer_json(problem.status, headers_of(record), replies.error(problem))


Handler = Callable[[Proxy, Client, Dialect], Awaitable[None]]

ENDPOINTS: dict[str, tuple[Handler, str]] = {
    "/chat/completions": (Proxy.rewrite, "chat"),
    "/messages": (Proxy.rewrite, "messages"),
    "/messages/count_tokens": (Proxy.count, "messages"),
    "/responses": (Proxy.rewrite, "responses"),
    "/responses/compact": (Proxy.compact, "responses"),
    "/responses/input_tokens": (Proxy.count, "responses"),
}
"""What a POST below /v1 is, and in which dialect. All else passes through."""


async def _answering(client: Client, dialect: Dialect, work: Coroutine[Any, Any, None]) -> None:
    try:
        with suppress(ClientDisconnect):
            await client.while_connected(work)
    except Refusal as problem:
        # Once a reply has begun, leaving it unfinished is the only way to say that it is broken.
        if not client.started:
            await client.answer_json(problem.status, [], dialect.replies.error(problem))


def _remembering(client: Client, routes: Routes) -> Remembering | None:
    if not (scope := client.header("x-graticule-memory")):
        return None
    author = client.header("x-graticule-agent")
    author = checked_name(author, "x-graticule-agent") if author else ""
    return Remembering(checked_name(scope, "x-graticule-memory"), author, routes.config.memory.cycle_days)


def _route(client: Client, routes: Routes, request: Request) -> Route:
    policy, budget = client.header("x-graticule-policy") or None, client.header("x-graticule-budget")
    try:
        return routes.route(
            request.model, request.dialect, policy, parse_budget(budget) if budget else None, client.header
        )
    except ValueError as error:
        raise Refusal(f"x-graticule-budget: {error}.", "x-graticule-budget", "invalid_header") from None
    except SettingsError as error:
        raise Refusal(f"x-graticule-policy: {error}", "x-graticule-policy", "invalid_header") from None
