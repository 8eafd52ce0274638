"""The life of a request: parse, route, rewrite, and hand over to a relay."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Coroutine, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from msgspec import structs
from starlette.requests import ClientDisconnect

from graticule.engine.job import Job, Remembering, Rewrite
from graticule.engine.memory.service import checked_name
from graticule.engine.rewriter import Rewriter
from graticule.engine.rows import bare_record, printable
from graticule.server import echo
from graticule.server.capacity import OVERLOADED
from graticule.server.client import Client
from graticule.server.governed import relay_for
from graticule.server.lanes import Lanes
from graticule.server.passing import UNBOUNDED, PassThrough, check_unbounded
from graticule.server.recorder import Recorder
from graticule.server.relay import Send, Services, headers_of, hidden_tokens
from graticule.server.summariser import Summariser
from graticule.server.telemetry import Watcher
from graticule.server.upstream import Reply, Transport
from graticule.server.withholding import withhold
from graticule.settings.live import LiveRoutes
from graticule.settings.routes import Route, Routes, parse_budget
from graticule.settings.yaml import SettingsError
from graticule.store import masking
from graticule.store.records import Transaction
from graticule.wire.dialect import Dialect
from graticule.wire.document import Refusal, encode, object_in
from graticule.wire.endpoints import Endpoint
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
        self._lanes = Lanes(recorder.give_way)
        self.services = Services(rewriter, recorder, self._lanes.large, watchers)
        self._expanding = asyncio.Lock()
        self._summariser = Summariser(self.services)
        self._passing = PassThrough(self.services, transport, self._decoded)

    async def close(self) -> None:
        await self._summariser.close()
        self._lanes.close()

    async def handle(self, client: Client, dialect: Dialect) -> None:
        withhold(client, self._routes.current())
        endpoint = client.endpoint
        if endpoint is None or client.is_signed:
            await self._pass_through(client, dialect)
        elif endpoint.action == "count":
            await _answering(client, dialect, self._count(client, dialect, endpoint))
        else:
            await self._rewrite(client, dialect, endpoint)

    async def _rewrite(self, client: Client, dialect: Dialect, endpoint: Endpoint) -> None:
        request = job = None
        try:
            request, send = await self._read(client, dialect, endpoint)
            job = await self._job(client, request)
            if job.unbounded:
                check_unbounded(self._routes.current(), job.unbounded)
            rewrite = await self._computed(client, job.request.body, self.services.rewriter, job)
        except ClientDisconnect:
            return
        except Refusal as problem:
            if problem.code == OVERLOADED:
                raise
            await self._refuse(client, dialect, problem, job, streamed=bool(request and request.stream))
            return
        sent: list[Rewrite] = []

        def noting(each: Rewrite) -> AbstractAsyncContextManager[Reply]:
            sent.append(each)
            return send(each)

        await relay_for(
            self.services, client, noting if job.route.policy.brief.enabled else send, rewrite
        ).run()
        # With inner rounds or a retry there are several, and any of them may be the one to near a collection.
        for each in sent:
            if each.commission and (each.record.status or 500) < 300:
                self._summariser.start(each, each.commission, client, self._to_writer(client, job) or send)

    async def _computed(self, client: Client, body: bytes, work: Callable[..., T], *arguments: Any) -> T:
        """Work on a large body stops if the client hangs up."""
        if len(body) <= _SMALL_BODY:
            return await self._lanes.small(work, *arguments)
        return await client.while_connected(self._lanes.large(work, *arguments))

    def _to_writer(self, client: Client, job: Job) -> Send | None:
        if job.summariser is None:
            return None
        upstream = self._routes.current().upstream(job.summariser.model)
        # The client's key is meant for its own upstream alone.
        key = client.key if upstream.url == job.route.upstream.url else None
        return lambda call: self._transport.complete(upstream, key, call.body)

    async def _count(self, client: Client, dialect: Dialect, endpoint: Endpoint) -> None:
        """The upstream counts what it would be sent. Nothing is logged."""
        request, send = await self._read(client, dialect, endpoint)
        job = replace(await self._job(client, request), dry=True)
        try:
            rewrite = await self._lanes.large(self.services.rewriter, job)
        except Refusal:
            # Clients count their tools to learn that they have too many.
            route = replace(job.route, shadow=True)
            rewrite = await self._lanes.large(self.services.rewriter, replace(job, route=route))
        own = nullcontext(Reply.of_json(200, {dialect.replies.count_key: rewrite.record.tokens_after}))
        async with own if request.model == echo.MODEL else send(rewrite) as reply:
            body = await reply.read()
        if (hidden := hidden_tokens(rewrite)) and reply.status == 200 and (data := object_in(body)):
            dialect.replies.inflate(data, hidden)
            body = encode(data)
        await client.answer(reply.status, reply.headers, body)

    async def _pass_through(self, client: Client, dialect: Dialect) -> None:
        async def forward() -> None:
            try:
                await self._passing(client, dialect, self._routes.current())
            except Refusal as problem:
                if problem.code != UNBOUNDED:
                    raise
                await self._refuse(client, dialect, problem, streamed=False)

        await _answering(client, dialect, forward())

    async def _decoded(self, client: Client, body: bytes) -> bytes:
        if not client.header("content-encoding"):
            return body
        # One at a time, since each may expand to the size limit before it can be refused.
        async with self._expanding:
            plain = await self._lanes.large(client.decoded, body)
        client.claim(len(plain))
        return plain

    async def _read(self, client: Client, dialect: Dialect, endpoint: Endpoint) -> tuple[Request, Send]:
        body = await client.body()
        plain = await self._decoded(client, body)
        parse = partial(_parsed, dialect, endpoint, plain)
        request = parse() if len(plain) <= _SMALL_BODY else await self._lanes.large(parse)

        def send(rewrite: Rewrite) -> AbstractAsyncContextManager[Reply]:
            if request.model == echo.MODEL:
                received = dialect.parse(rewrite.body, request.implied)
                return nullcontext(echo.echo(dialect, received, rewrite.record))
            data, headers = body, [(k, v) for k, v in client.headers if k != b"content-length"]
            if rewrite.body is not request.body:
                data = dialect.count_body(plain, rewrite.body) if endpoint.action == "count" else rewrite.body
                headers = [(k, v) for k, v in headers if k != b"content-encoding"]
            if rewrite.record.parent:
                # A call of the proxy's own must not be taken for a repeat of the client's.
                headers = [(k, v) for k, v in headers if not k.endswith(b"idempotency-key")]
            headers.append((b"content-length", b"%d" % len(data)))
            return self._transport.call(rewrite.job.route.upstream, dialect, client, headers, data)

        return request, send

    async def _job(self, client: Client, request: Request) -> Job:
        routes = self._routes.current()
        route = _route(client, routes, request)
        if summariser := None if route.policy.brief.enabled else routes.config.memory.summaries:
            brief = structs.replace(route.policy.brief, enabled=True, max_tokens=summariser.max_tokens)
            route = replace(route, policy=structs.replace(route.policy, brief=brief))
        job = Job(
            request,
            route,
            client.caller(routes.config.server.identity_header),
            sees_reply=True,
            keys=masking.current().keys,
            memory=_remembering(client, routes),
            summariser=summariser,
        )
        if request.on_server:
            job = await self._lanes.large(self.services.rewriter.chains.filled_in, job)
            client.claim(max(0, len(job.request.body) - len(request.body)))
            request = job.request
        size, limit = len(request.body), routes.config.server.overflow_megabytes * 2**20
        if size > limit and route.policy.enabled and not route.shadow and not job.wants_summary:
            replies = self.services.rewriter.dialects[request.dialect].replies
            raise replies.overflow(request.tokens, int(request.tokens * 0.9 * limit / size))
        if job.is_governed and route.policy.withholds and not request.has_one_reply:
            name = request.unreadable
            raise Refusal(
                f"This policy checks each reply, which it cannot do with '{name}'.", name, "unsupported"
            )
        if route.window is None and request.model != echo.MODEL:
            window = await self._transport.window(route, request, client)
            job = replace(job, route=replace(route, window=window)) if window else job
        return job

    async def _refuse(
        self, client: Client, dialect: Dialect, problem: Refusal, job: Job | None = None, *, streamed: bool
    ) -> None:
        if job:
            transaction = await self._lanes.large(self.services.rewriter.refused, job)
        else:
            caller = client.caller(self._routes.current().config.server.identity_header)
            transaction = Transaction(caller, bare_record("refused", dialect.name))
        record, recorder, replies = transaction.record, self.services.recorder, dialect.replies
        record.status, record.error = problem.status, printable(problem.message)
        self.services.ended(record, client)
        await recorder.written(recorder.save(transaction))
        if streamed and replies.streams_error(problem):
            headers = [(b"content-type", b"text/event-stream"), *headers_of(record)]
            await client.answer(200, headers, replies.error_event(problem))
        else:
            await client.answer_json(problem.status, headers_of(record), replies.error(problem))


def _parsed(dialect: Dialect, endpoint: Endpoint, body: bytes) -> Request:
    request = dialect.parse(
        dialect.prompt_to_count(body) if endpoint.action == "count" else body, endpoint.implied
    )
    if dialect.needs_model and "model" not in request.options:
        raise Refusal("Missing required parameter: 'model'.", "model", "missing_required_parameter")
    return replace(request, compacts=True) if endpoint.action == "compact" else request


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
