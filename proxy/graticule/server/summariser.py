"""Asks for briefs in the background. Each call is logged as one of the proxy's own, and none is repeated."""

from __future__ import annotations

import asyncio
import logging
import time
from dataclasses import replace

from msgspec import structs

from graticule.engine.job import Rewrite
from graticule.engine.memory.calls import call_for
from graticule.engine.memory.commission import Commission, Unusable
from graticule.engine.rows import printable
from graticule.server.client import Client
from graticule.server.relay import MALFORMED, Send, Services, assembled, error_message, error_of
from graticule.store.records import LoggedEvent
from graticule.wire.document import Refusal, object_in
from graticule.wire.sse import events_in

log = logging.getLogger("graticule")

_AT_ONCE = 64
"""Each holds on to a request."""
_STOPPED = 499


class Summariser:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._running: set[asyncio.Task[None]] = set()

    def start(self, rewrite: Rewrite, commission: Commission, client: Client, send: Send) -> None:
        """The task holds the caller's credential, in `client` and `send`, for as long as the call takes."""
        if len(self._running) >= _AT_ONCE:
            log.warning("no brief for request %s: %d are being written", rewrite.record.id, _AT_ONCE)
            return
        task = asyncio.create_task(self._write(rewrite, commission, client, send))
        self._running.add(task)
        task.add_done_callback(self._running.discard)

    async def close(self) -> None:
        for task in self._running:
            task.cancel()
        await asyncio.gather(*self._running, return_exceptions=True)

    async def _write(self, answered: Rewrite, commission: Commission, client: Client, send: Send) -> None:
        services, recorder = self._services, self._services.recorder
        if not await recorder.claim(commission.key, answered.record):
            return
        call = await services.off_loop(call_for, answered, commission, services.rewriter.dialects)
        record, began, body = call.record, time.perf_counter(), None
        recorder.save(replace(call.transaction, record=structs.replace(record)))
        outcome = "warning", "no brief: the call was broken off"
        try:
            body = await self._answer(call, send)
            outcome = await self._keep(call, commission, body)
        except Unusable as problem:
            outcome = "warning", f"no brief: {problem}"
        except Refusal as problem:
            record.status, record.error = problem.status, printable(problem.message)
            outcome = "warning", "no brief: the call failed, and is not repeated"
        finally:
            record.status = record.status or _STOPPED
            record.events = [LoggedEvent(commission.draft.turn, "brief", *outcome)]
            record.timings_ms = {"upstream": round(1000 * (time.perf_counter() - began), 3)}
            services.ended(record, client)
            recorder.finish(record, {}, lambda: body)

    async def _answer(self, call: Rewrite, send: Send) -> bytes:
        """The reply as one object, whether or not it was streamed."""
        request = call.job.request
        async with send(call) as reply:
            data = await reply.read(call.job.route.upstream.timeout)
        if reply.status >= 300:
            message = error_message(object_in(data)) or f"The upstream answered {reply.status}."
            raise Refusal(message, None, "upstream_error", reply.status)
        is_stream = reply.is_stream(asked=request.stream)
        parts = [object_in(event.data) for event in events_in(data)] if is_stream else [object_in(data)]
        if failure := next(filter(error_of, parts), None):
            raise Refusal(error_message(failure), None, "upstream_error", 502)
        call.record.status = reply.status
        replies = self._services.rewriter.dialects[request.dialect].replies
        if not (whole := assembled(replies, request.options, None, data) if is_stream else data):
            raise Unusable("the reply broke off")
        return whole

    async def _keep(self, call: Rewrite, commission: Commission, body: bytes) -> tuple[str, str]:
        record, reply = call.record, object_in(body)
        replies = self._services.rewriter.dialects[record.dialect].replies
        reported = replies.usage(replies.usage_in(reply) or {})
        record.usage = reported._asdict() if reported else None
        try:
            # A Chat stream reports no usage unless the client asked for it, and the output is most of the cost.
            record.usage = record.usage or {"completion": commission.draft.count(replies.turn(reply).text)}
            entries = await self._services.off_loop(commission.accepted, replies, reply)
        except MALFORMED:
            raise Unusable("the reply is malformed") from None
        self._services.recorder.note(record, entries)
        return "note", f"wrote a brief up to turn {commission.draft.turn}"
