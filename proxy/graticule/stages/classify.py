"""Classify: says whose each new message is, and sorts it into a tier."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

import regex

from graticule.core.conversation import Role, Tier, Voice
from graticule.core.draft import Draft
from graticule.core.edits import Carry, Edit, Label
from graticule.core.policy import Pin
from graticule.stages.rules import PATTERN_SECONDS, scored_sentences
from graticule.stages.sources import call_behind, written_call
from graticule.stages.voices import Habits, own_words

_LATEST = "the latest request"


@dataclass(frozen=True, slots=True)
class Requests:
    """Where the human's first and latest messages are."""

    first: int | None = None
    latest: int | None = None


def classify(draft: Draft) -> Iterator[Edit]:
    for position in draft.arrived:
        if draft.history[position].role is Role.USER:
            yield from _user(draft, position)
        if any(_matches(draft, position, pin) for pin in draft.policy.pins):
            yield replace(draft.label(position), tier=Tier.TENURED, why="pinned by the policy", pinned=True)


def _user(draft: Draft, position: int) -> Iterator[Edit]:
    settings, message, requests = draft.policy.classify, draft.history[position], draft.carried(Requests)
    opening = draft.item(position).turn == 0 or requests.first is None
    if not opening and settings.enabled:
        habits = draft.carried(Habits)
        # Only the first reply is the action's result; a human may write straight after it.
        acted = draft.item(position).exchange == position - 1 and written_call(draft, position) is not None
        voice, why = _configured(draft, position) or habits.judge(message.text, after_action=acted)
        yield Carry(habits.after(message.text, voice, after_action=acted))
        if voice is not Voice.HUMAN:
            yield Label(position, voice, Tier.EPHEMERAL if voice is Voice.OUTPUT else Tier.WORKING, why)
            return

    rule = max((score for score, _ in rule_sentences(draft, position)), default=0) if settings.enabled else 0
    is_rule = rule >= settings.rule_threshold
    why = "the opening task" if opening else "states a rule or corrects a fact" if is_rule else _LATEST
    yield Label(position, Voice.HUMAN, Tier.TENURED, why, rule)
    if requests.latest is not None and (past := draft.label(requests.latest)).why == _LATEST:
        yield replace(past, tier=Tier.WORKING, why="an earlier request")
    yield Carry(Requests(position if requests.first is None else requests.first, position))


def rule_sentences(draft: Draft, position: int) -> list[tuple[float, str]]:
    message, patterns = draft.history[position], draft.policy.classify.rule_patterns
    return message.memo(("rules", patterns), lambda: scored_sentences(own_words(message.text), patterns))


def _configured(draft: Draft, position: int) -> tuple[Voice, str] | None:
    settings, text = draft.policy.classify, draft.history[position].text
    if any(regex.search(pattern, text, timeout=PATTERN_SECONDS) for pattern in settings.output_patterns):
        return Voice.OUTPUT, "matches `output_patterns`"
    if settings.user_output == "auto":
        return None
    return Voice.OUTPUT if settings.user_output == "always" else Voice.HUMAN, "set by `user_output`"


def _matches(draft: Draft, position: int, pin: Pin) -> bool:
    message = draft.history[position]
    role = Role.TOOL if draft.label(position).voice is Voice.OUTPUT else message.role
    if pin.role not in (None, role):
        return False
    if pin.tool and not ((call := call_behind(draft, position)) and fnmatchcase(call.name, pin.tool)):
        return False
    return not pin.pattern or bool(regex.search(pin.pattern, message.readable, timeout=PATTERN_SECONDS))
