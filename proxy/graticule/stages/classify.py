"""Classify: says whose each new message is, and sorts it into a tier."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

import regex

from graticule.core.conversation import Message, Role, Tier, Voice
from graticule.core.draft import Draft
from graticule.core.edits import Carry, Edit, Label
from graticule.core.marks import TAG
from graticule.core.policy import Pin
from graticule.stages.additions import feedback_in, passed_on, without_additions
from graticule.stages.cues import cue_for
from graticule.stages.looks import could_be_typed, look_of
from graticule.stages.rules import PATTERN_SECONDS, Sentence, scored_sentences
from graticule.stages.sources import call_behind
from graticule.stages.summaries import holds_summary, without_summary
from graticule.stages.voices import Habits, Reply, Verdict, own_words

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
        elif draft.history[position].role is Role.TOOL:
            yield from _result(draft, position)
        elif draft.history[position].calls and not draft.carried(Habits).native:
            yield Carry(replace(draft.carried(Habits), native=True))
        if any(_matches(draft, position, pin) for pin in draft.policy.pins):
            yield replace(draft.label(position), tier=Tier.TENURED, why="pinned by the policy", pinned=True)


def words_of(message: Message) -> str:
    def words() -> str:
        earlier, last = message.text[: message.last_part], message.text[message.last_part :]
        # A summary ends with its part, whether or not it marks its end.
        parts = (earlier, last) if earlier and holds_summary(earlier) else (message.text,)
        return "\n".join(filter(None, map(own_words, parts)))

    return message.memo("own words", words)


def rule_sentences(draft: Draft, position: int) -> list[Sentence]:
    message, patterns = draft.history[position], draft.policy.classify.rule_patterns
    return message.memo(("rules", patterns), lambda: scored_sentences(words_of(message), patterns))


def quotable(draft: Draft, position: int) -> str:
    """The part of a message that is, or may be, the user's."""
    return draft.label(position).words or words_of(draft.history[position])


def _result(draft: Draft, position: int) -> Iterator[Edit]:
    message, settings = draft.history[position], draft.policy.classify
    if settings.enabled and (words := passed_on(message.text)) and not draft.room.is_document(message.tokens):
        # It ranks as a rule whatever its wording, since the user broke in to say it.
        why = "passes on words as the user's"
        yield Label(position, Voice.DOUBTFUL, Tier.WORKING, why, settings.rule_threshold, words=words)


def _user(draft: Draft, position: int) -> Iterator[Edit]:
    if verdict := _without_habits(draft, position):
        yield from _label(draft, position, verdict)
        return
    habits = draft.carried(Habits)
    reply = _reply(draft, position, wraps=habits.wraps)
    verdict = habits.judge(reply)
    learned = habits.after(reply, verdict)
    yield Carry(learned)
    for place, final in sorted({position: verdict, **dict(learned.revisions(habits, reply))}.items()):
        if place == position or draft.label(place).voice is not final.voice:
            yield from _label(draft, place, final)


def _without_habits(draft: Draft, position: int) -> Verdict | None:
    """The verdicts that neither depend on the client's habits nor say anything about them."""
    settings, message = draft.policy.classify, draft.history[position]
    if not settings.enabled:
        return Verdict(Voice.HUMAN, "set by its role")
    if message.text.startswith(f"[{TAG}: ") and draft.item(position).turn and draft.policy.withholds:
        return Verdict(Voice.OUTPUT, "the proxy's own answer in an inner round")
    wordless = bool(message.text.strip()) and not words_of(message) and not message.attachments
    if wordless and holds_summary(message.text):
        return Verdict(Voice.DOUBTFUL, "a summary that a model wrote")
    if draft.item(position).turn == 0:
        if wordless and not draft.room.is_document(message.tokens):
            return Verdict(Voice.DOUBTFUL, "context that the client adds")
        return Verdict(Voice.HUMAN, "opens the conversation")
    if any(
        regex.search(pattern, message.text, timeout=PATTERN_SECONDS) for pattern in settings.output_patterns
    ):
        return Verdict(Voice.OUTPUT, "matches `output_patterns`")
    if settings.user_output != "auto" and not wordless:
        return Verdict(
            Voice.OUTPUT if settings.user_output == "always" else Voice.HUMAN, "set by `user_output`"
        )
    is_relayed = message.text.lstrip().startswith("<tool_") and not draft.carried(Habits).native
    return Verdict(Voice.OUTPUT, "only blocks that the client adds") if wordless and not is_relayed else None


def _reply(draft: Draft, position: int, *, wraps: bool) -> Reply:
    message = draft.history[position]
    look = message.memo(
        "look", lambda: look_of(without_summary(without_additions(message.text)) or message.text)
    )
    typed = wraps and (look.is_remark or (not (look.wrapped or look.headed) and could_be_typed(message.text)))
    return Reply(
        position,
        cue_for(draft, position),
        look,
        message.memo("feedback", lambda: feedback_in(without_additions(message.text))),
        interrupts=typed and _rule(draft, position) >= draft.policy.classify.rule_threshold,
        is_document=draft.room.is_document(message.tokens),
    )


def _label(draft: Draft, position: int, verdict: Verdict) -> Iterator[Edit]:
    """Label a message, for the first time or anew, and keep track of which request is the latest."""
    requests, (voice, why) = draft.carried(Requests), verdict
    rule = 0.0 if voice is Voice.OUTPUT else _rule(draft, position)
    tier = Tier.EPHEMERAL if voice is Voice.OUTPUT else Tier.WORKING
    opens = draft.item(position).turn == 0
    if voice is Voice.HUMAN:
        tier, why = Tier.TENURED, _LATEST
        if opens or requests.first is None:
            why = "the opening task"
        elif rule >= draft.policy.classify.rule_threshold:
            why = "states a rule or corrects a fact"
    message = draft.history[position]
    words = words_of(message) if voice is Voice.HUMAN and words_of(message) != message.text.strip() else None
    if voice is Voice.DOUBTFUL and not opens and holds_summary(message.text):
        # People write summaries too, so a short one is quoted, if only as data.
        words = without_additions(message.text)
        rule = max(sentence.score for sentence in scored_sentences(words, ()))
    label = Label(position, voice, Tier.TENURED if opens else tier, why, rule, words=words)
    old = draft.label(position)
    yield replace(old, voice=voice, rule=rule) if old.pinned else label

    if voice is Voice.HUMAN:
        earlier, latest = sorted((position, position if requests.latest is None else requests.latest))
        if earlier != latest and (past := draft.label(earlier)).why == _LATEST:
            yield replace(past, tier=Tier.WORKING, why="an earlier request")
        yield Carry(Requests(position if requests.first is None else requests.first, latest))
    elif position in (requests.first, requests.latest):
        said = [p for p in range(draft.arrived.start) if draft.label(p).voice is Voice.HUMAN]
        yield Carry(Requests(min(said, default=None), max(said, default=None)))


def _rule(draft: Draft, position: int) -> float:
    sentences = rule_sentences(draft, position) if draft.policy.classify.enabled else []
    return max((sentence.score for sentence in sentences), default=0.0)


def _matches(draft: Draft, position: int, pin: Pin) -> bool:
    message = draft.history[position]
    role = Role.TOOL if draft.label(position).voice is Voice.OUTPUT else message.role
    if pin.role not in (None, role):
        return False
    if pin.tool and not ((call := call_behind(draft, position)) and fnmatchcase(call.name, pin.tool)):
        return False
    return not pin.pattern or bool(regex.search(pin.pattern, message.readable, timeout=PATTERN_SECONDS))
