"""The names and search terms in a text."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache

import regex

from graticule.core.caches import WORD_ENTRIES

_CANDIDATE = re.compile(
    r"\b[A-Za-z]:\\[\w\\.-]{3,159}"
    r"""|(?:(?<![^\s"'`(\[=,])(?:(?:~|\.\.)?/\.?|\.|@(?=[\w-]{1,60}/)|#(?=[A-Za-z]{0,5}\d))|(?<![A-Za-z0-9_])(?!(?<=\\)[nrt]))"""
    r"[A-Za-z0-9_][A-Za-z0-9_./@-]{3,159}"
)
_ESCAPED = re.compile(r'\\n(?![a-z])|\\"')
_ESCAPE = re.compile(r"(\b[A-Za-z]:\\[\w\\.-]+)|\\[nrt]")
_MARGIN = re.compile(r"^\d{1,7}(?:[\t→]|[:-](?!\d))\s*")
_INCIDENTAL = re.compile(
    r"0?123456\d*|0x[\da-f]{8,}|\d+(?:\.\d+)?[A-Za-z]{1,3}"  # Filler, addresses, quantities.
    r"|(?!\d+(?:\.\d+){3}$|\d{4}-\d\d-\d\d$|[\da-f]{8}-)\d+[.-]\d.*"  # Versions and ranges; not hosts or dates.
    r"|[\d/]+/[\d/]+|.*\.(?:deb|whl|metadata|pyc)"  # Ratios, build products.
    r"|.*(?:a-z|A-Z|0-9|ABCDEFG|abcdefg).*"  # Alphabets.
)
_CHARACTER_CLASS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+|\d+")
_STRUCTURED = re.compile(r"[_/@0-9]|[A-Za-z]\.[A-Za-z]|[a-z][A-Z]")
_LOOKALIKE = re.compile(r"[\d.]+(?:[kKMGT]i?B?|[mun]?s|it|B)(?:/s|/it)?|[_./-]+|\d*s/.*")
"""A measure, a ruled line, the start of a sed script."""
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_WORD = regex.compile(rf"([{_UNSPACED}]+)|([^\W_{_UNSPACED}]+)")
_PAIR = regex.compile(rf"[{_UNSPACED}]")
_ASCII_WORD = re.compile(r"([a-z0-9]{1,40})[a-z0-9]*")
_ENDING = re.compile(r"(?<=\w{3})(?:ies|ied|ing|ed|es|e|y|(?<!s)s|[аеиоуыэюяйь]+(?:[вмх]|ми|го|му)?)$")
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
    if "\\" in text and _ESCAPED.search(text):
        # Elsewhere `\new_file` may be a path or a line break, so it gives no name at all.
        text = _ESCAPE.sub(lambda found: found[1] or " ", text)
    return tuple(dict.fromkeys(filter(None, map(_name_in, _CANDIDATE.findall(text)))))


@lru_cache(maxsize=WORD_ENTRIES)
def _name_in(candidate: str) -> str:
    word = candidate.rstrip("./@-")
    return word if len(word) >= 5 and _STRUCTURED.search(word) and not _LOOKALIKE.fullmatch(word) else ""


@lru_cache(maxsize=WORD_ENTRIES)
def is_incidental(name: str) -> bool:
    """Whether it is a quantity, a version or a piece of a key: something that means nothing in a list."""
    if _INCIDENTAL.fullmatch(name):
        return True
    # Words are longer than the runs of one case that random characters make.
    runs = _CHARACTER_CLASS.findall(name)
    mixed = name not in (name.lower(), name.upper()) and not any(mark in name for mark in "._-")
    return mixed and len(name) >= 12 and len(name) < 2.8 * len(runs)


def quotable_lines(text: str) -> tuple[str, ...]:
    """Lines long enough that meeting one twice is no accident, without a line number or code quotes."""
    long = [line.strip().strip("`") for line in text.split("\n") if len(line) >= 20]
    bare = [_MARGIN.sub("", line) if line[:1].isdigit() else line for line in long]
    return tuple([line for line in bare if len(line) >= 20])


def terms(text: str) -> Iterator[str]:
    """Stems for lexical search. Scripts without spaces give pairs of characters instead."""
    text = text.casefold()
    return filter(None, map(_stem, _ASCII_WORD.findall(text) if text.isascii() else _words(text)))


def _words(text: str) -> Iterator[str]:
    for part in text.split():
        if part.isascii():
            yield from _ASCII_WORD.findall(part)
            continue
        for run, word in _WORD.findall(part):
            yield from (run[i : i + 2] for i in range(max(1, len(run) - 1))) if run else (word[:40],)


@lru_cache(maxsize=WORD_ENTRIES)
def _stem(word: str) -> str:
    """Cutting to a prefix is a fair stemmer in any language that inflects by suffix.

    A library's stems could change with its version, and move the digests of conversations in progress.
    """
    if word in _FUNCTION_WORDS:
        return ""
    is_inflected = word.isalpha() and not _PAIR.match(word)
    return _DOUBLED.sub(r"\1", _ENDING.sub("", word)[:_STEM]) if is_inflected else word
