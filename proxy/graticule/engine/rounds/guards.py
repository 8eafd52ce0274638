"""Which rules a call or a reply breaks."""

from __future__ import annotations

import json
import time
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import regex

from graticule.core.conversation import Call
from graticule.core.governance import Rule, names_tool

_SECONDS = 1.0
"""How long one pattern may run on one call or reply."""
_ESCAPE = regex.compile(r"\\(?:u([0-9a-fA-F]{4})|[nrt])")


class Breach(NamedTuple):
    rule: Rule
    unchecked: bool = False
    """The guard itself failed, which counts against the call or the reply."""


def breaches_by_call(rules: Sequence[Rule], call: Call) -> Iterator[Breach]:
    for rule in rules:
        if (denied := rule.deny_call) and names_tool(denied.tool, call.name):
            try:
                if denied.arguments is None or _found(denied.arguments, _spellings(call.arguments)):
                    yield Breach(rule)
            except (TimeoutError, RecursionError, MemoryError):
                yield Breach(rule, unchecked=True)


def breaches_by_reply(rules: Sequence[Rule], text: str, *, is_answer: bool) -> Iterator[Breach]:
    """A summary of the conversation, or a reply that is to be continued, need not have the form of an answer."""
    for rule in rules:
        if check := rule.check_reply:
            try:
                lacks = check.must_match is not None and is_answer and not _found(check.must_match, [text])
                if lacks or (check.must_not_match is not None and _found(check.must_not_match, [text])):
                    yield Breach(rule)
            except (TimeoutError, MemoryError):
                yield Breach(rule, unchecked=True)


def _found(pattern: str, texts: Sequence[str]) -> bool:
    """`concurrent` lets go of the interpreter's lock, so that other requests go on meanwhile."""
    compiled, deadline = regex.compile(pattern), time.monotonic() + _SECONDS
    for text in texts:
        if (seconds := deadline - time.monotonic()) <= 0:
            raise TimeoutError
        if compiled.search(text, timeout=seconds, concurrent=True):
            return True
    return False


def _spellings(arguments: str) -> list[str]:
    """Each value by itself, each list as a command line, and the whole as JSON without needless escapes."""
    found: list[str] = []

    def keep_all(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        """Clients differ in which of two equal keys they take, so both are looked at."""
        for _, value in pairs:
            found.extend(_values(value))
        return dict(pairs)

    try:
        value = json.loads(arguments, object_pairs_hook=keep_all)
    except ValueError:
        return [
            arguments,
            _ESCAPE.sub(lambda escape: chr(int(escape[1], 16)) if escape[1] else "\n", arguments),
        ]
    return [*found, *_values(value), json.dumps(value, ensure_ascii=False)]


def _values(value: Any) -> Iterator[str]:
    if isinstance(value, list):
        yield from (text for item in value for text in _values(item))
        if len(words := [str(item) for item in value if not isinstance(item, dict | list)]) > 1:
            yield " ".join(words)
    elif not isinstance(value, dict):
        yield value if isinstance(value, str) else json.dumps(value)
