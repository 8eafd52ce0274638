"""The lines that an editing call adds and removes, whichever way its tool spells them."""

from __future__ import annotations

import re
from typing import NamedTuple

from graticule.core.conversation import Call

_OLD = re.compile(r"old|search|original|find|before", re.IGNORECASE)
_NEW = re.compile(r"new|replace|content|text|file_?text|code|insert|body|data|after", re.IGNORECASE)
_PATCH = re.compile(r"^(?:\*\*\* (?:Update|Add) File: |\+\+\+ (?:b/)?)(\S.*)", re.MULTILINE)
_BLOCK = re.compile(r"^[<-]{5,} SEARCH\n(.*?)^={5,}\n(.*?)^[>+]{5,} REPLACE", re.MULTILINE | re.DOTALL)
_HERE_DOCUMENT = re.compile(r"""<<-? ?["']?(\w+)["']?[^\n]*\n(.*?)(?:^\1$|\Z)""", re.MULTILINE | re.DOTALL)
_LONGEST = 60_000


class Change(NamedTuple):
    path: str
    """Empty if the call names its file elsewhere."""
    added: list[str]
    removed: list[str]


def changes_in(call: Call) -> list[Change]:
    old, new, patched = list[str](), list[str](), list[Change]()
    for key, whole in call.fields():
        value = whole[:_LONGEST]
        if len(parts := _PATCH.split(value)) > 1:
            patched += map(_hunks, parts[1::2], parts[2::2])
        elif blocks := _BLOCK.findall(value):
            old += [before for before, _ in blocks]
            new += [after for _, after in blocks]
        elif _OLD.match(key):
            old.append(value)
        elif _NEW.match(key) and value not in ("true", "false"):
            new.append(value)
        else:
            new += [body for _, body in _HERE_DOCUMENT.findall(value)]
    return patched or [_difference("", "\n".join(old).split("\n"), "\n".join(new).split("\n"))]


def _hunks(path: str, text: str) -> Change:
    lines = text.split("\n")
    old = [line[1:] for line in lines if line.startswith("-") and not line.startswith("--- ")]
    return _difference(path.strip(), old, [line[1:] for line in lines if line.startswith("+")])


def _difference(path: str, old: list[str], new: list[str]) -> Change:
    """A line that only moved, or whose indentation changed, is no change."""
    before, after = (list(filter(None, map(str.strip, lines))) for lines in (old, new))
    same = set(before).intersection(after)
    return Change(
        path, [line for line in after if line not in same], [line for line in before if line not in same]
    )
