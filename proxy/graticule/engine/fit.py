"""Fits a budget to a model: how it counts, how much it takes, and learning both from its answers."""

from __future__ import annotations

import sys
import time
from math import ceil

from msgspec.structs import replace

from graticule import tokens
from graticule.core.budget import Bound
from graticule.core.lru import LRU
from graticule.engine.journal import Found
from graticule.settings.routes import Route
from graticule.store.records import Fit, JournalEntry
from graticule.windows import UNKNOWN, Window, window_of
from graticule.wire.complaints import Overflow
from graticule.wire.request import Request

_STEPS = 20
_MOST = 4.0
_TELLING_TOKENS = 256
"""In a shorter prompt, a provider's fixed additions outweigh its vocabulary."""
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
    usable = min(window.usable(request.max_output) if window else sys.maxsize, fit.limit or sys.maxsize)
    return Bound.of(usable if stretched else route.budget, usable, scaled(request.fixed_tokens, fit))


def after_usage(fit: Fit, counted: int, reported: int) -> Fit:
    """The ratio rises at once, and falls only by two steps or more, so that noise moves no cut."""
    if counted < _TELLING_TOKENS or not reported or tokens.is_exact_for(fit.model):
        return fit
    ratio = _stepped(reported / counted)
    return replace(fit, ratio=ratio) if ratio > fit.ratio or ratio < fit.ratio - 1.5 / _STEPS else fit


def after_overflow(fit: Fit, overflow: Overflow, counted: int, max_output: int | None) -> Fit:
    """A fit under which the prompt that was refused is too large, whatever the provider's figures say."""
    fit = replace(fit, ratio=max(fit.ratio, _stepped((overflow.prompt or 0) / max(1, counted))))
    refused = scaled(counted, fit)
    limit = refused
    if overflow.limit:
        limit = Window(overflow.limit).usable(max_output)
        # Some providers refuse a prompt that leaves no room for all of `max_tokens`.
        if overflow.limit // 8 < overflow.limit - (max_output or 0) < limit:
            limit = overflow.limit - (max_output or 0)
    return replace(fit, limit=limit if limit < refused else max(1, int(refused * _BLIND_CUT)))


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
        self._latest.put((caller, route.upstream.url, fit.model), (fit, time.time()))
