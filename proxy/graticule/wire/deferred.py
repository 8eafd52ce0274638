"""Tools that are declared with `defer_loading`, and enter the prompt only where a search has found them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from hashlib import sha256
from typing import Any

from graticule.core.conversation import Message

_ANNOUNCED = ("type", "name", "description", "server_label", "server_description")


def referenced(value: Any) -> Iterator[str]:
    """The names in the `tool_reference` blocks of a result, a `tool_addition` or a search that the provider ran."""
    if isinstance(value, list):
        for block in value:
            yield from referenced(block)
    elif isinstance(value, dict) and value.get("type") != "tool_removal":
        if value.get("type") == "tool_reference":
            yield str(value.get("tool_name") or value.get("name"))
        yield from referenced(value.get("content") or value.get("tool_references") or value.get("tool"))


def declared(tools: Any) -> Iterator[str]:
    """The names in a list of definitions, with those inside a namespace."""
    for tool in tools if isinstance(tools, list) else ():
        if isinstance(tool, dict):
            inner = list(declared(tool.get("tools")))
            yield from inner or [str(tool.get("name") or tool.get("server_label") or tool.get("type"))]


def is_deferred(tool: Any) -> bool:
    return isinstance(tool, dict) and tool.get("defer_loading") is True


def announced(tool: Any) -> Any:
    """What OpenAI shows of a tool before it is loaded: what it is for, and of a namespace not even its members."""
    if is_deferred(tool):
        return {key: value for key, value in tool.items() if key in _ANNOUNCED}
    if isinstance(tool, dict) and isinstance(tool.get("tools"), list):
        return {**tool, "tools": [member for member in tool["tools"] if not is_deferred(member)]}
    return tool


def with_schemas(message: Message, sizes: Mapping[str, int]) -> Message:
    """With the definitions that the provider puts in the place of its references."""
    if not (tokens := sum(sizes.get(name, 0) for name in message.loads)):
        return message
    # The handle stays, but the fold's checkpoints must not take it for a message of another size.
    key = message.key[:-8] + sha256(b"%s %d" % (message.key, tokens)).digest()[:8]
    return replace(message, key=key, tokens=message.tokens + tokens)
