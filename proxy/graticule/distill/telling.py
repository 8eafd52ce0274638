"""Which sentences of a text, lines of an edit and lines of an output tell most of what happened."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from graticule.distill.alarms import error_template, is_error
from graticule.distill.kinds.source import DEFINITION
from graticule.distill.reading import Reading

_LONGEST, _READ_CHARACTERS = 320, 20_000
_SENTENCE_END = re.compile(r"(?<=[^\d\s][.!?]) +(?=[^a-z\s])|(?<=[。！？])")
_ANNOUNCES = re.compile(
    r"(?:\w+[:,] )?(?:(?:now|next|first|then|finally|also),? )?"
    r"(?:let me|let['’]s|i['’]ll|i will|i(?: also)? (?:need|want|should)|i['’]m (?:going to|now|\w+ing)|we need to"
    r"|(?:now|next)\b|(?:would|do) you (?:like|want)|want me|shall i|still (?:wait|poll|runn|check)ing)",
    re.IGNORECASE,
)
_UNDER_WAY = re.compile(r"[A-Z][a-z]+ing(?: \S+){1,3}")
_COURTESY = re.compile(
    r"(?:great|good|perfect|excellent|ok|okay|wow|thanks|thank you|glad|sorry|I apologi[sz]e|I understand"
    r"|you['’]re (?:\w+ )?right|that['’]s (?:\w+ )?(?:great|awesome|amazing))\b[^\d`:;]{0,35}",
    re.IGNORECASE,
)
_BRIEF = 60
"""Characters. An announcement no longer than this says only what the call after it shows."""
_CONCLUDES = re.compile(
    r"\b(?:because|since|so|but|however|instead|rather|actually|seems?|appears?|found|turns out|means|caus\w+|issue"
    r"|problem|bug|conflict|wrong|missing|already|only|fail\w*|error|not|no|never|cannot|fixed|works|pass\w*"
    r"|confirm\w*|recommend\w*|decid\w+|should|must|requir\w+|ah|yes|wait)\b|n['’]t\b",
    re.IGNORECASE,
)
_NAMES = re.compile(r"`|\w[_./]\w|[a-z][A-Z]|\d")
_WORDED = re.compile(r"[^\W\d_]{3}|[^\x00-\u024f]")
_COMMENT = re.compile(r'#|//|/?\*|"""|<!--')
_SHORT_OUTPUT = 90
_ERRORS, _RECEIPTS = 5, 2
_RECEIPT = re.compile(r"(?:\b|_)(?:id|number|confirmation|reference|url)\W{1,4}\w", re.IGNORECASE)
"""By which an effect can be found again."""


class Line(NamedTuple):
    place: int
    """Its order in the text. Lines whose places follow each other had nothing between them."""
    text: str
    worth: float
    """About 1 for a plain statement."""
    joint: str = "\n"
    """What stood between it and the line before."""
    part: str = ""
    """The heading under which it stands, if any."""


def sentences(text: str) -> list[Line]:
    """Conclusions before announcements. Code that is quoted along the way counts least."""
    lines, fenced = list[Line](), False
    for line in filter(None, map(str.strip, text[:_READ_CHARACTERS].split("\n"))):
        if line.startswith("```"):
            fenced = not fenced
            continue
        for order, sentence in enumerate([line] if fenced else filter(None, _SENTENCE_END.split(line))):
            worth = 0.25 * _of_code(sentence) if fenced else _of_sentence(sentence)
            lines.append(Line(len(lines), _cut(sentence), worth, " " if order else "\n"))
    return lines


def _of_sentence(sentence: str) -> float:
    if not _WORDED.search(sentence):
        return 0
    concludes, worth = _CONCLUDES.search(sentence), 1.0
    if (_UNDER_WAY.fullmatch(sentence) or _COURTESY.fullmatch(sentence)) and not concludes:
        return 0
    if _ANNOUNCES.match(sentence):
        worth = 0.45 if concludes else 0.25 if len(sentence) > _BRIEF else 0
    elif sentence.startswith("#") or len(sentence.encode("utf-8", "replace")) < 25:
        worth = 0.4
    elif concludes:
        worth = 1.3
    return worth * 1.15 if _NAMES.search(sentence) else worth


def changed_lines(added: Sequence[str], removed: Sequence[str]) -> list[Line]:
    lines = [Line(n, _cut(text), _of_code(text), part="added") for n, text in enumerate(added[:300])]
    start = len(lines) + 1
    return lines + [
        Line(start + n, _cut(text), 0.55 * _of_code(text), part="removed")
        for n, text in enumerate(removed[:50])
    ]


def _of_code(line: str) -> float:
    if len(line) < 12 or not _WORDED.search(line):
        return 0.2
    if DEFINITION.match(line[:300]):
        return 1.2
    return 0.7 if line.startswith(("import ", "from ")) else 1.05 if _COMMENT.match(line) else 1


def output_lines(reading: Reading, *, has_errors: bool) -> list[Line]:
    """A short output is cheap to keep and may be the only copy. Of a longer one: why it failed, and how it ended."""
    if sum(passage.tokens for passage in reading.passages) <= _SHORT_OUTPUT:
        texts = (line for passage in reading.passages for line in passage.text.split("\n"))
        return [
            Line(n, text, 1.3 if has_errors and is_error(text) else 1)
            for n, text in enumerate(_filled(texts))
        ]
    worths = dict.fromkeys(range(len(reading.passages))[-1:], 0.6)
    if has_errors:
        errors = {error_template(p.text): p.index for p in reading.passages if p.salience >= 0.9}
        worths |= dict.fromkeys(sorted(errors.values())[-_ERRORS:], 1.1)
    if has_errors and reading.kind == "json":
        receipts = [p.index for p in reading.passages if _RECEIPT.search(p.text, 0, _LONGEST)]
        worths |= dict.fromkeys(receipts[:_RECEIPTS], 1.2)
    worths |= dict.fromkeys(reading.verdict, 1.3 if has_errors else 1)
    return [
        Line(index + 1, _cut(reading.passages[index].text.strip()), worths[index]) for index in sorted(worths)
    ]


def _filled(texts: Iterable[str]) -> Iterator[str]:
    return filter(None, map(str.strip, texts))


def _cut(text: str) -> str:
    return text if len(text) <= _LONGEST else f"{text[:_LONGEST]} …"
