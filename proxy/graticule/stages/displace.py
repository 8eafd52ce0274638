"""Displace: puts the rules and the current goal where attention is highest, at the start and the end."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from graticule.core.conversation import Voice
from graticule.core.draft import Draft
from graticule.core.edits import Carry, Edit, Note
from graticule.core.marks import mark
from graticule.stages.classify import Requests, rule_sentences
from graticule.stages.tenure import Quotes, standing_rules
from graticule.stages.voices import own_words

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


def displace(draft: Draft) -> Iterator[Edit]:
    """At the start: the policy's rules, the user's words, and which request is the current one."""
    latest = draft.carried(Requests).latest
    said, current = [], ""
    for quote in draft.carried(Quotes).shown:
        line = f"[turn {draft.item(quote.position).turn}] {quote.text}"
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
        yield Note(text, "states the policy's rules")
        yield Carry(Stated(rules, draft.view.tokens))
        return
    since = draft.view.tokens - (stated.at_tokens or draft.view.collected_tokens)
    due = draft.collecting or (draft.view.collections > 0 and 0 < settings.every_tokens <= since)
    if settings.enabled and due:
        if text := _restatement(draft, min(settings.max_tokens, draft.room.size // 12, draft.spare // 3)):
            yield Note(text, "restates the rules and the goal")
        yield Carry(Stated(rules, draft.view.tokens))


def _restatement(draft: Draft, allowance: int) -> str:
    heading = mark("a reminder, added by the context proxy")
    lines, allowance = [], allowance - draft.count(heading)
    for line in dict.fromkeys(_reminders(draft)):
        if (tokens := draft.count(line) + 1) <= allowance:
            allowance -= tokens
            lines.append(line)
    return "\n".join([heading, *sorted(lines, key=lambda line: not line.startswith("Rule"))]) if lines else ""


def _reminders(draft: Draft) -> Iterator[str]:
    """In order of importance. Only a human's words and the policy's: never what a tool returned."""
    near, tokens = set(), 0
    for entry in reversed(draft.view.ordered()):
        if (tokens := tokens + entry.tokens) > _NEAR and entry.position < draft.view.newest:
            break
        near.add(entry.position)
    opening = sum(draft.history[p].tokens for p in draft.visible() if draft.item(p).turn == 0)
    if draft.view.tokens - opening - sum(quote.tokens for quote in draft.carried(Quotes).shown) <= _NEAR:
        return
    yield from (f"Rule: {rule.text}" for rule in draft.policy.rules)
    requests = draft.carried(Requests)
    if requests.latest is not None and requests.latest not in near:
        text = own_words(draft.history[requests.latest].text)
        if len(text) <= _GOAL_CHARACTERS:
            yield f"Latest request: {text}"
        else:
            yield f"Latest request, given in full above: {' '.join(text[: _GOAL_CHARACTERS // 2].split())} …"
        near.add(requests.latest)
    places = {*draft.visible(), *(quote.position for quote in draft.carried(Quotes).kept)} - near
    said = [p for p in places if p >= 0 and draft.label(p).voice is Voice.HUMAN and p != requests.first]
    threshold = max(0.8, draft.policy.classify.rule_threshold)
    for position in sorted((p for p in said if draft.label(p).rule >= threshold), reverse=True):
        turn = draft.item(position).turn
        yield from (
            f"Rule (turn {turn}): {s}" for score, s in rule_sentences(draft, position) if score >= threshold
        )
