"""The two errors of a provider that another rewrite can cure."""

from __future__ import annotations

import re
from dataclasses import dataclass

_OVERFLOW = re.compile(
    r"context_length_exceeded|exceed_context_size|maximum context length|exceeds? the configured limit"
    r"|(?:prompt|input) is too long|exceeds the (?:maximum number of tokens|available context|context window)"
    r"|exceed context limit|ContextWindowExceeded|maximum (?:prompt|model) length|greater than the context length",
    re.IGNORECASE,
)
_UNBOUND = re.compile(r"bound to a different conversation|Invalid `signature` in `(?:redacted_)?thinking`")
_N = r"(\d[\d,]{2,11})"
_LIMIT = re.compile(
    rf'"n_ctx\W+{_N}|(?:context|prompt|model) length (?:is|of) {_N}|configured limit of {_N}|\d (?:tokens )?> {_N}'
    rf"|tokens allowed \(?{_N}|context size \({_N}"
)
_PROMPT = re.compile(
    rf'"n_prompt_tokens\W+{_N}|{_N} in the messages|resulted in {_N}|too long: {_N}|context limit: {_N}'
    rf"|token count \({_N}|{_N} (?:input tokens|of text input)|request \({_N} tokens"
)


@dataclass(frozen=True)
class Overflow:
    """The prompt was too long. The figures are the provider's, where it gave them."""

    limit: int | None = None
    prompt: int | None = None


@dataclass(frozen=True)
class Unbound:
    """A signed thinking block did not match the prompt before it."""


Complaint = Overflow | Unbound


def complaint_in(error: bytes) -> Complaint | None:
    text = error[:20_000].decode(errors="replace").replace(r"\u003e", ">")
    if _UNBOUND.search(text):
        return Unbound()
    return Overflow(_figure(_LIMIT, text), _figure(_PROMPT, text)) if _OVERFLOW.search(text) else None


def _figure(pattern: re.Pattern[str], text: str) -> int | None:
    found = pattern.search(text)
    return int(found[found.lastindex or 0].replace(",", "")) if found else None
