"""How much a human's sentence reads like a standing rule, or like the correction of a fact.

This only ranks. A short message is kept whole whatever it scores, while there is room.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

import regex

from graticule.distill.words import names

PATTERN_SECONDS = 0.25
"""How long a pattern from a policy may run on one text before the request falls back."""

_SENTENCE = re.compile(r"[^\n]{1,600}?(?:[.!?](?=\s|$)|[。！？]|$)", re.MULTILINE)
_FENCED = re.compile(r"^```.*?(?:^```|\Z)", re.MULTILINE | re.DOTALL)
_CLAUSE = r"(?:^\W*|[,:;—-] ?|\b(?:and|but|also|please|so|just|ok|okay) )"
_CUES = [
    (
        0.9,
        rf"{_CLAUSE}(?:never|always|do not|don['’]?t|avoid|only (?:use|ever)|no more|stop \w+ing|stick (?:to|with)"
        r"|remember|keep in mind|stay (?:away|out)|hands off|refrain)\b"
        r"|\b(?:from now on|from here on|going forward|henceforth|in (?:the )?future,|for the rest of"
        r"|at all times|under no circumstances|no matter what|must|mustn['’]t|may not|not allowed|forbidden"
        r"|off[- ]limits|(?:you|we) (?:should |can |will )?(?:never|always)|(?:new|one|ground|house) rule"
        r"|whenever you|every time you|before (?:you|every|each|any)|without (?:asking|my))\b|\b(?:rule|important):",
    ),
    (
        0.8,
        r"\b(?:nunca|jamás|siempre|sempre|a partir de (?:ahora|agora)|no (?:uses|toques|modifiques)|não (?:use|toque)"
        r"|jamais|toujours|désormais|dorénavant|à partir de maintenant|ne \w+ (?:pas|plus)|niemals|nie|immer"
        r"|ab (?:jetzt|sofort)|darfst|darf|muss|müssen|mai|d['’]ora in poi|nooit|altijd|vanaf nu|nigdy|zawsze"
        r"|asla|her zaman|jangan|selalu|đừng|luôn|никогда|всегда|нельзя|отныне|должн?\w*|не \w+(?:ай|уй|яй)(?:те)?"
        r"|ніколи|завжди|aldrig|alltid|ποτέ|πάντα)\b"
        r"|不要|不能|不得|不准|禁止|必须|必須|务必|永远|始终|一律|从现在|以后|今后|记住|絶対|必ず|決して|常に|今後|ないで"
        r"|절대|항상|반드시|앞으로|마세요|하지 마|أبد|دائم|من الآن|يجب|कभी|हमेशा|מעכשיו|תמיד|אף פעם|ห้าม",
    ),
    (
        0.6,
        r"\b(?:(?:has|have|needs?) to (?:be|stay|go|use|run)|should(?:n['’]t)? (?:not|be|stay|use|go)|make sure|be sure"
        r"|ensure|i(?:['’]d)? (?:prefer|rather)|instead of|rather than|(?:is|are) (?:called|named)|renamed"
        r"|correction|i meant?\b|fyi|btw|by the way|heads[- ]up|for the record|note that|call me|my name is"
        r"|allergic|no longer|deadline|leave .{1,60} (?:alone|untouched|as)|we (?:only )?use|at most|no \w+ing)\b"
        rf"|, not \S|{_CLAUSE}(?:actually|keep|use|prefer|only|every|all|no (?!i\b|wa|wo|pr)\w+)\b",
    ),
]
_WEIGHTED = [(weight, re.compile(cue, re.IGNORECASE)) for weight, cue in _CUES]


def sentences(text: str) -> Iterator[str]:
    """Outside fenced code, which is quoted and not said."""
    for found in _SENTENCE.finditer(_FENCED.sub("", text)):
        if sentence := found[0].strip():
            yield sentence


def sentence_score(sentence: str, patterns: Sequence[str]) -> float:
    if any(regex.search(pattern, sentence, timeout=PATTERN_SECONDS) for pattern in patterns):
        return 1.0
    score = next((weight for weight, cue in _WEIGHTED if cue.search(sentence)), 0.1)
    if sentence.endswith(("?", "？")):
        score *= 0.5
    # A rule usually names the thing that it is about.
    return score + (0.09 if names(sentence) or any(map(str.isdigit, sentence)) else 0)


def scored_sentences(text: str, patterns: Sequence[str]) -> list[tuple[float, str]]:
    """Of a long text only the two ends count: that is where people write around what they paste."""
    if len(text) > 24_000:
        text = f"{text[:12_000]}\n{text[-12_000:]}"
    return [(sentence_score(sentence, patterns), sentence) for sentence in sentences(text)]
