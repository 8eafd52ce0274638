"""Fits a budget to a model: how it counts, how much it takes, and learning both from its answers."""

from __future__ import annotations

import dataclasses
import sys
import time
from itertools import zip_longest
from math import ceil

from msgspec import Struct
from msgspec.structs import replace

from graticule import tokens
from graticule.core.budget import AUTO_BUDGET, Bound
from graticule.core.caches import LRU, SMALL_BYTES
from graticule.core.conversation import Message, Role
from graticule.engine.job import Rewrite
from graticule.engine.journal import Found
from graticule.engine.truncation import is_truncated, truncating_window, truncation_warning
from graticule.settings.routes import Route
from graticule.store.records import Calibration, JournalEntry
from graticule.windows import Window, guessed_window, window_of
from graticule.wire.attachments import PAGE
from graticule.wire.complaints import Overflow
from graticule.wire.meter import Reading
from graticule.wire.request import Request

_STEPS = 20
_MOST = 4.0
_LEAST_TOKENS, _TELLING_TOKENS, _USUAL = 256, 4000, 1.6
"""A provider adds hundreds of tokens of its own, so a short prompt is believed only up to a usual ratio."""
_BLIND_CUT = 0.7
_LEAN_FILE = 4
"""A page with little on it costs about a quarter of what is allowed for one."""
_REMEMBERED_SECONDS = 3600
"""A local server may be restarted with another window."""


def scaled(count: int, fit: Calibration) -> int:
    return ceil(round(count * fit.ratio, 6))


def window_for(request: Request, route: Route, fit: Calibration, *, stretched: bool) -> Window | None:
    """A hard budget yields only to a window that is certain, and a guess yields to what was learned."""
    if route.window:
        return Window(route.window)
    if route.budget != "auto" and not stretched:
        return None
    return window_of(request.model) or (None if fit.window else guessed_window(request.model))


def bound_for(request: Request, route: Route, fit: Calibration, *, stretched: bool) -> Bound:
    """In the model's tokens."""
    window = window_for(request, route, fit, stretched=stretched)
    usable = window.usable(request.max_output) if window else sys.maxsize
    if window and window.is_guess:
        usable = max(usable, _least_on_a_guess(request, fit))
    learned = _learned_limit(fit, request.max_output)
    usable = min(usable, learned)
    bound = Bound.of(usable if stretched else route.budget, usable, scaled(request.fixed_tokens, fit))
    if route.budget == "auto" and not route.window:
        return Bound(bound.budget, min(learned, usable + _benefit_of_doubt(request, fit, usable)))
    return bound


def _benefit_of_doubt(request: Request, fit: Calibration, usable: int) -> int:
    """A PDF may cost far less than was allowed for it. One that might fit goes whole, and the provider decides."""
    files = (sum(_files_in(m)) for m in request.history if m.attachments and m.role is Role.USER)
    largest = scaled(max(files, default=0), fit)
    return largest - largest // _LEAN_FILE if largest > usable // 2 else 0


def _least_on_a_guess(request: Request, fit: Calibration) -> int:
    """Room for all that the user said at one time, and half a budget more. The provider may still refuse it."""
    longest = said = 0
    for message in request.history:
        if message.role is Role.ASSISTANT:
            said = 0
        elif message.role is not Role.TOOL:
            said += message.tokens
            longest = max(longest, said)
    # In whole budgets, since each change of the ceiling is a change of terms in the journal.
    return AUTO_BUDGET * (1 + round(scaled(request.fixed_tokens + longest, fit) / AUTO_BUDGET))


def after_reply(rewrite: Rewrite, reading: Reading) -> Calibration:
    fit, request = rewrite.fit, rewrite.job.request
    if not reading.prompt or request.options.get("web_search_options") is not None:
        return fit
    if is_truncated(rewrite, reading):
        return replace(fit, window=truncating_window(rewrite, reading) or fit.window)
    if reading.window:
        fit = replace(fit, window=reading.window, input_only=False)
    # A prompt that was accepted disproves any limit below it.
    if fit.window and reading.prompt > fit.window:
        fit = replace(fit, window=None)
    if fit.limit and reading.prompt > fit.limit / _BLIND_CUT:
        fit = replace(fit, limit=None)
    return replace(fit, ratio=_ratio_after(rewrite, reading.prompt))


def _ratio_after(rewrite: Rewrite, reported: int) -> float:
    """The ratio rises at once, and falls only by two steps or more, so that noise moves no cut."""
    fit, counted = rewrite.fit, rewrite.counted
    if counted < _LEAST_TOKENS or tokens.is_exact_for(fit.model) or _holds_files(rewrite):
        return fit.ratio
    ratio = _stepped(reported / counted)
    if counted < min(_TELLING_TOKENS, rewrite.record.budget / 4 / fit.ratio):
        ratio = min(ratio, max(fit.ratio, _USUAL))
    return ratio if ratio > fit.ratio or ratio < fit.ratio - 1.5 / _STEPS else fit.ratio


def after_overflow(rewrite: Rewrite, overflow: Overflow) -> Calibration | None:
    """A fit under which the prompt that was refused is too large, unless the prompt was not at fault."""
    fit, max_output, window = rewrite.fit, rewrite.job.request.max_output, overflow.limit
    if overflow.prompt and rewrite.counted >= _LEAST_TOKENS and not _holds_files(rewrite):
        fit = replace(fit, ratio=max(fit.ratio, _stepped(overflow.prompt / rewrite.counted)))
    refused = scaled(rewrite.counted, fit)
    if window:
        reserved = 0 if overflow.input_only else max_output or 0
        if reserved >= window - window // 8 and (overflow.prompt or refused) < window:
            return None
        fit = replace(fit, window=window, input_only=overflow.input_only)
        if _learned_limit(fit, max_output) < refused:
            return fit
    return replace(fit, limit=max(1, int(refused * _BLIND_CUT)))


def _learned_limit(fit: Calibration, max_output: int | None) -> int:
    """For the prompt. A provider that has once refused may also insist on room for all of `max_tokens`."""
    limits = [fit.limit or sys.maxsize]
    if fit.window:
        limits.append(Window(fit.window, fit.input_only).usable(max_output))
        if not fit.input_only and (left := fit.window - (max_output or 0)) > fit.window // 8:
            limits.append(left)
    return min(limits)


def _holds_files(rewrite: Rewrite) -> bool:
    """What a file costs is unknown, so a count that includes one says nothing of the vocabulary."""
    shown = zip(rewrite.transaction.messages, rewrite.transaction.rows, strict=True)
    return any(_files_in(message) for message, row in shown if row.tokens_after >= PAGE)


def _files_in(message: Message) -> list[int]:
    """What was allowed for each attachment that is large and is not text."""
    parts = zip_longest(message.attachments, message.documents)
    return [size for size, text in parts if size >= PAGE and not text]


def _stepped(ratio: float) -> float:
    return min(_MOST, max(1.0, ceil(round(ratio * _STEPS, 6)) / _STEPS))


class Calibrations:
    """A conversation carries its fit in the journal. A new one starts from what the last has learned."""

    def __init__(self) -> None:
        self._latest: LRU[tuple[str, str, str], tuple[Calibration, float]] = LRU(SMALL_BYTES)

    def of(self, found: Found[JournalEntry], model: str, route: Route, caller: str) -> Calibration:
        own = (found.same and found.same.fit, found.earlier and (found.earlier.learned or found.earlier.fit))
        if fit := next((fit for fit in own if fit and fit.model == model), None):
            return fit
        fit, learned_at = self._latest.get((caller, route.upstream.url, model)) or (None, 0.0)
        return (
            fit if fit and time.time() - learned_at < _REMEMBERED_SECONDS else Calibration(model, route.ratio)
        )

    def share(self, fit: Calibration, route: Route, caller: str) -> None:
        self._latest.put((caller, route.upstream.url, fit.model), (replace(fit, limit=None), time.time()))

    def learn(self, rewrite: Rewrite, reading: Reading) -> dict[bytes, Struct]:
        """Take in what a reply said of its prompt. Returns what to add to the stored journal."""
        job = rewrite.job
        if job.route.shadow:
            return {}
        fit = after_reply(rewrite, reading)
        if is_truncated(rewrite, reading):
            rewrite.record.events.append(truncation_warning(rewrite, reading, fit))
        entries = {k: e for k, e in rewrite.transaction.journal.items() if isinstance(e, JournalEntry)}
        # What new conversations start from may differ from this one's fit, and is corrected by itself.
        known = self.of(Found(None), fit.model, job.route, job.caller)
        if entries and (shared := after_reply(dataclasses.replace(rewrite, fit=known), reading)) != known:
            self.share(shared, job.route, job.caller)
        return {key: replace(entry, learned=fit) for key, entry in entries.items() if fit != rewrite.fit}
