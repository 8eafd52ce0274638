"""Displace: puts the rules and the current goal where attention is highest, at the start and the end."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from graticule.core.conversation import Voice
from graticule.core.draft import Draft
from graticule.core.edits import Carry, Edit, Note
from graticule.core.marks import mark
from graticule.stages.claims import replaced_at
from graticule.stages.classify import Requests, words_of
from graticule.stages.standing import rules_in_force
from graticule.stages.supplements import Supplements
from graticule.stages.tenure import Quotes, standing_rules

_NEAR = 1500
"""What stands within this many tokens of the end needs no restating."""
_GOAL_CHARACTERS = 400


@dataclass(frozen=True, slots=True)
class Stated:
    rules: str = ""
    """The standing rules, as the view has them."""
    at_tokens: int | None = None
    """The size of the view when the rules were last restated; None if that is due."""


@dataclass(frozen=True, slots=True)
class Preamble:
    """The sections that open the digest, as (heading, text)."""

    sections: tuple[tuple[str, str], ...] = ()


class _Line(NamedTuple):
    place: int
    """Lines are shown in the order in which they were said, so that the last word stands last."""
    text: str


def displace(draft: Draft) -> Iterator[Edit]:
    """At the start: the policy's rules, the user's words, and which request is the current one."""
    latest = draft.carried(Requests).latest
    said, current = [], ""
    for quote in draft.carried(Quotes).shown:
        line = f"[turn {draft.item(quote.position).turn}] {quote.text}"
        if draft.policy.claims.enabled and (turn := replaced_at(draft, quote.position)):
            line += " " + mark(f"some of this was replaced at turn {turn}")
        if quote.position == latest:
            current = line
        elif draft.label(quote.position).voice is Voice.HUMAN:
            said.append(line)
    sections = (
        ("Standing rules", standing_rules(draft)),
        (
            "Past messages from the user (their rules and facts still hold)",
            "\n".join(said),
        ),
        *draft.carried(Supplements).sections(trusted=True),
        ("The user's latest message, as of this digest", current),
    )
    yield Carry(Preamble(tuple(section for section in sections if section[1])))
    yield Carry(Stated(standing_rules(draft)))


def remind(draft: Draft) -> Iterator[Edit]:
    """At the end: changed standing rules at once, and a restatement after each collection and stretch."""
    stated, settings, rules = draft.carried(Stated), draft.policy.displace, standing_rules(draft)
    if draft.note_host() is None:
        return
    if rules != stated.rules:
        heading = "these standing rules replace the earlier ones" if stated.rules else "standing rules"
        text = f"{mark(heading)}\n{rules}" if rules else mark("the standing rules no longer apply")
        yield Note(text, "states the policy's rules", trusted=True)
        yield Carry(Stated(rules, draft.view.tokens))
        return
    since = draft.view.tokens - (stated.at_tokens or draft.view.collected_tokens)
    due = draft.collecting or (draft.view.collections > 0 and 0 < settings.every_tokens <= since)
    if settings.enabled and due:
        if text := _restatement(draft, min(settings.max_tokens, draft.room.size // 12, draft.spare // 3)):
            yield Note(text, "restates the rules and the goal", trusted=True)
        yield Carry(Stated(rules, draft.view.tokens))


def _restatement(draft: Draft, allowance: int) -> str:
    heading = mark("a reminder, added by the context proxy; the user's later words come first")
    lines: dict[str, _Line] = {}
    allowance -= draft.count(heading)
    for line in _reminders(draft):
        if (tokens := draft.count(line.text) + 1) <= allowance:
            allowance -= tokens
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
    if draft.view.tokens - opening - sum(quote.tokens for quote in draft.carried(Quotes).shown) <= _NEAR:
        return
    rules = draft.policy.rules
    yield from (_Line(n - len(rules), f"Rule: {rule.text}") for n, rule in enumerate(rules))
    requests = draft.carried(Requests)
    if requests.latest is not None and requests.latest not in near:
        text = words_of(draft.history[requests.latest])
        if 0 < len(text) <= _GOAL_CHARACTERS:
            yield _Line(draft.end, f"Latest request: {text}")
        elif text:
            start = " ".join(text[: _GOAL_CHARACTERS // 2].split())
            yield _Line(draft.end, f"Latest request, given in full above: {start} …")
        near.add(requests.latest)
    places = {*draft.visible(), *(quote.position for quote in draft.carried(Quotes).kept)}
    said = [p for p in places if draft.label(p).voice is Voice.HUMAN and p != requests.first]
    for position, rule in rules_in_force(draft, said, skipped=near):
        yield _Line(position, f"Rule (turn {draft.item(position).turn}): {rule}")
