"""Classify: says whose each new message is, and sorts it into a tier."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from fnmatch import fnmatchcase

import regex
from msgspec.structs import asdict

from graticule.clients.purposes import purpose_of
from graticule.clients.summaries import holds_summary, without_summary
from graticule.clients.wrappers import Feedback, feedback_in, passed_on, without_additions
from graticule.core.conversation import Role, Tier, Voice
from graticule.core.draft import Draft
from graticule.core.edits import Carry, Edit, Label, Warn
from graticule.core.marks import TAG
from graticule.core.policy import Pin
from graticule.stages.classify.appearance import Appearance, appearance_of, could_be_typed
from graticule.stages.classify.context import context_of
from graticule.stages.classify.rules import PATTERN_SECONDS, scored_sentences
from graticule.stages.classify.voices import UserMessage, Verdict
from graticule.stages.classify.words import rule_sentences, words_of
from graticule.stages.sources import call_behind, loaded_skill, settings_for
from graticule.stages.state import Requests, state_of

_RECEIPT_TOKENS = 5
_LATEST = "the latest request"
_ROLES = {Voice.HUMAN: Role.USER, Voice.OUTPUT: Role.TOOL}


def classify(draft: Draft) -> Iterator[Edit]:
    for position in draft.arrived:
        if draft.history[position].role is Role.USER:
            yield from _user(draft, position)
        elif draft.history[position].role is Role.TOOL:
            yield from _result(draft, position)
        elif draft.history[position].calls and not state_of(draft).habits.native:
            state = state_of(draft)
            yield Carry(replace(state, habits=replace(state.habits, native=True)))
        if matched := {pin for pin in draft.policy.pins if _matches(draft, position, pin)}:
            yield Carry(replace(state_of(draft), matched_pins=state_of(draft).matched_pins | matched))
            yield replace(draft.label(position), tier=Tier.TENURED, why="pinned by the policy", pinned=True)


def unmatched_pins(draft: Draft) -> Iterator[Edit]:
    """At a collection, which is when a pin would have mattered."""
    for pin in draft.policy.pins:
        if pin not in state_of(draft).matched_pins:
            spelled = ", ".join(
                f"{name}: {value}" for name, value in asdict(pin).items() if value is not None
            )
            yield Warn(f"the pin {{{spelled}}} has matched no message")


def _result(draft: Draft, position: int) -> Iterator[Edit]:
    message, settings = draft.history[position], draft.policy.classify
    call = draft.item(position).call
    takes_feedback = call and purpose_of(call, settings_for(draft, call)) == "feedback"
    if settings.enabled and takes_feedback and feedback_in(without_additions(message.text)):
        yield from _label(draft, position, Verdict(Voice.HUMAN, "a human's feedback"))
    elif label := _passing_on(draft, position, message.text):
        yield label


def _passing_on(draft: Draft, position: int, result: str) -> Label | None:
    settings, words = draft.policy.classify, passed_on(result)
    if not (settings.enabled and words) or draft.room.is_document(draft.history[position].tokens):
        return None
    # It ranks as a rule whatever its wording, since the user broke in to say it.
    why = "passes on words as the user's"
    return Label(position, Voice.DOUBTFUL, Tier.WORKING, why, settings.rule_threshold, words=words)


def _user(draft: Draft, position: int) -> Iterator[Edit]:
    if verdict := _without_habits(draft, position):
        yield from _label(draft, position, verdict)
        return
    habits = state_of(draft).habits
    reply = _reply(draft, position, wraps=habits.wraps)
    verdict = habits.judge(reply)
    learned = habits.after(reply, verdict)
    yield Carry(replace(state_of(draft), habits=learned))
    for place, final in sorted({position: verdict, **dict(learned.revisions(habits, reply))}.items()):
        if place == position or draft.label(place).voice is not final.voice:
            yield from _label(draft, place, final)


def _without_habits(draft: Draft, position: int) -> Verdict | None:
    """The verdicts that neither depend on the client's habits nor say anything about them."""
    settings, message = draft.policy.classify, draft.history[position]
    if not settings.enabled:
        return Verdict(Voice.HUMAN, "set by its role")
    may_answer = draft.policy.withholds or draft.policy.defer_tools.enabled
    if message.text.startswith(f"[{TAG}: ") and draft.item(position).turn and may_answer:
        return Verdict(Voice.OUTPUT, "the proxy's own answer in an inner round")
    if loaded_skill(draft, position) is not None:
        return Verdict(Voice.OUTPUT, "a skill that the client loaded")
    if position and draft.history[position - 1].loads and message.text_tokens <= _RECEIPT_TOKENS:
        return Verdict(Voice.OUTPUT, "the client's receipt for a loaded tool")
    wordless = bool(message.text.strip()) and not words_of(draft, position) and not message.attachments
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
    is_relayed = message.text.lstrip().startswith("<tool_") and not state_of(draft).habits.native
    return Verdict(Voice.OUTPUT, "only blocks that the client adds") if wordless and not is_relayed else None


def _reply(draft: Draft, position: int, *, wraps: bool) -> UserMessage:
    message, tags = draft.history[position], draft.policy.classify.client_tags

    def read() -> tuple[Appearance, Feedback | None]:
        text = without_additions(message.text, tags)
        return appearance_of(without_summary(text) or message.text), feedback_in(text)

    look, feedback = message.memo(("appearance", tags), read)
    typed = wraps and (look.is_remark or (not (look.wrapped or look.headed) and could_be_typed(message.text)))
    return UserMessage(
        position,
        context_of(draft, position),
        look,
        feedback,
        interrupts=typed and _rule(draft, position) >= draft.policy.classify.rule_threshold,
        is_document=draft.room.is_document(message.tokens),
    )


def _label(draft: Draft, position: int, verdict: Verdict) -> Iterator[Edit]:
    """Label a message, for the first time or anew, and keep track of which request is the latest."""
    requests, (voice, why) = state_of(draft).requests, verdict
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
    words = (
        words_of(draft, position)
        if voice is Voice.HUMAN and words_of(draft, position) != message.text.strip()
        else None
    )
    if voice is Voice.DOUBTFUL and not opens and holds_summary(message.text):
        # People write summaries too, so a short one is quoted, if only as data.
        words = without_additions(message.text)
        rule = max((sentence.score for sentence in scored_sentences(words, ())), default=0.0)
    label = Label(position, voice, Tier.TENURED if opens else tier, why, rule, words=words)
    if voice is Voice.OUTPUT and "feedback" in message.text:
        label = _passing_on(draft, position, without_additions(message.text)) or label
    old = draft.label(position)
    yield replace(old, voice=voice, rule=rule) if old.pinned else label

    if voice is Voice.HUMAN:
        earlier, latest = sorted((position, position if requests.latest is None else requests.latest))
        if earlier != latest and (past := draft.label(earlier)).why == _LATEST:
            yield replace(past, tier=Tier.WORKING, why="an earlier request")
        first = position if requests.first is None else requests.first
        yield Carry(replace(state_of(draft), requests=Requests(first, latest)))
    elif position in (requests.first, requests.latest):
        said = [p for p in range(draft.arrived.start) if draft.label(p).voice is Voice.HUMAN]
        requests = Requests(min(said, default=None), max(said, default=None))
        yield Carry(replace(state_of(draft), requests=requests))


def _rule(draft: Draft, position: int) -> float:
    sentences = rule_sentences(draft, position) if draft.policy.classify.enabled else []
    return max((sentence.score for sentence in sentences), default=0.0)


def _matches(draft: Draft, position: int, pin: Pin) -> bool:
    message = draft.history[position]
    voice, call = draft.label(position).voice, call_behind(draft, position)
    # An agent's output in the user's role is a tool's. All else that the log shows as the user's is theirs.
    roles = {Role.TOOL if call and voice is Voice.OUTPUT else message.role, _ROLES.get(voice)}
    if pin.role is not None and pin.role not in roles:
        return False
    if pin.tool and not (call and fnmatchcase(call.name, pin.tool)):
        return False
    return not pin.pattern or bool(regex.search(pin.pattern, message.readable, timeout=PATTERN_SECONDS))
