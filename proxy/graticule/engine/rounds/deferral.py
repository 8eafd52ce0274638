"""Decides which tools one request carries whole. The journal has those that the request before it carried.

Where the provider can, a tool is loaded in the middle of the prompt, and the fold keeps it there. Elsewhere it
joins `tools`, which stands at the very start, so that the prompt cache is lost.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

from graticule.core.budget import MIN_ROOM
from graticule.core.marks import NOT_LOADED, counted
from graticule.core.view import View
from graticule.engine.job import Job
from graticule.engine.journal import Found
from graticule.engine.rounds.catalogue import Catalogue, Offer
from graticule.engine.rounds.splices import MOST_TOOLS, may_change_tools
from graticule.store.records import JournalEntry, WholeTools
from graticule.wire.definitions import Answer, forced
from graticule.wire.dialect import Dialect
from graticule.wire.profiles import loads_tools
from graticule.wire.request import Request

_SHARE, _AFTER_UNLOADING, _AT_ONCE = 0.5, 0.35, 0.7
"""Of the room: what loaded tools may grow to, what they are then cut back to, and what one reply may load."""


def deferral_for(job: Job, dialect: Dialect, request: Request) -> Deferral | None:
    settings = job.route.policy.defer_tools
    if not (settings.enabled and may_change_tools(job)):
        return None
    catalogue = Catalogue(dialect, request, settings)
    return Deferral(job, dialect, request, catalogue) if catalogue.saving else None


class Deferral:
    def __init__(self, job: Job, dialect: Dialect, request: Request, catalogue: Catalogue) -> None:
        self._dialect, self._catalogue = dialect, catalogue
        self._native = _is_native(job, catalogue)
        self._uses = list(catalogue.uses(request.history))
        self._last_reply = max((p for p, message in enumerate(request.history) if message.calls), default=0)
        # What the client's own search has found must stay defined, or the provider refuses the reference.
        found = [] if self._native else [name for message in request.history for name in message.loads]
        self._forced = catalogue.sizes.keys() & {*forced(request), *found}
        unlisted = 1 + catalogue.definitions.count - len(catalogue.sizes)
        self._slots = MOST_TOOLS - unlisted if dialect.name == "chat" else len(catalogue.sizes)

        loads = [use for use in self._uses if use.is_load] if self._native else []
        texts = (request.history[use.position].text for use in loads)
        answers = [
            Answer(use.position, use.names, text if text == NOT_LOADED else "")
            for use, text in zip(loads, texts, strict=True)
        ]
        if answers:
            request = dialect.reparsed(request, catalogue.definitions.loading(request, answers))
        self._request = request
        self.bare = self._carrying(())
        """The request with no listed tool among its `tools`."""
        self.whole, self._room = WholeTools((), self._native), 0

    def chosen(self, found: Found[JournalEntry], room: int) -> Request:
        """The request with the tools that are in use. `room` is what the bare one leaves for its history."""
        self._room, before = room, tools_before(found)
        entry = found.same or found.earlier
        held = entry.tools.names if entry and entry.tools else ()
        names = {name for name in held if name in self._catalogue.sizes}
        if not (found.same and found.same.tools):
            names.update(self._in_use(found.point if before else 0))
        names.update(self._forced)
        has_grown = not names.issubset(held)
        if len(names) > self._slots or self._size(names) > room * (_SHARE if has_grown else _AT_ONCE):
            names = self._cut_back(names)
        self.whole = WholeTools(tuple(sorted(names)), self._native)
        # The fold has the history of the bare request, in which every reference counts.
        return replace(self._carrying(names), history=self.bare.history) if names else self.bare

    def offer(self, view: View | None) -> Offer:
        history = self.bare.history
        shown = (p for p in view.entries if p >= 0) if view else range(len(history))
        loaded = {*self.whole.names, *(name for position in shown for name in history[position].loads)}
        room = min(int(self._room * _AT_ONCE), self._room - 2 * MIN_ROOM) - self._size(self._forced)
        return Offer(self._catalogue, loaded, room, self._slots - len(self._forced))

    def has_unloaded(self, found: Found[JournalEntry]) -> bool:
        before = tools_before(found)
        gone = set(before.names if before else ()).difference(self.whole.names)
        return not gone.isdisjoint(self._catalogue.sizes)

    def describe(self) -> str:
        how = "the provider's deferral" if self._native else "the proxy"
        return f"{counted(len(self._catalogue.sizes), 'tool')} listed by name, to be loaded through {how}"

    def _in_use(self, start: int) -> list[str]:
        """From this point of the history on. One that the provider has loaded needs no place in `tools`."""
        if not self._native:
            return [name for use in self._uses if use.position >= start for name in use.names]
        history = self.bare.history
        loaded = {name for message in history for name in message.loads}
        calls = (use for use in self._catalogue.uses(history, start) if not use.is_load)
        return [name for use in calls for name in use.names if name not in loaded]

    def _cut_back(self, names: set[str]) -> set[str]:
        """The least recently used go. Those of the last reply stay if they can, since it may wait for them."""
        sizes, last_reply, kept = self._catalogue.sizes, self._last_reply, set(self._forced)
        size = self._size(kept)
        # The model has just been told that these are loaded.
        promised = [use for use in self._uses if use.is_load and use.position > last_reply]
        for use in (*promised, *reversed(self._uses)):
            limit = self._room * (_AT_ONCE if use.position > last_reply else _AFTER_UNLOADING)
            for name in use.names:
                if name in names - kept and size + sizes[name] <= limit and len(kept) < self._slots:
                    kept.add(name)
                    size += sizes[name]
        return kept

    def _size(self, names: Iterable[str]) -> int:
        return sum(self._catalogue.sizes[name] for name in names)

    def _carrying(self, names: Iterable[str]) -> Request:
        catalogue, absent = self._catalogue, self._catalogue.sizes.keys() - names
        parts = catalogue.definitions.without(self._request, absent, catalogue.loader, natively=self._native)
        return self._dialect.reparsed(self._request, *parts)


def tools_before(found: Found[JournalEntry]) -> WholeTools | None:
    return found.earlier.tools if found.earlier else None


def change_between(before: WholeTools | None, now: WholeTools | None) -> str:
    """For the log."""
    if before is None or now is None:
        return "tools are now deferred" if now else "tools are no longer deferred"
    if before.native != now.native:
        return "tools are now loaded in another way"
    added, gone = _less(now.names, before.names), _less(before.names, now.names)
    changes = (f"{verb} {names}" for verb, names in (("added", added), ("took out", gone)) if names)
    return f"{' and '.join(changes)} at the start of the prompt"


def _less(names: Sequence[str], others: Sequence[str]) -> str:
    rest = [name for name in names if name not in others]
    return ", ".join(rest) if len(rest) <= 3 else counted(len(rest), "tool")


def _is_native(job: Job, catalogue: Catalogue) -> bool:
    request, setting = job.request, job.route.policy.defer_tools.native
    if setting == "never" or request.dialect not in ("messages", "responses"):
        return False
    is_known = loads_tools(request.dialect, request.model, job.route.upstream.url)
    return setting == "always" or is_known or catalogue.definitions.shows_deferral
