"""Relays for policies that act on replies."""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from graticule.core.marks import RECALL_TOOL
from graticule.engine.job import Rewrite, Round
from graticule.engine.rounds.judge import Delivery, Rounds
from graticule.engine.rounds.splices import splice_for
from graticule.server.client import Client
from graticule.server.relay import MALFORMED, Relay, Send, Services, error_message, error_of, hidden_tokens
from graticule.server.streams import broken, whole_events
from graticule.server.upstream import Reply
from graticule.store.records import LoggedEvent
from graticule.wire.citations import renumber
from graticule.wire.definitions import tools_of
from graticule.wire.document import Refusal, decode, encode, object_in
from graticule.wire.replies import summed
from graticule.wire.request import Json
from graticule.wire.sse import ServerEvent, events_in

_QUIET_SECONDS = 5


def relay_for(services: Services, client: Client, send: Send, rewrite: Rewrite) -> Relay:
    job = rewrite.job
    watched = any(rule.deny_call or rule.check_reply for rule in job.route.policy.rules)
    kind = GovernedRelay if job.is_governed else WatchedRelay if watched else Relay
    return (Relay if not job.request.has_one_reply else kind)(services, client, send, rewrite)


class WatchedRelay(Relay):
    """For rules that only log. The reply goes on as it comes, and is judged afterwards."""

    _reads_all = True

    def __init__(self, services: Services, client: Client, send: Send, rewrite: Rewrite) -> None:
        super().__init__(services, client, send, rewrite)
        self._reader, self._reply = self._replies.stream(self._rewrite.job.request.options), Json()

    def _read(self, data: Json) -> bool:
        if not self._client.started:
            self._reply = data
        elif data:
            with suppress(*MALFORMED):
                self._reader.feed(data)
        return super()._read(data)

    async def _finish(self, status: int, error: str | None = None) -> None:
        if not self._finished:
            rounds = Rounds(self._dialect)
            with suppress(*MALFORMED):
                if reply := self._reply or self._reader.take(done=False):
                    await self._services.off_loop(rounds.judge, self._rewrite, reply)
            self._record.events = self._record.events + rounds.events
        await super()._finish(status, error)


class GovernedRelay(Relay):
    """The client sees one reply, however many rounds it took. A call reaches it only as it was checked."""

    def __init__(self, services: Services, client: Client, send: Send, rewrite: Rewrite) -> None:
        super().__init__(services, client, send, rewrite)
        self._rounds, self._first = Rounds(self._dialect), rewrite
        self._total: Json = {}
        rules = rewrite.job.route.policy.rules
        is_checked = any(rule.check_reply and not rule.log_only for rule in rules)
        # The texts of two rounds do not make one JSON value.
        self._holds_text = is_checked or self._dialect.wants_json(rewrite.job.request)
        self._writer, self._witness = (
            self._replies.stream(self._rewrite.job.request.options),
            self._replies.stream(self._rewrite.job.request.options),
        )
        """What is sent to the client is read back, to know its reply as it will."""
        self._spoke_at = time.monotonic()

    async def _error(self, reply: Reply, body: bytes) -> None:
        if reply.status < 400:
            message = "The upstream redirects, and a client that followed would get an unchecked reply. Correct its URL."
            raise Refusal(message, None, "upstream_error", 502)
        await super()._error(reply, body)

    async def _whole(self, reply: Reply, body: bytes) -> None:
        data = object_in(body)
        if error_of(data) and not any(data.get(key) for key in ("choices", "content", "output")):
            await super()._whole(reply, body)
        elif delivery := await self._judge(data, reply.status):
            if self._client.started:
                await self._close(delivery, data, reply.status)
                return
            final = self._totalled(delivery.reply)
            changed = (self._hide_tool(final) | renumber(final, self._rewrite.numbering)) or final != data
            await self._settle(delivery, data, final, reply.status)
            await self._answer(reply, encode(final) if changed else body)

    async def _stream(self, reply: Reply) -> None:
        await self._start(reply)
        reader, opening, done = (
            self._replies.stream(self._rewrite.job.request.options) if self._holds_text else self._writer,
            True,
            False,
        )
        events = _events(reply, self._patience)
        async for event in events:
            if done := event.data.strip() == b"[DONE]":
                await _drain(events)
                break
            data = object_in(event.payload)
            if error := error_of(data):
                if not (opening and await self._cure(encode(error))):
                    await self._fail(data, reply.status)
                return
            opening &= not data or data.get("type") in self._replies.opening_events
            with _checked():
                live = reader.feed(data) if data else []
            await self._pass_on([] if self._holds_text else live)
        with _checked():
            whole = reader.take(done=done)
        if whole is None:
            raise broken("ended before its reply did")
        if delivery := await self._judge(whole, reply.status):
            await self._close(delivery, whole, reply.status)

    async def _judge(self, reply: Json, status: int) -> Delivery | None:
        """None if another round has begun."""
        self._meter.see(reply)
        self._body = encode(reply)
        self._usage = self._replies.usage_in(reply) or {}
        self._total = summed(self._total, self._usage)
        services, job = self._services, self._rewrite.job
        with _checked():
            verdict = await services.off_loop(self._rounds.judge, self._rewrite, reply)
        if not isinstance(verdict, Round):
            return verdict
        if not job.rounds:
            self._first = self._rewrite
        self._record.reply_withheld = True
        await self._finish(status)
        job = replace(job, rounds=(*job.rounds, verdict), fit=None, unbound=False)
        rewrite = await services.off_loop(services.rewriter, job)
        rewrite.record.parent = self._first.record.id
        self._rounds.events.append(
            LoggedEvent(
                self._rewrite.turn + 1, "rounds", "round", f"asked again, as request {rewrite.record.id}"
            )
        )
        self._begin(rewrite)
        return None

    async def _close(self, delivery: Delivery, reply: Json, status: int) -> None:
        with _checked():
            last = self._outward(self._writer.close(self._totalled(delivery.reply)))
            seen = self._witness.take(done=True) or delivery.reply
        await self._settle(delivery, reply, seen, status)
        await self._end(last + self._replies.terminator)

    async def _fail(self, data: Json, status: int) -> None:
        if isinstance(data.get("response"), dict):
            data["response"]["output"] = []
        await self._finish(status, error_message(data))
        self._hide_tool(data)
        self._rename(data)
        await self._end(self._replies.encode([data]))

    async def _settle(self, delivery: Delivery, reply: Json, seen: Json, status: int) -> None:
        """Journal the rounds before the client has its answer, so that its next request finds them."""
        job = self._rewrite.job
        if (job.rounds or delivery.reply is not reply) and not job.request.on_server:
            hidden = [item for past in job.rounds for item in (*past.reply, *past.answer)]
            self._journal |= splice_for(
                job, self._dialect, self._replies.turn(seen), [*hidden, *delivery.items]
            )
        if delivery.unanswered:
            self._owed = self._replies.results(self._replies.turn(reply), delivery.unanswered)
        self._rename({"response": dict(reply)})
        self._keep(seen, reply)
        await self._finish(status)

    async def _finish(self, status: int, error: str | None = None) -> None:
        """The interventions of all rounds go into the record of the client's own request."""
        events, self._rounds.events = self._rounds.events, []
        own = self._first.record if self._record.parent else self._record
        own.events = own.events + events
        was_finished = self._finished
        await super()._finish(status, error)
        if events and (own is not self._record or was_finished):
            await self._services.recorder.written(self._services.recorder.finish(own, {}))

    def _totalled(self, reply: Json) -> Json:
        usage = summed({}, self._total)
        self._replies.inflate(usage, hidden_tokens(self._rewrite))
        return {**reply, self._replies.usage_key: usage} if usage else dict(reply)

    def _hide_tool(self, data: Json) -> bool:
        """A Responses reply repeats the request's tools."""
        holder, rewrite = data.get("response", data), self._rewrite
        if not (isinstance(holder, dict) and isinstance(holder.get("tools"), list)):
            return False
        if rewrite.offer:
            holder["tools"] = [decode(tool, "tools", 2) for tool in tools_of(rewrite.job.request)]
            return True
        if not rewrite.draft:
            return False
        holder["tools"] = [
            tool
            for tool in holder["tools"]
            if not (isinstance(tool, dict) and tool.get("name") == RECALL_TOOL)
        ]
        return True

    def _outward(self, events: list[Json]) -> bytes:
        for data in events:
            self._hide_tool(data)
            self._rename(data)
            renumber(data, self._rewrite.numbering)
        sent = self._replies.encode(events)
        for data in events:
            self._witness.feed(data)
        return sent

    async def _pass_on(self, events: list[Json]) -> None:
        """While something is held, the client is shown that the upstream is alive."""
        if events or time.monotonic() - self._spoke_at > _QUIET_SECONDS:
            self._spoke_at = time.monotonic()
            with _checked():
                sent = self._outward(events)
            await self._client.write(sent or self._replies.keep_alive)


async def _events(reply: Reply, patience: float | None) -> AsyncIterator[ServerEvent]:
    async for whole in whole_events(reply, patience):
        for event in events_in(whole):
            yield event


async def _drain(events: AsyncIterator[ServerEvent]) -> None:
    """Let the upstream end its response, so that its connection can serve again."""
    with suppress(TimeoutError, Refusal):
        async with asyncio.timeout(1):
            async for _ in events:
                pass


@contextmanager
def _checked() -> Iterator[None]:
    try:
        yield
    except MALFORMED as error:
        message = (
            f"The upstream's reply is malformed and could not be checked, so it was withheld: {error!r}."
        )
        raise Refusal(message, None, "upstream_error", 502) from None
