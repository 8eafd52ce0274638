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
_FORMER = _pattern(rf"(?: not|instead of|rather than) {_VALUE}")
_STANCE = _pattern(
    rf"{_START}(?:(never|do not|don['’]?t|you (?:must|may|should) (?:not|never)|stop)"
    r"|always|you (?:can|may|must)(?: now)?|feel free to|it['’]s (?:ok|okay|fine) to) ((?:[^.!;,]|\.(?=\w)){3,160})"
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
_ASIDE = _pattern(
    r"\b(?:from now on|going forward|by the way|heads[- ]up|before you (?:go on|continue)|on second thoughts?"
    r"|i changed my mind|scratch that|go ahead|(?:no|any) longer|any ?more|ever again|after all"
    r"|(?:instead of|rather than|not) \S+|actually|again|ever|now|instead|also|and|but|so|please|fyi|btw"
    r"|ok|okay|yes|no|oh|oops|hm|hey|wait|sorry|thanks|note|update|correction|remember|important)\b"
)
"""What people say around a statement without narrowing it."""
_LIMIT = _pattern(r"\W*(?:only|just|except|in|for|on|at|when|while|until|during|provided|as long as)\b")
_FILLER = _pattern(
    r"\b(?:the|an?|has|was|been|always|never|again|ever|any ?more|(?:from )?now(?: on)?|going forward)\b"
)
_REPORTED = _pattern(
    r"^\W*(?:why|what|how|(?:can|could) you (?:explain|tell))\b|^[>\"“„«]|\b(?:says?|said|wrote|reads)[:,]"
)
_OWN_TERMS = _pattern(r"\b(?:rules?|conventions?|constraints?|preferences?)\b")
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
    """A value that it says no longer holds."""
    label: str = ""
    """The subject, for a person."""


def statement_in(sentence: str, *, is_rule: bool) -> Statement | None:
    if len(sentence) > 400 or _UNSURE.search(sentence):
        return Statement("rule", "", "", label=_label(sentence)) if is_rule else None
    if renamed := rename_in(sentence):
        return renamed
    if found := _SWAP.search(sentence):
        return _stated(found, "rule", f"use {_bare(found[1])}", ALLOWED)
    if found := _DECISION.search(sentence):
        chosen = _bare(found[1])
        return _stated(found, "decision", found[2] or "", chosen)._replace(label=found[2] or chosen)
    if (found := _STANCE.search(sentence)) and (is_rule or not found[1]) and len(set(terms(found[2]))) > 1:
        return _stated(found, "rule", found[2].strip(), FORBIDDEN if found[1] else ALLOWED)
    if (found := _CHANGE.search(sentence) or _FACT.search(sentence)) and not _PLAIN.fullmatch(found[2]):
        return None if set(terms(found[1])) <= _VAGUE else _stated(found, "fact", found[1], _bare(found[2]))
    return Statement("rule", "", "", label=_label(sentence)) if is_rule else None


def _stated(found: re.Match[str], kind: Kind, about: str, value: str) -> Statement:
    """The rest of the sentence may narrow it, as in `For the frontend, …`, and then belongs to its subject."""
    sentence = found.string
    lead, tail = (_ASIDE.sub("", part) for part in (sentence[: found.start()], sentence[found.end() :]))
    limits = _subject(f"{lead} {tail if _LIMIT.match(tail) else ''}")
    named = None if limits or value == FORBIDDEN else _FORMER.search(sentence, found.start())
    former = _bare(named[1]) if named else ""
    return Statement(kind, _subject(about) and f"{limits} {_subject(about)}".strip(), value, former, about)


def is_reported(sentence: str) -> bool:
    """Whether it quotes or asks about something, and so does not say it."""
    return bool(_REPORTED.search(sentence))


def introduces_material(sentence: str) -> bool:
    """As in `Summarise this email:`. What follows are somebody else's words."""
    return sentence.endswith((":", "：")) and not _OWN_TERMS.search(sentence)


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
    if new.former and old.kind == "rule":
        if old.value == ALLOWED and old.subject == _subject(f"use {new.former}"):
            return True
    elif new.former and new.former == old.value and old.kind != "outcome" and _may_be_one_thing(new, old):
        return True
    comparable = new.kind == old.kind or {new.kind, old.kind} == {"fact", "decision"}
    return comparable and bool(new.subject) and new.subject == old.subject and new.value != old.value


def _may_be_one_thing(new: Statement, old: Statement) -> bool:
    """Two things often have the same number, and seldom the same name."""
    if new.kind == "rule" or not (new.subject and old.subject):
        return any(map(str.isalpha, new.former))
    fewer, more = sorted((set(new.subject.split()), set(old.subject.split())), key=len)
    return fewer <= more


def _subject(text: str) -> str:
    """With its order and its small words, since `from a to b` is not `from b to a`."""
    words = re.findall(r"[^\W_]+", _FILLER.sub("", text.casefold()))
    return " ".join(stem for word in words for stem in list(terms(word)) or [word])


def _bare(value: str) -> str:
    return value.strip("`\"'").casefold()


def _label(sentence: str) -> str:
    return " ".join(sentence.split()[:8]).rstrip(".")
