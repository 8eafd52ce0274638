"""Fills in a rewrite's record: what was done, why, its sizes and signs of harm. Then its journal entry."""

from __future__ import annotations

import re

from msgspec.structs import replace

from graticule.engine import harm
from graticule.engine.attempt import Attempt
from graticule.engine.calibration import scaled
from graticule.engine.folding import Folded
from graticule.engine.limits import Limits
from graticule.engine.rendering import Bodies
from graticule.engine.rounds.deferral import change_between
from graticule.prices import HOUR, cache_lifetime
from graticule.store.records import JournalEntry
from graticule.wire.request import Request

_HOURLY = re.compile(rb'"ttl"\s*:\s*"1h"')


def describe(attempt: Attempt, limits: Limits, folded: Folded | None, bodies: Bodies) -> None:
    record, fit, earlier = attempt.record, limits.fit, limits.found.earlier
    record.action = "appended" if bodies.rewritten else "untouched"
    if folded and folded.failures:
        record.action = "fallback"
        if not any(event.kind == "fallback" for event in record.events):
            attempt.say("fallback", "fallback", "a stage failed on an earlier part of this history")
    elif folded and earlier and folded.upgraded and (earlier.collections or folded.entry.collections):
        record.action = "collected"
        attempt.say("journal", "note", "the proxy was upgraded since the last request, and rebuilt the view")
    elif folded and folded.collected and bodies.rewritten:
        record.action = "collected"

    record.ratio, record.cache_seconds = fit.ratio, _lifetime_asked(attempt.job.request)
    record.tokens_before = scaled(attempt.job.request.tokens, fit)
    record.tokens_after = scaled(bodies.tokens, fit)
    record.budget = max(limits.bound.budget, min(record.tokens_after, limits.bound.ceiling))
    breaks = _note_tools(attempt, earlier)
    if earlier:
        untouched = not bodies.rewritten and not earlier.collections
        extends = untouched or record.action in ("untouched", "appended")
        cached = earlier.sizes[1] if extends else scaled(attempt.request.fixed_tokens, fit)
        if breaks > earlier.tool_breaks:
            cached = 0
        record.cached_before = min(earlier.sizes[0], record.tokens_before)
        record.cached_after = min(cached, record.tokens_after)
        if (intact := limits.found.intact) is not None:
            before, after = _intact_tokens(attempt, folded, intact)
            record.cached_before = min(record.cached_before, scaled(before, fit))
            record.cached_after = min(record.cached_after, scaled(after, fit))
        idle = record.time - earlier.time if earlier.time else 0
        record.cache_expired = idle > cache_lifetime(record.model, record.cache_seconds)
    if folded:
        record.turn = folded.draft.turn
        _journal(attempt, limits, folded, breaks)


def _note_tools(attempt: Attempt, earlier: JournalEntry | None) -> int:
    """Returns how often deferral has broken the prompt cache of this conversation."""
    if attempt.deferral and not (earlier and earlier.tools):
        attempt.say("tools", "note", attempt.deferral.describe())
    if earlier is None or earlier.tools == attempt.tools:
        return earlier.tool_breaks if earlier else 0
    breaks, change = earlier.tool_breaks + 1, change_between(earlier.tools, attempt.tools)
    attempt.say("tools", "cache_break", f"cache break {breaks} of this conversation by tools: {change}")
    return breaks


def _intact_tokens(attempt: Attempt, folded: Folded | None, end: int) -> tuple[int, int]:
    """Of the original and of the view, up to where the client has edited its history."""
    request = attempt.request
    before = after = sum(message.tokens for message in request.history[:end])
    if folded:
        after = sum(entry.tokens for entry in folded.draft.view.entries.values() if entry.position < end)
    return request.fixed_tokens + before, request.fixed_tokens + after


def _journal(attempt: Attempt, limits: Limits, folded: Folded, tool_breaks: int) -> None:
    record, job = attempt.record, attempt.job
    entry = replace(
        folded.entry,
        fit=limits.fit,
        sizes=(record.tokens_before, record.tokens_after),
        time=record.time,
        whole=() if record.shadow else harm.whole_ranges(folded.draft),
        tools=attempt.tools,
        tool_breaks=tool_breaks,
        warned=harm.warnings(folded.draft),
    )
    attempt.writes[limits.chain.hash_at()] = entry
    # A client's retry has been counted already. The proxy's own takes the place of the first record.
    if limits.found.same is None or job.fit or job.unbound:
        record.signs = harm.signs(folded.draft, entry, limits.found)


def _lifetime_asked(request: Request) -> int:
    if request.options.get("prompt_cache_retention") == "24h":
        return 24 * HOUR
    control = request.options.get("cache_control")
    if isinstance(control, dict) and control.get("ttl") == "1h":
        return HOUR
    # The last breakpoint is the one that covers the history.
    return HOUR if request.marked and _HOURLY.search(request.pieces[request.marked[-1]].data) else 0
