"""Keeps the user's own words, verbatim, after their exchanges have left."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from enum import IntEnum
from typing import NamedTuple

from graticule.core.conversation import Role, Voice
from graticule.core.draft import Draft
from graticule.core.edits import Carry, Edit, Project, Resolution, Warn
from graticule.core.marks import attachments_mark, clipped, mark
from graticule.stages.classify.context import is_question
from graticule.stages.classify.rules import FIRM
from graticule.stages.classify.words import quotable, rule_sentences, words_of
from graticule.stages.state import Quote, state_of

_LABEL_TOKENS = 8
_SHORT = 150
_GIST = 2 * _SHORT
_WORD = re.compile(r"[\u2e80-\u9fff]{1,2}|[^\W\d]{1,8}")
"""Or two characters of a script without spaces."""
_NOD = 30
_USUAL_REPEATS = 3
_REMEMBERED_SHAPES = 1000


class _Claim(IntEnum):
    LONG = 0
    SHORT = 1
    DOUBTFUL_RULE = 2
    RULE = 3
    REQUEST = 4


class Demand(NamedTuple):
    """The tokens that quotes would take if every older message left."""

    whole: int
    short: int
    """Without the long messages that state no rule. A short one may be a rule that does not read like one."""
    rules: int


def quote_demand(draft: Draft) -> Demand:
    may_leave = (p for p in draft.visible() if draft.item(p).turn and p < draft.view.newest)
    gone = (p for p in state_of(draft).departures.pending(draft) if p not in draft.view.entries)
    sizes = {quote.position: quote.tokens for quote in state_of(draft).quotes.kept}
    for position in (*may_leave, *gone):
        if _is_quoted(draft, position):
            sizes[position] = _whole(draft, position).tokens
    gists = [(_rank(draft, position)[0], min(size, _GIST)) for position, size in sizes.items()]
    short, rules = (
        sum(size for claim, size in gists if claim >= least) for least in (_Claim.SHORT, _Claim.RULE)
    )
    return Demand(*(min(_share(draft), tokens) for tokens in (sum(sizes.values()), short, rules)))


def keep_quotes(draft: Draft, departed: Iterable[int], allowance: int) -> Iterator[Edit]:
    earlier, departed = state_of(draft).quotes, list(departed)
    new = [_whole(draft, position) for position in departed if _is_quoted(draft, position)]
    shapes = Counter(earlier.shapes) + Counter(_shape(draft, quote.position) for quote in new)
    earlier = earlier._replace(shapes=dict(shapes.most_common(_REMEMBERED_SHAPES)))
    yield Carry(replace(state_of(draft), quotes=earlier))

    # Said twice is kept once, under its later turn.
    said = {quote.text: quote for quote in sorted((*earlier.kept, *new)) if _is_quoted(draft, quote.position)}
    quotes = sorted(said.values(), key=lambda quote: _rank(draft, quote.position), reverse=True)
    kept = _within(draft, quotes, _share(draft))
    shown = sorted(_within(draft, kept, allowance))
    yield Carry(replace(state_of(draft), quotes=earlier._replace(kept=tuple(kept), shown=tuple(shown))))
    for quote in shown:
        resolution = Resolution.WHOLE if quote.whole else Resolution.EXTRACT
        yield Project(quote.position, resolution, "the user's words, quoted")

    cut = [quote.position for quote in sorted(set(quotes) - set(shown))]
    if lost := [position for position in cut if draft.label(position).voice is Voice.HUMAN]:
        yield Warn(
            f"the tenured share is full: {len(lost)} of the user's messages are not whole ({_handles(draft, lost)})"
        )
    unquoted = [position for position in departed if not _is_quoted(draft, position)]
    if lost := [position for position in (*cut, *unquoted) if _is_doubtful_rule(draft, position)]:
        yield Warn(
            f"text that may be the user's, and reads like a rule, is not whole ({_handles(draft, lost)})"
        )


def _handles(draft: Draft, positions: list[int]) -> str:
    return ", ".join(draft.history[p].handle for p in positions[:5]) + (", …" if len(positions) > 5 else "")


def _share(draft: Draft) -> int:
    return int(draft.room.size * draft.policy.classify.tenured_share)


def _is_quoted(draft: Draft, position: int) -> bool:
    voice = draft.label(position).voice
    if voice is not Voice.DOUBTFUL or not quotable(draft, position):
        return voice is Voice.HUMAN
    return _whole(draft, position).tokens <= (_GIST if _is_doubtful_rule(draft, position) else _SHORT)


def _is_doubtful_rule(draft: Draft, position: int) -> bool:
    label = draft.label(position)
    return label.voice is Voice.DOUBTFUL and label.rule >= draft.policy.classify.rule_threshold


def _shape(draft: Draft, position: int) -> str:
    return " ".join(_WORD.findall(quotable(draft, position)[:60].casefold())[:2])


def _rank(draft: Draft, position: int) -> tuple[_Claim, float, int]:
    label, requests = draft.label(position), state_of(draft).requests
    if label.pinned or position in (requests.first, requests.latest):
        return _Claim.REQUEST, 0, position
    score, is_human = label.rule, label.voice is Voice.HUMAN
    if is_human and _is_acknowledged(draft, position):
        score = max(score, draft.policy.classify.rule_threshold)
    if score < FIRM or not is_human:
        # What someone says over and over in the same form is how they steer, and not a rule.
        score /= max(1, state_of(draft).quotes.shapes.get(_shape(draft, position), 0) / _USUAL_REPEATS)
    if score >= draft.policy.classify.rule_threshold:
        return _Claim.RULE if is_human else _Claim.DOUBTFUL_RULE, score, position
    is_short = is_human and _whole(draft, position).tokens <= _SHORT + _LABEL_TOKENS
    return _Claim.SHORT if is_short else _Claim.LONG, score, position


def _is_acknowledged(draft: Draft, position: int) -> bool:
    """In any language, a model answers small talk at length, and a preference with a nod."""
    if position + 1 >= draft.end or is_question(draft.history[position].text):
        return False
    reply = draft.history[position + 1]
    is_nod = reply.role is Role.ASSISTANT and not reply.calls and reply.tokens <= _NOD
    return is_nod and not is_question(reply.text)


def _whole(draft: Draft, position: int) -> Quote:
    message = draft.history[position]
    text, is_result = quotable(draft, position), message.role is Role.TOOL
    if is_cut := text != message.text.strip():
        omitted = "the rest of this result" if is_result else "the client's additions"
        text += " " + mark(f"{omitted} omitted; archived as {message.handle}")
    else:
        text = message.text
    if message.attachments:
        text += " " + attachments_mark(message)
    tokens = message.memo(("quoted", len(text)), lambda: draft.count(text)) + _LABEL_TOKENS
    return Quote(position, text, tokens, not (is_result and is_cut))


def _within(draft: Draft, ranked: list[Quote], allowance: int) -> list[Quote]:
    """A long message first claims only its gist, so that it cannot push out short ones."""
    most = min(allowance // 3, _GIST)
    long = {quote.position for quote in ranked if quote.tokens > max(_SHORT, most)}
    for_rules = max(most, _room_for_long_rules(draft, ranked, long, allowance))
    chosen: list[tuple[Quote, Quote]] = []
    for quote in ranked:
        form = _gist(draft, quote, most, for_rules) if quote.position in long else quote
        if form.tokens <= allowance:
            allowance -= form.tokens
            chosen.append((quote, form))
    result = []
    for quote, form in chosen:
        fits = quote.tokens - form.tokens <= allowance
        allowance -= quote.tokens - form.tokens if fits else 0
        result.append(quote if fits else form)
    return result


def _room_for_long_rules(draft: Draft, quotes: list[Quote], long: set[int], allowance: int) -> int:
    """For each long message with firm rules: its part of what short rules and some small talk leave."""
    short = [quote for quote in quotes if quote.position not in long]
    rules = sum(quote.tokens for quote in short if _rank(draft, quote.position)[0] >= _Claim.RULE)
    talk = min(sum(quote.tokens for quote in short) - rules, allowance // 3)
    return (allowance - rules - talk) // max(1, sum(draft.label(p).rule >= FIRM for p in long))


def _gist(draft: Draft, quote: Quote, most: int, for_rules: int) -> Quote:
    """The sentences that state rules, with the first and the last, each verbatim."""
    message, sentences = draft.history[quote.position], rule_sentences(draft, quote.position)
    ends = (0, len(sentences) - 1)
    used, picked = 30, []
    for index in sorted(
        range(len(sentences)), key=lambda i: -max(sentences[i].score, 0.7 if i in ends else 0)
    ):
        score, sentence, _ = sentences[index]
        if score < draft.policy.classify.rule_threshold and index not in ends:
            break
        if used + (tokens := draft.count(sentence) + 2) <= (for_rules if score >= FIRM else most):
            used += tokens
            picked.append(index)
    text = " … ".join(sentences[index].text for index in sorted(picked))
    text = f"{text} {mark(f'excerpt; archived as {message.handle}')}" if picked else ""
    text = text or clipped(words_of(draft, quote.position), message.handle, min(most, _SHORT), draft.count)
    return Quote(quote.position, text, draft.count(text) + _LABEL_TOKENS, False)
