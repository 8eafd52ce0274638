"""Keeps the user's own words, verbatim, after their exchanges have left."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from graticule.core.conversation import Voice
from graticule.core.draft import Draft
from graticule.core.edits import Carry, Edit, Project, Resolution, Warn
from graticule.core.marks import attachments_mark, clipped, mark
from graticule.stages.classify import Requests, rule_sentences
from graticule.stages.voices import own_words

_LABEL_TOKENS = 8
_SHORT = 150


class Quote(NamedTuple):
    position: int
    text: str
    tokens: int
    whole: bool


@dataclass(frozen=True)
class Quotes:
    kept: tuple[Quote, ...] = ()
    shown: tuple[Quote, ...] = ()
    """Fewer than are kept, while an outsize exchange takes their room."""

    def demand(self, draft: Draft) -> tuple[int, int]:
        """The tokens that quotes would take if every older message left, and those of rules alone."""
        may_leave = (p for p in draft.visible() if draft.item(p).turn and p < draft.view.newest)
        gone = (p for p in draft.carried(Departures).pending(draft) if p not in draft.view.entries)
        sizes = {quote.position: quote.tokens for quote in self.kept}
        for position in (*may_leave, *gone):
            if _is_quoted(draft, position):
                sizes[position] = draft.history[position].tokens + _LABEL_TOKENS
        rules = sum(min(size, 2 * _SHORT) for p, size in sizes.items() if _rank(draft, p)[0] > 1)
        return min(_share(draft), sum(sizes.values())), min(_share(draft), rules)


@dataclass(frozen=True)
class Departures:
    """Finds what has left since `select` last ran, whether it or a fallback or another stage did that."""

    end: int = 0
    visible: tuple[int, ...] = ()

    def pending(self, draft: Draft) -> list[int]:
        return [*self.visible, *range(self.end, draft.end)]


def standing_rules(draft: Draft) -> str:
    return "\n".join(f"- {rule.text}" for rule in draft.policy.rules)


def keep_quotes(draft: Draft, departed: Iterable[int], allowance: int) -> Iterator[Edit]:
    quotes = [*draft.carried(Quotes).kept, *(_whole(draft, p) for p in departed if _is_quoted(draft, p))]
    # Said twice is kept once, under its later turn.
    quotes = list({quote.text: quote for quote in quotes}.values())
    quotes.sort(key=lambda quote: _rank(draft, quote.position), reverse=True)
    kept = _within(draft, quotes, _share(draft))
    shown = sorted(_within(draft, kept, allowance))
    yield Carry(Quotes(tuple(kept), tuple(shown)))
    for quote in shown:
        resolution = Resolution.WHOLE if quote.whole else Resolution.EXTRACT
        yield Project(quote.position, resolution, "the user's words, quoted")
    whole = {quote.position for quote in shown if quote.whole}
    lost = [q.position for q in quotes if q.whole and q.position not in whole]
    if lost := [p for p in lost if draft.label(p).voice is Voice.HUMAN]:
        handles = ", ".join(draft.history[p].handle for p in lost[:5]) + (", …" if len(lost) > 5 else "")
        yield Warn(f"the tenured share is full: {len(lost)} of the user's messages are not whole ({handles})")


def _share(draft: Draft) -> int:
    return int(draft.room.size * draft.policy.classify.tenured_share)


def _is_quoted(draft: Draft, position: int) -> bool:
    voice = draft.label(position).voice
    return voice is Voice.HUMAN or (voice is Voice.DOUBTFUL and draft.history[position].tokens <= _SHORT)


def _rank(draft: Draft, position: int) -> tuple[int, float, int]:
    label, requests = draft.label(position), draft.carried(Requests)
    if label.pinned or position in (requests.first, requests.latest):
        return 3, 0, position
    if label.rule >= draft.policy.classify.rule_threshold:
        return 2, label.rule, position
    short = draft.history[position].tokens <= _SHORT
    return int(short and label.voice is Voice.HUMAN), label.rule, position


def _whole(draft: Draft, position: int) -> Quote:
    message = draft.history[position]
    text = own_words(message.text)
    if text != message.text.strip():
        text += " " + mark(f"the client's additions omitted; archived as {message.handle}")
    else:
        text = message.text
    if message.attachments:
        text += " " + attachments_mark(message)
    return Quote(position, text, draft.count(text) + _LABEL_TOKENS, True)


def _within(draft: Draft, ranked: list[Quote], allowance: int) -> list[Quote]:
    """A long message first claims only its gist, so that it cannot push out short ones."""
    chosen: list[tuple[Quote, Quote]] = []
    most = allowance // 3
    for quote in ranked:
        form = quote if quote.tokens <= max(_SHORT, min(most, 2 * _SHORT)) else _gist(draft, quote, most)
        if form.tokens <= allowance:
            allowance -= form.tokens
            chosen.append((quote, form))
    result = []
    for quote, form in chosen:
        fits = quote.tokens - form.tokens <= allowance
        allowance -= quote.tokens - form.tokens if fits else 0
        result.append(quote if fits else form)
    return result


def _gist(draft: Draft, quote: Quote, most: int) -> Quote:
    """The sentences that state rules, with the first and the last, each verbatim."""
    message, scored = draft.history[quote.position], rule_sentences(draft, quote.position)
    left, picked = min(most, 2 * _SHORT) - 30, []
    for index in sorted(
        range(len(scored)), key=lambda i: -max(scored[i][0], 0.7 * (i in (0, len(scored) - 1)))
    ):
        score, sentence = scored[index]
        if score < draft.policy.classify.rule_threshold and 0 < index < len(scored) - 1:
            break
        if (tokens := draft.count(sentence) + 2) <= left:
            left -= tokens
            picked.append(index)
    text = " … ".join(scored[index][1] for index in sorted(picked))
    text = f"{text} {mark(f'excerpt; archived as {message.handle}')}" if picked else ""
    text = text or clipped(own_words(message.text), message.handle, min(most, _SHORT), draft.count)
    return Quote(quote.position, text, draft.count(text) + _LABEL_TOKENS, False)
