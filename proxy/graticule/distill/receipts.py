"""What an output says of the files that its call was meant to read or change."""

from __future__ import annotations

import re

from graticule.distill.alarms import ALL_CLEAR, is_error

_SCANNED, _BRIEF, _OPENING_LINES = 100_000, 400, 3
_NAMED = re.compile(r"`[^`]*`|[\w./~@+-]*(?:/|\.\w)[\w./~@+-]*(?<!\.)")
_SENTENCE_END = re.compile(r"[.!] ")
_DONE = re.compile(
    r"(?<![a-z])(?:success(?:ful|fully)?(?!\W+false)|succeeded|ok(?!\W+false)|done|wrote|(?:over)?written"
    r"|(?:updat|creat|edit|modifi|appli|replac|patch|insert|append|sav|delet|remov)ed)\b|成功",
    re.IGNORECASE,
)
_WITHHELD = r"denied|rejected|declined|blocked|cancell?ed|not (?:allowed|permitted)|doesn't want"
_NOT_DONE = re.compile(
    rf"\b(?:no|not|nothing|but|would|unable|invalid|{_WITHHELD})\b|n't\b|(?:success|\bok)\W+false",
    re.IGNORECASE,
)
_DENIAL = re.compile(rf"\b(?:{_WITHHELD})\b", re.IGNORECASE)
_UNREADABLE = re.compile(
    r"tool_use_error|not (?:found|exist)|no such|denied|exceeds|invalid|is a directory|ENOENT", re.IGNORECASE
)
_COMPLAINT = re.compile(
    r"^(?:[\w/]{0,20}/)?(?:cat|nl|head|tail|less|sed|rm|unlink|mv|cp|tee|cd|(?:ba|z|da)?sh): .*",
    re.MULTILINE,
)
_REWRITTEN = re.compile(
    r"^(?:successfully )?(?:(?:re)?(?:formatted|wrote)|fix(?:ed|ing)|patch(?:ed|ing)|updated|modified|deleted|removed)"
    r"(?: file)?:? +['\"]?([\w./~@+-]{1,300}(?<!\.))",
    re.IGNORECASE | re.MULTILINE,
)


def confirms(text: str) -> bool | None:
    """Whether an editing tool says that it acted, or that it did not. None if it says both, or neither.

    Tools refuse in endless ways, so only a plain yes counts as one.
    """
    if not text.strip():
        return True
    for line in text[: 3 * _BRIEF].strip().split("\n")[:_OPENING_LINES]:
        sentence = ALL_CLEAR.sub("", _SENTENCE_END.split(_NAMED.sub("#", line[:_BRIEF]))[0])
        done, not_done = bool(_DONE.search(sentence)), bool(_NOT_DONE.search(sentence)) or is_error(sentence)
        if done or not_done:
            return done if done != not_done else None
    return None


def is_denial(text: str) -> bool:
    """Whether it may be a harness's word that the call was not run."""
    return len(text) < _BRIEF and bool(_DENIAL.search(text))


def is_unreadable(line: str) -> bool:
    return bool(_UNREADABLE.search(line))


def shows_no_file(text: str) -> bool:
    """Whether it may be an excuse in the place of a file."""
    return len(text) < _BRIEF and "\n" not in text.strip() and (is_unreadable(text) or is_denial(text))


def complaints(text: str) -> list[str]:
    """The lines in which the shell or a file command gives up. The status shows only the last step's."""
    return _COMPLAINT.findall(text, 0, _SCANNED)


def is_blamed(path: str, lines: list[str]) -> bool:
    """After a `cd` that failed, every path is in doubt."""
    name = re.escape(path.rpartition("/")[2])
    return any("cd:" in line or re.search(rf"(?<![\w.-]){name}(?![\w.-])", line) for line in lines)


def rewritten(text: str) -> list[str]:
    """The files that a formatter or a script says it has changed."""
    return _REWRITTEN.findall(text, 0, _SCANNED)
