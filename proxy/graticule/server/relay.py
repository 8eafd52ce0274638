"""Sends one rewritten request, passes the reply on as it arrives, and completes the record from it."""

from __future__ import annotations

import json
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol, TypeVar

from msgspec import Struct
from starlette.requests import ClientDisconnect

from graticule.engine.job import Rewrite
from graticule.engine.rewriter import Rewriter
from graticule.engine.rounds.splices import alias_for, server_conversation
from graticule.engine.rows import printable
from graticule.server.client import Client, Headers
from graticule.server.recorder import Recorder
from graticule.server.streams import broken, whole_events
from graticule.server.telemetry import Watcher
from graticule.server.upstream import Reply
from graticule.store.records import Record
from graticule.wire.citations import renumber
from graticule.wire.complaints import complaint_in
from graticule.wire.document import Refusal, encode, object_in
from graticule.wire.meter import Meter
from graticule.wire.replies import Replies
from graticule.wire.request import Json
from graticule.wire.sse import ServerEvent, events_in

T = TypeVar("T")
Send = Callable[[Rewrite], AbstractAsyncContextManager[Reply]]
MALFORMED = (LookupError, TypeError, ValueError, AttributeError, RecursionError, Refusal)
_CLIENT_CLOSED = 499


class OffLoop(Protocol):
    def __call__(self, work: Callable[..., T], *arguments: Any) -> Awaitable[T]: ...


@dataclass(frozen=True)
class Services:
    rewriter: Rewriter
    recorder: Recorder
    off_loop: OffLoop
    """Runs work on a thread. A cold history can take seconds, which the event loop must not spend."""
    watchers: Sequence[Watcher] = ()

    def ended(self, record: Record, client: Client) -> None:
        for watcher in self.watchers:
            watcher(record, client)


class Relay:
    _reads_all = False

    def __init__(self, services: Services, client: Client, send: Send, rewrite: Rewrite) -> None:
        self._services, self._client, self._send = services, client, send
        self._dialect = services.rewriter.dialects[rewrite.job.request.dialect]
        self._replies = self._dialect.replies
        self._patience = rewrite.job.route.upstream.timeout
        self._told_id: str | None = None
        self._owed: list[Json] = []
        """The results of calls that the client was not shown."""
        self._answered = False
        self._opened = False
        """Whether the client has had the events that open a stream, which a retry must not repeat."""
        self._begin(rewrite)

    def _begin(self, rewrite: Rewrite) -> None:
        self._rewrite, self._record = rewrite, rewrite.record
        self._saved = self._services.recorder.save_rewrite(rewrite)
        self._began = time.perf_counter()
        self._usage: Json = {}
        self._meter = Meter(self._replies)
        self._journal: dict[bytes, Struct] = {}
        self._body: bytes | None = None
        self._events: list[bytes] = []
        """The reply, for the log: whole, or as it was streamed."""
        self._finished = False

    async def run(self) -> None:
        try:
            await self._client.while_connected(self._converse())
        except ClientDisconnect:
            await self._finish(_CLIENT_CLOSED, "The client hung up.")
        except Refusal as problem:
            await self._finish(problem.status, problem.message)
            if self._client.started:
                await self._client.write(self._replies.error_event(problem, self._told_id), last=True)
            else:
                await self._client.answer_json(
                    problem.status, await self._headers(), self._replies.error(problem)
                )

    async def _converse(self) -> None:
        """Each pass either answers the client, or begins another rewrite."""
        while not self._answered:
            async with self._send(self._rewrite) as reply:
                if reply.status >= 300:
                    await self._error(reply, await reply.read(self._patience))
                elif reply.is_stream(asked=self._rewrite.job.request.stream):
                    await self._stream(reply)
                else:
                    await self._whole(reply, await reply.read(self._patience))

    async def _error(self, reply: Reply, body: bytes) -> None:
        if await self._cure(body):
            return
        message = error_message(object_in(body)) or f"The upstream answered {reply.status}."
        if self._client.started:
            raise Refusal(message, None, "upstream_error", reply.status)
        self._body = body
        await self._finish(reply.status, message)
        await self._answer(reply, body)

    async def _whole(self, reply: Reply, body: bytes) -> None:
        if self._client.started:
            raise Refusal(
                "The upstream answered a streamed request without a stream.", None, "upstream_error", 502
            )
        self._body, data = body, object_in(body)
        body = encode(data) if self._read(data) else body
        await self._finish(reply.status)
        await self._answer(reply, body)

    async def _stream(self, reply: Reply) -> None:
        opening, reopening = True, self._opened
        usage_sign, last_event = self._replies.usage_sign, self._replies.last_event
        await self._start(reply)
        async for whole in whole_events(reply, self._patience):
            self._events.append(whole)
            # Most events are passed on unread, if they at least end as an object does.
            is_marked = usage_sign in whole or b'"error"' in whole or last_event in whole
            unusual = is_marked or not whole.endswith((b"}\n\n", b"}\r\n\r\n"))
            cites = self._rewrite.numbering and b'"cited_text"' in whole
            hosted = b'_tool_use"' in whole
            if not (unusual or cites or hosted or opening or reopening or self._reads_all):
                await self._client.write(whole)
                continue
            for event in events_in(whole):
                data = object_in(event.payload)
                if not data and event.is_damaged:
                    raise broken("holds an event that is cut short or malformed")
                if error := error_of(data):
                    if opening and await self._cure(encode(error)):
                        return
                    self._record.error = printable(error_message(data))
                opening &= not event.data or data.get("type") in self._replies.opening_events
                if not (opening and reopening):
                    self._opened |= bool(event.data)
                    await self._client.write(await self._seen(event, data, reply.status))
        await self._finish(reply.status)
        await self._end(b"")

    async def _seen(self, event: ServerEvent, data: Json, status: int) -> bytes:
        changed = self._read(data)
        if self._replies.ends(event, data):
            await self._finish(status)
        return self._replies.encode([data]) if changed else event.raw

    def _read(self, data: Json) -> bool:
        """Takes in a reply or an event, and says whether it was changed."""
        self._meter.see(data)
        reply = data.get("response", data)
        actual = dict(reply) if isinstance(reply, dict) else {}
        changed = self._note_usage(data) | self._rename(data) | renumber(data, self._rewrite.numbering)
        self._keep(actual, actual)
        return changed

    def _keep(self, seen: Json, actual: Json) -> None:
        """What the client's next request may point at. Of a malformed reply nothing is kept."""
        told = {**seen, "id": self._told_id} if self._told_id else seen
        with suppress(*MALFORMED):
            self._journal |= self._services.rewriter.chains.kept(self._rewrite, told, actual)

    def _rename(self, data: Json) -> bool:
        """A Responses stream must keep its first id, whichever call is behind it by now."""
        response = data.get("response") if self._dialect.name == "responses" else None
        if not isinstance(response, dict) or not isinstance(actual := response.get("id"), str):
            return False
        told = response["id"] = self._told_id = self._told_id or actual
        if told != actual or self._owed:
            self._journal |= alias_for(self._rewrite.job, told, actual, self._owed)
        return told != actual

    def _note_usage(self, data: Json) -> bool:
        """Says whether the usage in `data` was changed, for a client that is to see the original size."""
        if not (usage := self._replies.usage_in(data)):
            return False
        self._usage |= {key: value for key, value in usage.items() if value is not None}
        hidden = hidden_tokens(self._rewrite)
        self._replies.inflate(usage, hidden)
        return hidden > 0

    async def _cure(self, error: bytes) -> bool:
        """Begin another rewrite, if this is an error that one can cure."""
        if (complaint := complaint_in(error)) is None:
            return False
        if rewrite := await self._services.off_loop(self._services.rewriter.cured, self._rewrite, complaint):
            self._begin(rewrite)
        return bool(rewrite)

    async def _start(self, reply: Reply) -> None:
        if not self._client.started:
            await self._client.start(reply.status, reply.headers + await self._headers())

    async def _end(self, last: bytes) -> None:
        self._answered = True
        await self._client.write(last, last=True)

    async def _answer(self, reply: Reply, body: bytes) -> None:
        self._answered = True
        await self._client.answer(reply.status, reply.headers + await self._headers(), body)

    async def _headers(self) -> Headers:
        stored = await self._services.recorder.written(self._saved) and not self._rewrite.store_problem
        headers, failed = headers_of(self._record), []
        if self._record.action == "fallback":
            failed.append("pipeline")
        if not stored:
            failed.append("store")
        if failed:
            headers.append((b"x-graticule-fallback", ", ".join(failed).encode()))
        return headers

    async def _finish(self, status: int, error: str | None = None) -> None:
        if self._finished:
            return
        record, self._finished = self._record, True
        record.status, record.error = status, printable(error) if error else record.error
        record.timings_ms = {
            **record.timings_ms,
            "upstream": round(1000 * (time.perf_counter() - self._began), 3),
        }
        if status < 300 and (held_as := server_conversation(self._rewrite.job.request)):
            self._journal |= alias_for(self._rewrite.job, held_as, None, self._owed)
        if usage := self._replies.usage(self._usage):
            record.usage = usage._asdict()
            self._journal |= self._services.rewriter.learn(
                self._rewrite, self._meter.reading(self._usage, usage)
            )
        self._services.ended(record, self._client)
        recorder, options = self._services.recorder, self._rewrite.job.request.options
        reply = partial(assembled, self._replies, options, self._body, b"".join(self._events))
        await recorder.written(recorder.finish(record, self._journal, reply))


def assembled(replies: Replies, options: Json, body: bytes | None, events: bytes) -> bytes | None:
    """Of a stream that is malformed or cut short, nothing."""
    if body or not events:
        return body
    reader, done = replies.stream(options), False
    with suppress(*MALFORMED):
        for event in events_in(events):
            done |= event.data.strip() == b"[DONE]"
            if data := object_in(event.data):
                reader.feed(data)
        return encode(whole) if (whole := reader.take(done=done)) else None
    return None


def hidden_tokens(rewrite: Rewrite) -> int:
    """What to add to the upstream's count of the prompt."""
    record, shows_original = rewrite.record, rewrite.job.route.policy.usage == "original"
    return max(0, record.tokens_before - record.tokens_after) if shows_original and not record.shadow else 0


def error_of(data: Json) -> object:
    """The error that a reply or an event reports, if any."""
    if data.get("type") == "response.failed" and isinstance(data.get("response"), dict):
        return data["response"].get("error") or "the response failed"
    return data.get("error") or (data if data.get("type") == "error" else None)


def error_message(data: Json) -> str:
    error = error_of(data) or ""
    return str(error.get("message") or json.dumps(error)) if isinstance(error, dict) else str(error)


def headers_of(record: Record) -> Headers:
    values = {
        "request-id": record.parent or record.id,
        "action": record.action,
        "tokens-before": record.tokens_before,
        "tokens-after": record.tokens_before if record.shadow else record.tokens_after,
        **({"thinking": "dropped"} if any(event.kind == "thinking" for event in record.events) else {}),
        **({"unbounded": record.unbounded} if record.unbounded else {}),
        **({"shadow-tokens": record.tokens_after} if record.shadow else {}),
    }
    return [(f"x-graticule-{name}".encode(), str(value).encode()) for name, value in values.items()]
