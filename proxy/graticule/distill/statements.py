"""What a sentence or a line of test output asserts. Only plain English forms count: a miss costs little."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from graticule.distill.words import terms

Kind = Literal["rule", "decision", "fact", "outcome"]
ALLOWED, FORBIDDEN, PASSED, FAILED = "allowed", "forbidden", "passed", "failed"

_VALUE = r"(`[^`\n]{1,80}`|\"[^\"\n]{1,80}\"|'[^'\n]{1,80}'|[\w~/#@$][\w./:@+-]{0,79}(?<![.:]))"
_NOUN = r"((?:[A-Za-z][\w'’-]{0,30} ){0,3}[A-Za-z][\w-]{0,30})"
_END = r"(?=[.!]?$|[,;] | (?:now|and|instead|rather|not|from now on)\b| [—-] )"
_START = r"(?:^\W{0,3}|[,:;—] |\b(?:and|but|also|please|so|actually|fyi|btw) )"


def _pattern(source: str) -> re.Pattern[str]:
    return re.compile(source, re.IGNORECASE)


_FACT = _pattern(
    rf"{_START}(?:the|our|my) {_NOUN} (?:is|are) (?:now |actually )?(?:called |named |set to |on |at )?{_VALUE}{_END}"
)
_CHANGE = _pattern(
    rf"\b(?:the|our|my) {_NOUN} (?:has |was |has been )?(?:changed|moved) (?:from \S+ )?to {_VALUE}{_END}"
)
_RENAMES = (
    _pattern(rf"\brenamed (?:the )?(?:[\w-]+ ){{0,3}}?(?:from )?{_VALUE}(?: branch)? to {_VALUE}{_END}"),
    _pattern(rf"{_VALUE} (?:was|has been|is|got) (?:renamed to|now called|now named) {_VALUE}{_END}"),
    re.compile(rf"\bgit branch -[mM] {_VALUE} {_VALUE}"),
)
_DECISION = _pattern(
    rf"\b(?:let['’]?s|(?:we|i)(?:['’]ll| will| decided to|['’]ve decided to)) (?:use|go with|switch to) {_VALUE}"
    rf"(?: (?:for (?:the |our )?|as (?:the|our) ){_NOUN}{_END}|{_END})"
)
_SWAP = _pattern(rf"{_START}(?:use|switch to) {_VALUE},? (?:instead of|rather than|not) {_VALUE}")
_FORMER = _pattern(rf"(?:, not|instead of|rather than) {_VALUE}")
_STANCE = _pattern(
    rf"{_START}(?:(never|do not|don['’]?t|you (?:must|may|should) (?:not|never)|stop)"
    r"|always|you (?:can|may|must)(?: now)?|feel free to|it['’]s (?:ok|okay|fine) to) ([^.!;,]{3,160})"
)
_UNSURE = _pattern(r"\?|\b(?:if|unless|whether|maybe|might|suppose|assuming|for now|this (?:time|once))\b")
_VAGUE = frozenset(
    terms(
        "issue problem error bug result output answer reason question thing fix cause point rest one other file "
        "line code test function value number id total price cost way idea difference goal next last first new old"
    )
)
"""Nouns that name something else each time that they are said."""
_PLAIN = _pattern(
    r"\w+(?:ed|ing|ble|ly)|not|no|so|it|a|ok|okay|fine|good|bad|wrong|right|correct|broken|done|ready|up|down|empty|slow"
)
_FILLER = frozenset(terms("again anymore ever always never longer go ahead actually forward"))
_TEST = re.compile(
    r"^(?P<a>FAILED|PASSED|ERROR) (?P<A>\S+::\S+)|^(?P<B>\S+::\S+) (?P<b>FAILED|PASSED|ERROR)\b"
    r"|^\s*--- (?P<c>FAIL|PASS): (?P<C>\S+)|^(?:test )?(?P<D>[\w:]+(?: \([\w.]+\))?) \.\.\. (?P<d>ok|FAILED|FAIL|ERROR)$"
    r"|^(?P<e>FAIL|ERROR): (?P<E>\w+ \([\w.]+\))$"
)


class Statement(NamedTuple):
    kind: Kind
    subject: str
    """Two statements conflict if they have the same subject and different values."""
    value: str
    former: str = ""
    """A value that it says no longer holds, whatever its subject."""
    label: str = ""
    """The subject, for a person."""


def statement_in(sentence: str, *, is_rule: bool) -> Statement | None:
    if len(sentence) > 400 or _UNSURE.search(sentence):
        return Statement("rule", "", "", label=_label(sentence)) if is_rule else None
    former = _bare(found[1]) if (found := _FORMER.search(sentence)) else ""
    if renamed := rename_in(sentence):
        return renamed
    if found := _SWAP.search(sentence):
        return Statement(
            "rule", _subject(f"use {found[1]}"), ALLOWED, _bare(found[2]), f"use {_bare(found[1])}"
        )
    if found := _DECISION.search(sentence):
        return Statement(
            "decision", _subject(found[2] or ""), _bare(found[1]), former, found[2] or _bare(found[1])
        )
    if (
        (found := _STANCE.search(sentence))
        and (is_rule or not found[1])
        and len(_subject(found[2]).split()) > 1
    ):
        return Statement(
            "rule", _subject(found[2]), FORBIDDEN if found[1] else ALLOWED, former, found[2].strip()
        )
    if (found := _CHANGE.search(sentence) or _FACT.search(sentence)) and not _PLAIN.fullmatch(found[2]):
        is_vague = set(terms(found[1])) <= _VAGUE
        return None if is_vague else Statement("fact", _subject(found[1]), _bare(found[2]), former, found[1])
    return Statement("rule", "", "", label=_label(sentence)) if is_rule else None


def rename_in(text: str) -> Statement | None:
    found = next(filter(None, (pattern.search(text[:400]) for pattern in _RENAMES)), None)
    return Statement("fact", "", _bare(found[2]), _bare(found[1]), _bare(found[1])) if found else None


def outcomes_in(text: str) -> Iterator[tuple[Statement, str]]:
    """Each test that a run names, with its line."""
    for line in text.split("\n"):
        if found := _TEST.match(line[:300]):
            parts = {key.isupper(): value for key, value in found.groupdict().items() if value}
            value = PASSED if parts[False] in ("ok", "PASS", "PASSED") else FAILED
            yield Statement("outcome", parts[True], value, label=parts[True]), line.strip()[:200]


def supersedes(new: Statement, old: Statement) -> bool:
    if new.former and old.kind != "outcome":
        used = old.kind == "rule" and old.value == ALLOWED and old.subject == _subject(f"use {new.former}")
        if used or old.value == new.former:
            return True
    comparable = new.kind == old.kind or {new.kind, old.kind} == {"fact", "decision"}
    return comparable and bool(new.subject) and new.subject == old.subject and new.value != old.value


def _subject(text: str) -> str:
    return " ".join(sorted(set(terms(text)) - _FILLER))


def _bare(value: str) -> str:
    return value.strip("`\"'").casefold()


def _label(sentence: str) -> str:
    return " ".join(sentence.split()[:8]).rstrip(".")
