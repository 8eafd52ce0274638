"""Which lines of a message stand in some forwarded text. It is read off that text, whatever a stage meant to do."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from string import ascii_letters, digits

from graticule.core.conversation import Message, Voice
from graticule.core.view import Fate

ANY_TURN = -1
"""For the fallback's quotations of the user, which name none."""

_LABEL = re.compile(
    r"^(?:\[turn (\d{1,9})[^\]\n]*\] ?|Rule \(turn (\d{1,9})\): |Since turn (\d{1,9}) [^:\n]*: |The user said: )",
    re.MULTILINE,
)
"""What opens each quotation in a digest or a note."""
_NAMES = re.compile(r"^… names: .*|\A[^:\n]{1,80}: [^\s,]+(?:, [^\s,]+)+$", re.MULTILINE)
"""A list of names quotes nothing, though one of them may be all that some line has."""
_GUTTER = re.compile(r"\d{1,7}(?:\t|→|\| |: )")
_WORD = frozenset(ascii_letters + digits + "_")
_WORDY = re.compile(r"\w\w")
_NAME = re.compile(r"[\w./-]+", re.ASCII)
_LEAST_FRAGMENT = 20


def by_turn(added: str) -> dict[int, str]:
    """The quotations in a digest or a note, under the turn that each is from."""
    labels, found = list(_LABEL.finditer(added)), defaultdict[int, list[str]](list)
    for label, end in zip(labels, [*(own.start() for own in labels[1:]), len(added)], strict=False):
        found[int(label[1] or label[2] or label[3] or ANY_TURN)].append(
            _NAMES.sub("", added[label.end() : end])
        )
    return {turn: "\n".join(texts) for turn, texts in found.items()}


def of_turn(quotations: Mapping[int, str], turn: int, voice: str) -> str:
    """Those that may be of a message at this turn."""
    turns = (turn, ANY_TURN) if voice == Voice.HUMAN else (turn,)
    return "\n".join(quotations[own] for own in turns if own in quotations)


def lines_of(message: Message) -> list[str]:
    """What each line of its readable text says: without indentation, a line's number or an argument's name."""
    lines = message.readable.split("\n")
    own = message.full_text.count("\n") + 1 if message.full_text else 0
    values = {line for call in message.calls for _, value in call.fields() for line in value.split("\n")}
    arguments = [line if line in values else line.partition(": ")[2] for line in lines[own:]]
    return [*map(content_of, lines[:own]), *map(str.strip, arguments)]


def content_of(line: str) -> str:
    line = line.lstrip()
    return (line[gutter.end() :] if (gutter := _GUTTER.match(line)) else line).strip()


def stands_in(line: str, text: str) -> bool:
    """Not merely as a part of a longer word or number."""
    at = text.find(line)
    while at >= 0:
        begins = line[0] not in _WORD or text[at - 1 : at] not in _WORD
        if begins and (line[-1] not in _WORD or text[at + len(line) : at + len(line) + 1] not in _WORD):
            return True
        at = text.find(line, at + 1)
    return False


def fragments(quotation: str) -> Iterator[str]:
    """Its pieces that may be sentences or cuts of a longer line. A mere name is no quotation."""
    for piece in re.split("[\n…]", quotation):
        for own in dict.fromkeys((piece.strip(), piece.partition(": ")[2].strip())):
            if len(own) >= _LEAST_FRAGMENT and not _NAME.fullmatch(own):
                yield own


class Quotation:
    """Read once for all the messages of its turn, which parallel calls can make thousands."""

    def __init__(self, text: str) -> None:
        self._text, self._fragments = text, list(fragments(text))

    def amount(self, message: Message) -> int:
        """Roughly how many characters of the message it holds."""
        if not (quoted := self._text):
            return 0
        lines, text = message.memo("telling lines", lambda: _telling_lines(message)), message.readable
        whole = sum([len(line) for line in lines if line in quoted and stands_in(line, quoted)])
        return max(whole, sum([len(piece) for piece in self._fragments if piece in text]))


def _telling_lines(message: Message) -> tuple[str, ...]:
    """A brace could be from anywhere, unless it is all that the message says."""
    lines = set(lines_of(message)) - {""}
    return tuple(lines if len(lines) == 1 else filter(_WORDY.search, lines))


def fate_outside(in_digest: int, in_notes: int) -> Fate:
    """Of a message that has left its place, given the amount of it in each."""
    if in_notes > in_digest:
        return Fate.RECALLED
    return Fate.DIGESTED if in_digest else Fate.ARCHIVED
