"""Calls to a model that cannot be bounded, each with its cause and its remedy."""

from __future__ import annotations

import re
from typing import Any

from graticule.wire.document import object_in

HELD = {
    "previous_response_id": (
        "previous_response_id names a response that this proxy does not hold for this caller; "
        "begin the chain through the proxy, or send the whole history"
    ),
    "item_reference": (
        "an item_reference names an item that this proxy does not hold for this caller; "
        "begin the conversation through the proxy, or set store to false"
    ),
    "conversation": "the provider holds the conversation; use previous_response_id, or send the whole history",
    "thread": "the provider holds the thread; leave `thread` out, and send the whole history",
}
"""By the parameter under which the provider holds the history."""

SIGNED = (
    "a rewrite would void the request's AWS signature; "
    "send it unsigned to an upstream with `provider: bedrock`, in Chat Completions"
)
_BY_ROUTE = {
    r"/model/.+/(?:invoke|converse)[a-z-]*$": (
        "Bedrock's own API is not rewritten; use Chat Completions, to an upstream with `provider: bedrock`"
    ),
    r"/api/(?:chat|generate)$": "Ollama's own API is not rewritten; use its /v1/chat/completions",
    r"/interactions$": "Gemini's Interactions API is not rewritten; use generateContent",
    r"/threads/(?:[^/]+/)?runs(?:/[^/]+/submit_tool_outputs)?$": "the provider holds the thread; use Responses",
    r"/completions?$|/v1/complete$": "a prompt of plain text has no messages to choose from; use a chat API",
}
_UNKNOWN = (
    "the body holds a history, on a route that is not rewritten; "
    "use Chat Completions, Responses, Messages or Gemini's generateContent"
)
_NO_MODEL_CALL = re.compile(
    r"tokenize|template|embed|cachedContents|/(?:threads|conversations|evals)\b", re.I
)
"""Routes that take a history only to measure or to store it."""
_DEPTH = 5
"""As in a batch: requests, one of them, its parameters, its messages, one of them."""


def cause_for(path: str, body: bytes) -> str | None:
    """For a POST to a route that no dialect knows. None unless it seems to call a model."""
    if known := next((cause for end, cause in _BY_ROUTE.items() if re.search(end, path)), None):
        return known
    if b'"role"' not in body or _NO_MODEL_CALL.search(path):
        return None
    return _UNKNOWN if _holds_history(object_in(body), _DEPTH) else None


def _holds_history(value: Any, depth: int) -> bool:
    if not depth or not isinstance(value, list | dict):
        return False
    if isinstance(value, list) and any(map(_is_message, value)):
        return True
    return any(
        _holds_history(item, depth - 1) for item in (value if isinstance(value, list) else value.values())
    )


def _is_message(value: Any) -> bool:
    return (
        isinstance(value, dict)
        and "role" in value
        and not value.keys().isdisjoint(("content", "parts", "message"))
    )
