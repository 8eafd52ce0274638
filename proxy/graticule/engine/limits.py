"""Where a request stands in the journal, and how many tokens it may take."""

from __future__ import annotations

from collections.abc import Callable
from math import ceil
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from graticule.core.budget import MIN_ROOM, Bound
from graticule.core.conversation import Role
from graticule.core.fold import Chain
from graticule.engine.attempt import Attempt
from graticule.engine.calibration import Calibrations, bound_for, scaled, window_for
from graticule.engine.journal import Found
from graticule.engine.rounds.catalogue import Catalogue
from graticule.engine.stems import followed
from graticule.settings.routes import Route
from graticule.store.records import Calibration, JournalEntry
from graticule.wire.document import Refusal
from graticule.wire.replies import OVERFLOW

T = TypeVar("T")
_WORKING_ROOM = 4000


class Limits(NamedTuple):
    chain: Chain
    found: Found[JournalEntry]
    fit: Calibration
    bound: Bound
    """In the model's tokens."""


def fitted(
    attempt: Attempt, calibrations: Calibrations, fold: Callable[[Attempt, Limits], T]
) -> tuple[Limits, T]:
    """Folds within the limits. What was learned may be wrong, so it gives way before a request is refused."""
    job, request, route, record = attempt.job, attempt.request, attempt.job.route, attempt.record
    chain = job.chain(request, route.lane, route.shadow, job.memory and job.memory.scope)
    found = attempt.lookup.along(chain, JournalEntry)
    found = followed(attempt, chain, found) if route.policy.enabled else found
    learned = job.fit or calibrations.of(found, request.model, route, job.caller)
    fits, said = _ever_less_of(learned, route), len(record.events)
    while True:
        fit = fits.pop(0)
        if fit != learned:
            attempt.say("budget", "warning", _set_aside(learned, fit))
        if attempt.deferral:
            bound = bound_for(request, route, fit, stretched=False).over(fit.ratio)
            attempt.load_tools(found, bound.budget - request.fixed_tokens)
        limits = _limits(attempt, chain, found, fit)
        try:
            return limits, fold(attempt, limits)
        except Refusal:
            if not fits:
                raise
            record.error, record.window_guessed, record.events = None, False, record.events[:said]


def _ever_less_of(fit: Calibration, route: Route) -> list[Calibration]:
    """The ratio goes first and the window last, since that is the provider's own figure."""
    unscaled = replace(fit, ratio=min(fit.ratio, route.ratio))
    fits = (fit, unscaled, replace(unscaled, limit=None), replace(unscaled, limit=None, window=None))
    return list(dict.fromkeys(fits))


def _set_aside(learned: Calibration, fit: Calibration) -> str:
    names = (name for name in ("ratio", "limit", "window") if getattr(learned, name) != getattr(fit, name))
    values = " and ".join(f"{name} of {getattr(learned, name):,}" for name in names)
    return f"the learned {values} would leave no room for this request, so the upstream is left to judge it"


def _limits(attempt: Attempt, chain: Chain, found: Found[JournalEntry], fit: Calibration) -> Limits:
    job, request, route = attempt.job, attempt.request, attempt.job.route
    bound = _bound(attempt, fit, stretched=False)
    setting = route.policy.stretch_summaries
    may_stretch = setting == "always" or (setting == "auto" and route.budget == "auto")
    if may_stretch and scaled(request.tokens, fit) > bound.budget and job.wants_summary:
        attempt.say("budget", "note", "asks for a summary of the conversation, so it may fill the window")
        chain, found, bound = job.chain(request, "summary"), Found(None), _bound(attempt, fit, stretched=True)
    return Limits(chain, found, fit, bound)


def _bound(attempt: Attempt, fit: Calibration, *, stretched: bool) -> Bound:
    window = window_for(attempt.request, attempt.job.route, fit, stretched=stretched)
    if window and window.is_guess and not attempt.record.window_guessed:
        attempt.record.window_guessed = True
        source = f", like that of {window.guessed_from}" if window.guessed_from else ""
        why = f"the model's window is a guess: {window.tokens:,} tokens{source}. `models.NAME.window` sets it"
        attempt.say("budget", "note", why)
    return bound_for(attempt.request, attempt.job.route, fit, stretched=stretched)


def refuse_if_over(attempt: Attempt, limits: Limits) -> None:
    """For a request of which nothing can be cut."""
    request = attempt.request
    if scaled(request.tokens, limits.fit) <= limits.bound.ceiling:
        return
    system = {message.key: message.tokens for message in request.history if message.role is Role.SYSTEM}
    fixed, limit = scaled(request.fixed_tokens + sum(system.values()), limits.fit), limits.bound.ceiling
    window = "" if limit == attempt.job.route.budget else ", with a model whose window holds it"
    attempt.record.error = (
        f"The system messages and tools, which Graticule never cuts, take {fixed} tokens, and the limit is "
        f"{limit} tokens, of which the conversation needs at least {MIN_ROOM}. "
        f"A budget of {_workable(fixed)} would do{window}. {_what_deferral_does(attempt, limits, fixed)}"
    )
    if not attempt.job.route.shadow:
        raise Refusal(attempt.record.error, "messages", OVERFLOW)


def _workable(fixed: int) -> int:
    """A budget that leaves room to work in, and not only for one message."""
    return 1000 * ceil((fixed + max(_WORKING_ROOM, fixed // 4)) / 1000)


def _what_deferral_does(attempt: Attempt, limits: Limits, fixed: int) -> str:
    job, settings = attempt.job, attempt.job.route.policy.defer_tools
    if attempt.deferral:
        return "`defer_tools` is on: pin fewer tools, or lower `defer_tools.words`."
    may_defer = job.request.history and job.request.takes_tools
    catalogue = Catalogue(attempt.dialect, job.request, settings) if may_defer else None
    if not (catalogue and catalogue.saving):
        return "`defer_tools: true` would not help, since there are too few tools that it can defer."
    if not (job.sees_reply and job.request.has_one_reply):
        return "`defer_tools: true` would help, but needs the server, and one reply to each request."
    left = fixed - scaled(catalogue.saving, limits.fit)
    enough = "this limit" if _workable(left) <= limits.bound.ceiling else f"a budget of {_workable(left)}"
    return f"With `defer_tools: true` in the policy they would take about {left}, and {enough} would do."
