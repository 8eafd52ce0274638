"""Loop detection: the same action with the same result, or the same error whatever is tried."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from graticule.core.draft import JOINT, Draft
from graticule.core.edits import Carry, Edit, Note, Shorten
from graticule.core.marks import framed, mark
from graticule.distill.alarms import is_error
from graticule.stages.simplify.reading import reading_of
from graticule.stages.sources import OUTPUTS, action_behind, call_behind
from graticule.stages.state import Tries, Try, state_of

_VARYING = re.compile(
    r"0x[0-9a-f]+|\d+(?:\.\d+)? ?(?:ms|s|seconds)\b|\d\d:\d\d:\d\d(?:\.\d+)?|(?<=line )\d+|(?<=\w:)\d+"
)
"""Addresses, times and line numbers, which differ between two runs that went the same way."""
_WAITING = re.compile(r"\bsleep \d|wait|poll|output|status", re.IGNORECASE)
_WORTH_FOLDING = 60
_LISTED = 8
_TELLING = 16
"""In fewer characters, such as "Error: 1", different failures look alike."""


def loops(draft: Draft) -> Iterator[Edit]:
    settings = draft.policy.loops
    if not settings.enabled:
        return
    recent = [
        t for t in state_of(draft).tries.recent if draft.turn - draft.item(t.position).turn < settings.turns
    ]
    loop: list[Try] = []
    for position in draft.arrived:
        if draft.label(position).voice in OUTPUTS and (new := _try(draft, position)):
            recent = [*_still_open(draft, recent, new), new]
            # Calls of one turn were made before any result was seen, so they count once.
            repeats = list({draft.item(t.position).turn: t for t in recent if _is_repeat(t, new)}.values())
            loop = repeats if len(repeats) >= settings.repeats else loop
    quiet_until = state_of(draft).tries.quiet_until
    if loop and draft.turn >= quiet_until and draft.note_host() is not None:
        quiet_until = draft.turn + settings.repeats
        yield from _folded(draft, loop)
        yield from _interruption(draft, loop, recent)
        recent = [t for t in recent if not _is_repeat(t, loop[-1])]
    yield Carry(replace(state_of(draft), tries=Tries(tuple(recent), quiet_until)))


def _try(draft: Draft, position: int) -> Try | None:
    call, action, reading = (
        call_behind(draft, position),
        action_behind(draft, position),
        reading_of(draft, position),
    )
    if not call or not action or (not reading.failed and _WAITING.search(action.gist[:80])):
        return None
    lines = (line.strip() for passage in reading.passages[-200:] for line in passage.text.split("\n"))
    errors = tuple(dict.fromkeys(filter(is_error, lines)))[-_LISTED:] if reading.failed else ()
    result = _VARYING.sub("", draft.history[position].text[:20_000])
    return Try(
        position,
        hash((call.name, action.key)),
        hash(result),
        errors if len("".join(errors)) >= _TELLING else (),
    )


def _still_open(draft: Draft, recent: list[Try], new: Try) -> Iterator[Try]:
    """An action with a new outcome has made progress. After an edit, a second look is no repeat."""
    edited = _is_change(draft, new) and not reading_of(draft, new.position).failed
    for old in recent:
        progressed = old.action == new.action and not _is_repeat(old, new)
        looked = not reading_of(draft, old.position).failed and not _is_change(draft, old)
        if not progressed and not (edited and looked):
            yield old


def _is_repeat(old: Try, new: Try) -> bool:
    same_error = bool(new.errors) and _VARYING.sub("", str(old.errors)) == _VARYING.sub("", str(new.errors))
    return same_error or (old.action, old.result) == (new.action, new.result)


def _folded(draft: Draft, loop: list[Try]) -> Iterator[Edit]:
    """The newest result points to an identical one that is in view. Older ones fold at a collection."""
    position = loop[-1].position
    message = draft.history[position]
    if message.text_tokens < _WORTH_FOLDING or draft.is_sealed(position) or not draft.is_whole(position):
        return
    for earlier in (t.position for t in loop[:-1]):
        if draft.is_whole(earlier) and draft.history[earlier].text == message.text:
            turn = draft.item(earlier).turn
            text = mark(f"the same output as at turn {turn}, above; archived as {message.handle}")
            yield Shorten(position, text, f"repeats turn {turn}", len(message.attachments))
            return


def _interruption(draft: Draft, loop: list[Try], recent: list[Try]) -> Iterator[Edit]:
    what = "error has come up" if loop[-1].errors else "action has given the same result"
    finding = f"the same {what} {len(loop)} times"
    attempts = [t for t in recent if t.position >= loop[0].position and (t in loop or _is_change(draft, t))]
    listing = (
        f"{mark('the attempts so far')}\n{framed(chr(10).join(_line(draft, t) for t in attempts[-_LISTED:]))}"
    )
    demand = (
        f"{mark(f'a note from the context proxy: {finding}')}\n"
        "Before you try again, state the root cause and the evidence for it, then change your approach."
    )
    if not draft.collecting or draft.count(listing + demand) + 2 * JOINT <= draft.spare:
        turns = ", ".join(str(draft.item(t.position).turn) for t in loop)
        yield Note(listing, f"lists the attempts of turns {turns}")
        yield Note(demand, f"{finding}; asks for the root cause", trusted=True)


def _is_change(draft: Draft, attempt: Try) -> bool:
    action = action_behind(draft, attempt.position)
    return bool(action and action.changes)


def _line(draft: Draft, attempt: Try) -> str:
    action = action_behind(draft, attempt.position)
    outcome = (
        max(attempt.errors[-3:], key=len, default="")[:200] or reading_of(draft, attempt.position).status
    )
    tried = f"[turn {draft.item(attempt.position).turn}] {action.gist if action else ''}"
    return f"{tried} → {outcome}" if outcome else tried
