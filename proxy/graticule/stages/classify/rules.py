"""How much a human's sentence reads like a standing rule, or like the correction of a fact.

This only ranks. A short message is kept whole whatever it scores, while there is room.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import regex

from graticule.distill.statements import introduces_material, is_reported
from graticule.distill.words import names

PATTERN_SECONDS = 0.25
"""How long a pattern from a policy may run on one text before the request falls back."""

FIRM = 0.8
"""From this score on, the wording leaves little doubt that a rule is meant."""

_PASSING = 0.5
_LONGEST = 600
_SENTENCE = re.compile(
    rf"[^\n]{{1,{_LONGEST}}}?(?:[.!?](?=\s|$)|[。！？]|$)|[^\n]{{{_LONGEST}}}", re.MULTILINE
)
_FENCED = re.compile(r"^```.*?(?:^```|\Z)", re.MULTILINE | re.DOTALL)
_LIST = re.compile(r"\n++(?:[ \t]*+(?:[-*•]|\d{1,3}[.)]) .*+\n?)++|\n++```.*+\n(?:(?!```).*+\n)++```")
_IDIOM = re.compile(
    r"\b(?:never ?mind|do(?:n['’]?t| not) (?:know|worry|care|mind|think|see|understand|remember|get it)"
    r"|(?:that|this|it|there|i) must(?: be| have|['’]ve)|must(?: have|['’]ve) been|remember (?:when|how|what)"
    r"|no (?:idea|clue|problem|worries|way|thanks|luck|rush)"
    r"|don['’]?t you (?!dare|ever)\w+|as always|always (?:wondered|wanted|thought))\b",
    re.IGNORECASE,
)
_POLITE = re.compile(r"\b(?:can|could|would|will) (?:you|we)\b|\bplease\b", re.IGNORECASE)
_FOR_NOW = re.compile(
    r"\b(?:for (?:now|the moment|today)|this (?:time|once)|right now|yet(?=[,;]|[.!]?$)|temporarily|until"
    r"|(?:for|in|on) (?:this|the next) (?:one|step|turn|run|reply|answer|message|commit))\b",
    re.IGNORECASE,
)
_POINTS_ELSEWHERE = re.compile(
    r"[:：]$|\b(?:the following|these|those)\b|^\W*(?:\S+ ){1,3}(?:that|this|it|them)(?: again)?\W*$",
    re.IGNORECASE,
)
_RETRACTION = (
    r"\b(?:(?:scratch|strike|forget|ignore|disregard) (?:that|what i said|my (?:last|earlier|previous)|the rule)"
    r"|changed my mind|take (?:that|it) back|on second thoughts?|no longer applies|vergiss das|olvida eso"
    r"|oublie ça|забудь)\b|算了|撤回"
)
_REVISION = re.compile(
    rf"{_RETRACTION}|\b(?:actually|instead|never ?mind|no longer|any ?more|after all|switch(?:ing)? (?:back )?to"
    r"|(?:you|we) (?:can|may)|feel free|(?:is|are|it['’]s) (?:fine|ok|okay|allowed)|lifted|unblocked|back to|from here"
    r"|erlaubt|doch|ya puedes|tu peux|vous pouvez|можно)\b|可以|てもいい|해도 (?:돼|됩)",
    re.IGNORECASE,
)
_CLAUSE = r"(?:^\W*|[,:;—>-] ?|\b(?:and|but|also|please|so|just|ok|okay) )"
_CUES = [
    (
        0.9,
        rf"{_CLAUSE}(?:never|always|do not|don['’]?t|avoid|only (?:use|ever)|no more|stop \w+ing|stick (?:to|with)"
        r"|remember|keep in mind|stay (?:away|out)|hands off|refrain)\b"
        r"|\b(?:from now on|from here on|going forward|henceforth|in (?:the )?future,|for the rest of"
        r"|at all times|under no circumstances|no matter what|must|mustn['’]t|may not|not allowed|forbidden"
        r"|off[- ]limits|(?:you|we) (?:should |can |will )?(?:never|always)|(?:new|one|ground|house) rule"
        r"|whenever you|every time you|before (?:you|every|each|any)|without (?:asking|my))\b|\b(?:rule|important):"
        rf"|\b(?:these|following) rules\b|\b(?:can|could|would) you (?:please )?(?:not|stop)\b|{_RETRACTION}",
    ),
    (
        0.8,
        r"\b(?:a partir de (?:ahora|agora)|no (?:uses|toques|modifiques)|não (?:use|toque)|désormais|dorénavant"
        r"|à partir de maintenant|n(?:e |['’])\w+ez (?:pas|plus|jamais)|niemals|ab (?:jetzt|sofort)|darfst"
        r"|d['’]ora in poi|vanaf nu|nie wolno|jangan|đừng|нельзя|отныне|не \w+(?:ай|уй|яй)(?:те)?|älä"
        r"|(?:verwende|benutze|nutze) (?:bitte )?(?:kein\w*|nur|immer)|non (?:usare|toccare|modificare))\b"
        r"|^\W*(?:nunca|jamás|siempre|sempre|toujours|nigdy|zawsze|всегда|завжди)\b"
        r"|不要|不得|不准|禁止|务必|一律|从现在|今后|记住|必ず|決して|今後|ないで|반드시|앞으로|마세요|하지 마"
        r"|من الآن|מעכשיו|ห้าม|别[动用改删碰]|るな(?:[。！]|$)",
    ),
    (
        0.7,
        r"\b(?:answer|respond|reply|speak|write|talk)(?: to me)?(?: only)? in \w|\bthroughout\b"
        r"|\b(?:whole|entire) (?:chat|conversation|session|project)\b"
        r"|^(?:no|keine?) \w+(?: \w+)?(?:,? (?:please|bitte))?[.!]?$"
        r"|\b(?:antworte|responde|réponds|rispondi|отвечай)|请叫|\bal+[eé]rg|аллерг|过敏|アレルギ"
        # Reports use these words as much as rules do, as in "le test échoue toujours".
        r"|\b(?:nunca|jamás|siempre|sempre|jamais|toujours|ne \w+ (?:pas|plus)|nie|immer|darf|muss|müssen|mai"
        r"|nooit|altijd|nigdy|zawsze|asla|her zaman|selalu|luôn|никогда|всегда|должн?\w*|ніколи|завжди|aldrig"
        r"|alltid|ποτέ|πάντα|koskaan|soha|mindig|nikdy|vždy|niciodată)\b|不能|必须|必須|永远|始终|以后|絶対|常に"
        r"|절대|항상|أبد|دائم|يجب|कभी|हमेशा|תמיד|אף פעם|هرگز|همیشه",
    ),
    (
        0.6,
        r"\b(?:(?:has|have|needs?) to (?:be|stay|go|use|run)|should(?:n['’]t)? (?:not|be|stay|use|go)|make sure|be sure"
        r"|ensure|i(?:['’]d)? (?:prefer|rather)|instead of|rather than|(?:is|are) (?:called|named)|renamed"
        r"|correction|i meant?\b|fyi|btw|by the way|heads[- ]up|for the record|note that|(?:call|address) me|my name is"
        r"|no longer|switch to|(?:you|we) (?:can|may) now"
        r"|deadline|leave .{1,60} (?:alone|untouched|as)|we (?:only )?use|at most|no \w+ing)\b"
        rf"|请用|[てで]ください|, not \S|{_CLAUSE}(?:actually|keep|use|prefer|only|every|all|no (?!i\b|wa|wo|pr)\w+)\b",
    ),
]
_WEIGHTED = [(weight, re.compile(cue, re.IGNORECASE)) for weight, cue in _CUES]


class Sentence(NamedTuple):
    score: float
    text: str
    stands_alone: bool
    """Whether it still means the same when it is repeated later, out of its context."""


def scored_sentences(text: str, patterns: Sequence[str]) -> list[Sentence]:
    """Of a long text only the two ends count: that is where people write around what they paste."""
    if len(text) > 24_000:
        text = f"{text[:12_000]}\n{text[-12_000:]}"
    return list(_sentences(text, patterns))


def asserted(sentences: Iterable[Sentence]) -> Iterator[Sentence]:
    """Without those that the user only quotes, pastes or asks about."""
    for sentence in sentences:
        if sentence.score < FIRM and introduces_material(sentence.text):
            return
        if not is_reported(sentence.text):
            yield sentence


def revises(text: str) -> bool:
    """Whether a message may take back or loosen something that was said before."""
    return bool(_REVISION.search(text[:2000]))


def _sentences(text: str, patterns: Sequence[str]) -> Iterator[Sentence]:
    """Fenced code is quoted and not said, unless a rule introduces it."""
    at = 0
    while found := _SENTENCE.search(text, at):
        if fenced := _FENCED.match(text, found.start()):
            at = fenced.end()
            continue
        at, sentence = found.end(), found[0].strip()
        if not sentence:
            continue
        score = _score(sentence, patterns)
        if score >= FIRM and sentence.endswith((":", "：")) and (listed := _LIST.match(text, at)):
            at = listed.end()
            yield from _with_list(score, sentence, listed[0].rstrip())
        else:
            yield Sentence(score, sentence, not _POINTS_ELSEWHERE.search(sentence))


def _with_list(score: float, lead: str, items: str) -> Iterator[Sentence]:
    """Without `Never do this:` above it, an item says the opposite of what was meant."""
    if len(lead + items) <= _LONGEST:
        yield Sentence(score, lead + items, stands_alone=True)
    else:
        lines = filter(None, map(str.strip, (lead, *items.split("\n"))))
        yield from (Sentence(score, line, stands_alone=False) for line in lines)


def _score(sentence: str, patterns: Sequence[str]) -> float:
    if any(regex.search(pattern, sentence, timeout=PATTERN_SECONDS) for pattern in patterns):
        return 1.0
    literal = _IDIOM.sub("_", sentence)
    score = next((weight for weight, cue in _WEIGHTED if cue.search(literal)), 0.1)
    if _FOR_NOW.search(sentence):
        score = min(score, _PASSING)
    if sentence.endswith(("?", "？")) and not _POLITE.search(sentence):
        score *= 0.5
    # A rule usually names the thing that it is about.
    return score + (0.09 if names(sentence) or any(map(str.isdigit, sentence)) else 0)
