"""What a call is for, by the general signs in its name and arguments."""

from __future__ import annotations

import re
from functools import lru_cache

from graticule.core.caches import WORD_ENTRIES
from graticule.core.conversation import Call
from graticule.core.policy import Holds, ToolSettings

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_LOOKING = frozenset(
    """get list ls search read view open cat find grep rg glob fetch query lookup look show describe inspect check
    status output wait poll browse screenshot snapshot think calculate count diff tree lsp todo todowrite todoread
    todos""".split()  # noqa: SIM905
)
_SIGNS: tuple[tuple[Holds, re.Pattern[str]], ...] = (
    ("nothing", re.compile(r"\b(?:list|search|create|delete|close|kill|stop|transfer|send)\b")),
    ("instructions", re.compile(r"\b(?:skills?|instructions|playbook|guidelines)\b")),
    (
        "plan",
        re.compile(
            r"(?=.*\b(?:plan|proposal|approach|strategy)\b)"
            r".*\b(?:exit|submit|propose|present|approve|approval|confirm|review|sign ?off)\b"
        ),
    ),
    ("mode", re.compile(r"\b(?:enter|switch|set)\b.*\b(?:mode|plan)\b|\bplan enter\b")),
    (
        "answer",
        re.compile(
            r"\b(?:ask|questions?|clarif\w+|elicit)\b|\b(?:user|human) (?:input|feedback|confirm\w*)\b"
            r"|\b(?:consult|prompt|(?:check|confirm) with)\b.*\b(?:user|human|operator|owner|customer)\b"
        ),
    ),
    ("report", re.compile(r"\b(?:(?:sub)?agents?|delegate|spawn|subtask)\b|^task$")),
)


@lru_cache(maxsize=WORD_ENTRIES)
def words_in(name: str) -> str:
    """Of a tool's name, without that of its server."""
    return " ".join(_WORD.findall(name[-200:].rpartition("__")[2])).lower()


def purpose_of(call: Call, declared: ToolSettings | None) -> Holds:
    if declared and declared.holds:
        return declared.holds
    words = words_in(call.name)
    return next((holds for holds, sign in _SIGNS if sign.search(words)), "nothing")


def only_looks(tool: str) -> bool:
    """A tool that does not show this in its name is presumed to have an effect."""
    return not _LOOKING.isdisjoint(words_in(tool).split())
