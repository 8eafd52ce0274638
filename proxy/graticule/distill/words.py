"""The names and search terms in a text."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache

import regex

_CANDIDATE = re.compile(r"(?<![A-Za-z0-9_])[A-Za-z0-9_][A-Za-z0-9_./@-]{3,159}")
_STRUCTURED = re.compile(r"[_/@0-9]|[A-Za-z]\.[A-Za-z]|[a-z][A-Z]")
_MEASURE = re.compile(r"[\d.]+(?:[kKMGT]i?B?|[mun]?s|it|B)(?:/s|/it)?")
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_WORD = regex.compile(rf"([{_UNSPACED}]+)|([^\W_{_UNSPACED}]+)")
_ASCII_WORD = re.compile(r"()([a-z0-9]+)")
_ENDING = re.compile(r"(?<=\w{3})(?:ies|ied|ing|ed|es|e|y|(?<!s)s)$")
_DOUBLED = re.compile(r"(\w)\1$")
_STEM = 6
_FUNCTION_WORDS = frozenset(
    """a about after again all also am an and any are as at be been before being but by can could did do
    does for from had has have he her here him his how i if in into is it its just let many me mention
    mentioned much my no not now of ok okay on or our please remember remind s said say she should so some t
    tell than that the their them then there these they this those to told up us was we were what when where
    which who whom why will with would yes you your""".split()  # noqa: SIM905
)


def names(text: str) -> tuple[str, ...]:
    """Paths, symbols and ids: words whose shape shows that they must be reproduced exactly."""
    found = dict.fromkeys(word.rstrip("./@-") for word in _CANDIDATE.findall(text))
    return tuple(word for word in found if len(word) >= 5 and _is_name(word))


def _is_name(word: str) -> bool:
    return bool(_STRUCTURED.search(word)) and not _MEASURE.fullmatch(word)


def quotable_lines(text: str) -> tuple[str, ...]:
    """Lines long enough that meeting one twice is no accident."""
    return tuple(line for raw in text.split("\n") if len(line := raw.strip()) >= 20)


def terms(text: str) -> Iterator[str]:
    """Stems for lexical search. Scripts without spaces give pairs of characters instead."""
    text = text.casefold()
    for run, word in (_ASCII_WORD if text.isascii() else _WORD).findall(text):
        if run:
            yield from (run[i : i + 2] for i in range(max(1, len(run) - 1)))
        elif word not in _FUNCTION_WORDS:
            yield _stem(word[:40])


@lru_cache(maxsize=32_768)
def _stem(word: str) -> str:
    """Cutting to a prefix is a fair stemmer in any language that inflects by suffix."""
    return _DOUBLED.sub(r"\1", _ENDING.sub("", word)[:_STEM]) if word.isalpha() else word
