"""Displace: restates the rules and the current goal where attention is highest, at the end of the prompt."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from graticule.core.budget import Allowance
from graticule.core.conversation import Voice
from graticule.core.draft import Draft
from graticule.core.edits import Carry, Edit, Note
from graticule.core.marks import mark
from graticule.stages.classify.context import is_question
from graticule.stages.classify.standing import rules_in_force
from graticule.stages.classify.words import words_of
from graticule.stages.select.tasks import is_closing
from graticule.stages.state import Stated, state_of

_NEAR = 1500
"""What stands within this many tokens of the end needs no restating."""
_GOAL_CHARACTERS = 400
_RESUMES = re.compile(
    r"\b(?:back to|returning to|resuming|carrying on with|where (?:I|we) left off)\b", re.IGNORECASE
)
_ASIDE = 12
"""Messages within which a model that turns back to its earlier work has served the request between."""


class _Line(NamedTuple):
    place: int
    """Lines are shown in the order in which they were said, so that the last word stands last."""
    text: str


def displace(draft: Draft) -> Iterator[Edit]:
    """A new digest states the standing rules at the start, and has them due again at the end."""
    yield _stated(draft, at_tokens=None)


def _stated(draft: Draft, at_tokens: int | None) -> Carry:
    return Carry(replace(state_of(draft), stated=Stated("\n".join(draft.policy.rule_lines), at_tokens)))


def remind(draft: Draft) -> Iterator[Edit]:
    """At the end: changed standing rules at once, and a restatement after each collection and stretch."""
    stated, settings, rules = (
        state_of(draft).stated,
        draft.policy.displace,
        "\n".join(draft.policy.rule_lines),
    )
    if draft.note_host() is None:
        return
    if rules != stated.rules:
        heading = "these standing rules replace the earlier ones" if stated.rules else "standing rules"
        text = f"{mark(heading)}\n{rules}" if rules else mark("the standing rules no longer apply")
        yield Note(text, "states the policy's rules", trusted=True)
        yield _stated(draft, draft.view.tokens)
        return
    since = draft.view.tokens - (stated.at_tokens or draft.view.collected_tokens)
    due = draft.collecting or (draft.view.collections > 0 and 0 < settings.every_tokens <= since)
    if settings.enabled and due:
        if text := _restatement(draft, min(settings.max_tokens, draft.room.size // 12, draft.spare // 3)):
            yield Note(text, "restates the rules and the goal", trusted=True)
        yield _stated(draft, draft.view.tokens)


def _restatement(draft: Draft, tokens: int) -> str:
    heading = mark("a reminder, added by the context proxy; the user's later words come first")
    lines: dict[str, _Line] = {}
    allowance = Allowance(tokens - draft.count(heading), draft.count)
    for line in _reminders(draft):
        if allowance.take(line.text):
            lines[line.text] = line
        elif 0 <= line.place < draft.end:
            # An older rule must not appear without a newer one that may overrule it.
            break
    ordered = sorted(lines.values(), key=lambda line: -line.place)[::-1]
    return "\n".join([heading, *(line.text for line in ordered)]) if lines else ""


def _reminders(draft: Draft) -> Iterator[_Line]:
    """In order of importance. Only a human's words and the policy's: never what a tool returned."""
    near, tokens = set(), 0
    for entry in reversed(draft.view.ordered()):
        if (tokens := tokens + entry.tokens) > _NEAR and entry.position < draft.view.newest:
            break
        near.add(entry.position)
    opening = sum(draft.history[p].tokens for p in draft.visible() if draft.item(p).turn == 0)
    if draft.view.tokens - opening - sum(quote.tokens for quote in state_of(draft).quotes.shown) <= _NEAR:
        return
    rules = draft.policy.rules
    yield from (_Line(n - len(rules), f"Rule: {rule.text}") for n, rule in enumerate(rules))
    requests = state_of(draft).requests
    places = {*draft.visible(), *(quote.position for quote in state_of(draft).quotes.kept)}
    # What may be a correction of the user's is never restated, but it does cast doubt on what came before it.
    doubts = {p for p in places if draft.label(p).voice is Voice.DOUBTFUL and draft.label(p).words}
    latest = requests.latest
    is_due = latest is not None and latest not in near and max(doubts, default=0) <= latest
    if latest is not None and is_due and _is_in_hand(draft, latest) and (text := words_of(draft, latest)):
        if len(text) > _GOAL_CHARACTERS:
            text = f"{' '.join(text[: _GOAL_CHARACTERS // 2].split())} … (given in full above)"
        yield _Line(draft.end, f"Since turn {draft.item(latest).turn} you have been working on: {text}")
        near.add(latest)
    said = [p for p in places if draft.label(p).voice is Voice.HUMAN and p != requests.first]
    for position, rule in rules_in_force(draft, [*said, *doubts], skipped=near | doubts):
        yield _Line(position, f"Rule (turn {draft.item(position).turn}): {rule}")


def _is_in_hand(draft: Draft, request: int) -> bool:
    """Restating a request that has been served invites the model to do it again."""
    since = range(request + 1, draft.end)
    resumed = any(
        _RESUMES.search(draft.history[p].text, 0, 600)
        for p in since[:_ASIDE]
        if draft.label(p).voice is Voice.MODEL
    )
    # A question that breaks in is answered along the way, with no reply of its own.
    is_aside = len(since) > _ASIDE and _breaks_in(draft, request) and is_question(words_of(draft, request))
    return not resumed and not is_aside and not any(is_closing(draft, position) for position in since)


def _breaks_in(draft: Draft, request: int) -> bool:
    last = next((p for p in reversed(range(request)) if draft.label(p).voice is Voice.MODEL), None)
    return last is not None and bool(draft.history[last].calls) and not is_closing(draft, last)
