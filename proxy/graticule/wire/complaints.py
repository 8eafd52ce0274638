"""The two errors of a provider that another rewrite can cure."""

from __future__ import annotations

import re
from dataclasses import dataclass

_N = r"(\d[\d,]{2,11})"


def _any_of(*wordings: str) -> re.Pattern[str]:
    return re.compile("|".join(wordings), re.IGNORECASE)


_OVERFLOW = _any_of(
    r"context_length_exceeded|exceeds? the configured limit|exceeds the context window",  # OpenAI
    r"maximum (?:context|prompt|model|input) (?:length|limit)",  # OpenAI, vLLM, DeepSeek, xAI, Mistral
    r"(?:prompt|input) (?:is )?too long|exceed context limit",  # Anthropic, Bedrock, Ollama
    r"too many input tokens",  # Bedrock
    r"exceeds the maximum number of tokens",  # Gemini
    r"exceed_context_size|exceeds the available context",  # llama.cpp
    r"(?:greater|longer) than the (?:model.{1,6}s )?context length",  # LM Studio, SGLang, Together
    r"context length is only",  # vLLM
    r"exceeded model token limit",  # Kimi
    r"`inputs` tokens \+ `max_new_tokens` must be|`inputs` must have less than",  # TGI
    r"context window exceeds limit",  # MiniMax
    r"prompt exceeds max length",  # z.ai
    r"range of input length should be",  # DashScope
    r"prompt token count of \S+ exceeds the limit",  # Copilot
    r"reduce the length of the messages",  # Groq, Cerebras
    r"ContextWindowExceeded",  # LiteLLM
)
_UNBOUND = re.compile(r"bound to a different conversation|Invalid `signature` in `(?:redacted_)?thinking`")
_WINDOW = _any_of(
    rf'"n_ctx\W+{_N}|context (?:size|length) \({_N}|(?:context|model) length (?:is|of) (?:only )?{_N}',
    rf"\d (?:tokens )?> {_N}|model token limit: {_N}|must be <= {_N}|while limit is {_N}",
)
_INPUT_LIMIT = _any_of(
    rf"(?:configured|exceeds the) limit of {_N}|tokens allowed \(?{_N}|maximum (?:prompt|input) length is {_N}",
    rf"input length should be \[\d+, ?{_N}|must have less than {_N}|input tokens, limit is {_N}",
    rf"max input tokens: {_N}",
)
_PROMPT = _any_of(
    rf'"n_prompt_tokens\W+{_N}|{_N} in the messages|resulted in {_N}|too long: {_N}|context limit: {_N}',
    rf"token count (?:\(|of ){_N}|token count: {_N}|{_N} (?:input tokens|of text input|`inputs` tokens)",
    rf"(?:request|input) \({_N} tokens|(?:current length is|request contains) {_N}",
)


@dataclass(frozen=True)
class Overflow:
    """The prompt was too long. The figures are the provider's, where it gave them."""

    limit: int | None = None
    prompt: int | None = None
    input_only: bool = False
    """Whether the limit is for the prompt alone."""


@dataclass(frozen=True)
class Unbound:
    """A signed thinking block did not match the prompt before it."""


Complaint = Overflow | Unbound


def complaint_in(error: bytes) -> Complaint | None:
    text = error[:20_000].decode(errors="replace").replace(r"\u003e", ">").replace(r"\u003c", "<")
    if _UNBOUND.search(text):
        return Unbound()
    if not _OVERFLOW.search(text):
        return None
    window = _figure(_WINDOW, text)
    limit, prompt = window or _figure(_INPUT_LIMIT, text), _figure(_PROMPT, text)
    return Overflow(limit, prompt, input_only=not window) if limit else Overflow(None, prompt)


def _figure(pattern: re.Pattern[str], text: str) -> int | None:
    found = pattern.search(text)
    return int(found[found.lastindex or 0].replace(",", "")) if found else None
