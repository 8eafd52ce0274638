"""What each message adds to the account: its lines, each with its worth."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from graticule.clients.actions import Action
from graticule.clients.edits import changes_in
from graticule.clients.output import unwrapped
from graticule.clients.purposes import purpose_of
from graticule.clients.scripts import inner_calls
from graticule.clients.todos import is_about_todos
from graticule.core.conversation import Call, Voice
from graticule.core.draft import Draft
from graticule.distill.speech import words_to_the_user
from graticule.distill.telling import Line, changed_lines, output_lines, sentences
from graticule.stages.select.ledger import has_failed, took_effect
from graticule.stages.select.tasks import is_closing
from graticule.stages.simplify.reading import reading_of
from graticule.stages.sources import OUTPUTS, action_behind, call_behind, calls_in, is_unasked, settings_for


class _Weight(NamedTuple):
    worth: float
    depth: float
    """After so many of an entry's lines, the next is worth half."""


_CLOSING, _REMARK, _REPORT = _Weight(1.0, 14), _Weight(0.75, 4), _Weight(0.7, 12)
_EDIT, _DOCUMENT = _Weight(0.65, 5), _Weight(0.65, 14)
_EFFECT, _FAILURE, _RUN, _LOOK = _Weight(1.3, 4), _Weight(0.9, 5), _Weight(0.7, 6), _Weight(0.42, 5)
_REFUSAL = _Weight(0.75, 1)
"""For an edit that was not made."""
_OUTCOME = 2.0
"""For the first statement of a closing reply, which is all that is left of an old task."""
_MOST_LINES, _HEAD_CHARACTERS = 50, 200
_PROSE = (".md", ".rst", ".txt")


class Entry(NamedTuple):
    position: int
    head: str
    """Who spoke, or the call with how it ended."""
    worth: float
    """Of the head without any line."""
    lines: tuple[Line, ...]
    key: bytes = b""
    path: str = ""
    failed: bool = False
    since: str = ""
    """What a later step did to it."""
    last: int = -1
    """The place of its source's last line, so that a cut at the end can be marked."""
    reads: tuple[str, ...] = ()
    tool: str = ""
    """Its name, if it is presumed to have had an effect."""


def entries_of(draft: Draft, position: int) -> Iterator[Entry]:
    if draft.label(position).voice is Voice.MODEL:
        yield from _speech(draft, position)
    elif is_unasked(draft, position):
        yield _told(position, "an agent reported:", 0, draft.history[position].text, _REPORT)
    elif draft.label(position).voice in OUTPUTS:
        call, action = call_behind(draft, position), action_behind(draft, position)
        yield from _deed(draft, position, call, action) if call and action else ()


def _weighed(lines: list[Line], weight: _Weight) -> tuple[Line, ...]:
    """Breadth before depth: each further line of one entry adds less."""
    best = sorted(lines, key=lambda line: (-line.worth, line.place))[:_MOST_LINES]
    worths = (line.worth * weight.worth / (1 + rank / weight.depth) for rank, line in enumerate(best))
    return tuple(sorted(line._replace(worth=worth) for line, worth in zip(best, worths, strict=True)))


def _last(lines: list[Line]) -> int:
    return lines[-1].place if lines else -1


def _told(position: int, head: str, worth: float, text: str, weight: _Weight) -> Entry:
    lines = sentences(text)
    return Entry(position, head, worth, _weighed(lines, weight), last=_last(lines))


def _speech(draft: Draft, position: int) -> Iterator[Entry]:
    closes = is_closing(draft, position)
    spoken = (
        [value for call in calls_in(draft, position) for _, value in call.fields()]
        if closes and draft.history[position].calls
        else []
    )
    lines = sentences("\n".join([words_to_the_user(draft.history[position]), *spoken]))
    weighed = _weighed(lines, _CLOSING if closes else _REMARK)
    if closes and (first := next((line.place for line in lines if line.worth >= 1), None)) is not None:
        weighed = tuple(line._replace(worth=_OUTCOME) if line.place == first else line for line in weighed)
    if weighed:
        yield Entry(
            position, "you replied:" if closes else "you:", 0, weighed, last=_last(lines) if closes else -1
        )


def _deed(draft: Draft, position: int, call: Call, action: Action) -> Iterator[Entry]:
    result, purpose = draft.history[position].text, purpose_of(call, settings_for(draft, call))
    reading, failed = reading_of(draft, position), has_failed(draft, position)
    if purpose in ("plan", "report", "answer") and not failed:
        told = max((value for _, value in call.fields()), key=len, default="") if purpose == "plan" else ""
        text = max(told, unwrapped(result).text, key=len)
        yield _told(
            position, f"{action.gist[:80]} →", _RUN.worth, text, _EFFECT if purpose == "answer" else _REPORT
        )
        return
    is_elsewhere = purpose != "nothing" or is_about_todos(call)
    if is_elsewhere and not (action.changes or action.command or failed):
        return
    is_edit = bool(action.changes) and took_effect(draft, position, action) is not False
    edits = list(_edits(position, call, action)) if is_edit else []
    yield from edits
    if edits and not action.does_more:
        return

    is_effect = action.shell.publishes if action.shell else not (action.repeatable or action.changes)
    weight = _LOOK if action.repeatable else _FAILURE if failed else _EFFECT if is_effect else _RUN
    if action.changes and not action.shell:
        weight, failed = _LOOK if is_edit else _REFUSAL, not is_edit
    first, *more = (action.command or action.gist).split("\n")
    head = first if len(first) <= _HEAD_CHARACTERS and not more else f"{first[:_HEAD_CHARACTERS]} …"
    status = (reading.status if reading.exit_code is not None or has_failed(draft, position) else "") or (
        "not done" if failed else ""
    )
    prompt = f"{action.where} $ ".lstrip() if action.command else ""
    head = prompt + head + (f" → {status}" if status else "")
    has_errors = failed or not action.repeatable
    lines = output_lines(reading, has_errors=has_errors)
    last = _last(lines)
    if action.repeatable and not failed and lines and lines[0].place:
        lines = []  # Of a long text that can be read again, extracts and names tell more.
    if is_effect and not edits:
        message = sentences("\n".join(more))[:12]
        lines = [
            line._replace(place=line.place - len(message) - 1, worth=0.45 * line.worth, part="with")
            for line in message
        ] + lines
    worth = weight.worth * (0.5 if action.repeatable else 1)
    yield Entry(
        position,
        head,
        0 if action.reads and not action.does_more else worth,
        _weighed(lines, weight),
        action.key,
        failed=failed,
        last=last,
        reads=action.reads,
        tool=call.name if is_effect and not action.shell else "",
    )


def _edits(position: int, call: Call, action: Action) -> Iterator[Entry]:
    for change in (change for step in inner_calls(call) or [call] for change in changes_in(step)):
        if change.added or change.removed:
            path = change.path or action.changes[0]
            lines = changed_lines(change.added, change.removed)
            weighed = _weighed(lines, _DOCUMENT if path.endswith(_PROSE) else _EDIT)
            head = f"edited {'/'.join(path.split('/')[-2:])}"
            yield Entry(position, head, 0.5 * _EDIT.worth, weighed, path=path, last=_last(lines))
