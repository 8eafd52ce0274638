"""Fits a budget to a model: how it counts, how much it takes, and learning both from its answers."""

from __future__ import annotations

import sys
import time
from math import ceil

from msgspec.structs import replace

from graticule import tokens
from graticule.core.budget import Bound
from graticule.core.lru import LRU
from graticule.engine.job import Rewrite
from graticule.engine.journal import Found
from graticule.settings.routes import Route
from graticule.store.records import Fit, JournalEntry
from graticule.windows import UNKNOWN, Window, window_of
from graticule.wire.attachments import PAGE
from graticule.wire.complaints import Overflow
from graticule.wire.request import Request

_STEPS = 20
_MOST = 4.0
_LEAST_TOKENS, _TELLING_TOKENS, _USUAL = 256, 4000, 1.6
"""A provider adds hundreds of tokens of its own, so a short prompt is believed only up to a usual ratio."""
_BLIND_CUT = 0.7
_REMEMBERED_SECONDS = 3600
"""A local server may be restarted with another window."""


def scaled(count: int, fit: Fit) -> int:
    return ceil(round(count * fit.ratio, 6))


def bound_for(request: Request, route: Route, fit: Fit, *, stretched: bool) -> Bound:
    """In the model's tokens. A hard budget yields only to a window that is certain."""
    window = Window(route.window) if route.window else None
    if window is None and (route.budget == "auto" or stretched):
        window = window_of(request.model) or UNKNOWN
    limits = (
        window.usable(request.max_output) if window else None,
        fit.window and _usable(fit.window, request.max_output),
        fit.limit,
    )
    usable = min(filter(None, limits), default=sys.maxsize)
    return Bound.of(usable if stretched else route.budget, usable, scaled(request.fixed_tokens, fit))


def _usable(window: int, max_output: int | None) -> int:
    """A provider that has once refused may also insist on room for all of `max_tokens`."""
    left = window - (max_output or 0)
    return min(Window(window).usable(max_output), left if left > window // 8 else window)


def after_usage(rewrite: Rewrite, reported: int) -> Fit:
    """The ratio rises at once, and falls only by two steps or more, so that noise moves no cut."""
    fit, counted = rewrite.fit, rewrite.counted
    if counted < _LEAST_TOKENS or not reported or tokens.is_exact_for(fit.model) or _holds_files(rewrite):
        return fit
    ratio = _stepped(reported / counted)
    if counted < min(_TELLING_TOKENS, rewrite.record.budget / 4 / fit.ratio):
        ratio = min(ratio, max(fit.ratio, _USUAL))
    return replace(fit, ratio=ratio) if ratio > fit.ratio or ratio < fit.ratio - 1.5 / _STEPS else fit


def after_overflow(rewrite: Rewrite, overflow: Overflow) -> Fit | None:
    """A fit under which the prompt that was refused is too large, unless the prompt was not at fault."""
    fit, max_output, window = rewrite.fit, rewrite.job.request.max_output, overflow.limit
    if overflow.prompt and rewrite.counted >= _LEAST_TOKENS and not _holds_files(rewrite):
        fit = replace(fit, ratio=max(fit.ratio, _stepped(overflow.prompt / rewrite.counted)))
    refused = scaled(rewrite.counted, fit)
    if window and (max_output or 0) >= window - window // 8 and (overflow.prompt or refused) < window:
        return None
    fit = replace(fit, window=window or fit.window)
    explained = window and _usable(window, max_output) < refused
    return fit if explained else replace(fit, limit=max(1, int(refused * _BLIND_CUT)))


def _holds_files(rewrite: Rewrite) -> bool:
    """What a document costs is unknown, so a count that includes one says nothing of the vocabulary."""
    shown = zip(rewrite.transaction.messages, rewrite.transaction.rows, strict=True)
    return any(m.attachments and row.tokens_after >= PAGE and max(m.attachments) >= PAGE for m, row in shown)


def _stepped(ratio: float) -> float:
    return min(_MOST, max(1.0, ceil(round(ratio * _STEPS, 6)) / _STEPS))


class Fits:
    """A conversation carries its fit in the journal. A new one starts from what the last has learned."""

    def __init__(self) -> None:
        self._latest: LRU[tuple[str, str, str], tuple[Fit, float]] = LRU(1000)

    def of(self, found: Found[JournalEntry], model: str, route: Route, caller: str) -> Fit:
        own = (found.same and found.same.fit, found.earlier and (found.earlier.learned or found.earlier.fit))
        if fit := next((fit for fit in own if fit and fit.model == model), None):
            return fit
        fit, learned_at = self._latest.get((caller, route.upstream.url, model)) or (None, 0.0)
        return fit if fit and time.time() - learned_at < _REMEMBERED_SECONDS else Fit(model, route.ratio)

    def share(self, fit: Fit, route: Route, caller: str) -> None:
        self._latest.put((caller, route.upstream.url, fit.model), (replace(fit, limit=None), time.time()))
