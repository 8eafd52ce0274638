"""The API dialects: from a request's bytes to the core's messages, and from a view back to bytes."""

from __future__ import annotations

from graticule.core.conversation import Count
from graticule.wire.chat import Chat
from graticule.wire.dialect import Dialect
from graticule.wire.endpoints import Endpoint, normal
from graticule.wire.gemini import Gemini
from graticule.wire.messages import Messages
from graticule.wire.request import Json
from graticule.wire.responses import Responses

DIALECTS: dict[str, type[Dialect]] = {kind.name: kind for kind in (Chat, Messages, Responses, Gemini)}
_ANTHROPIC_BLOCKS = ("tool_use", "tool_result", "thinking", "redacted_thinking", "image", "document")


def dialects(count: Count) -> dict[str, Dialect]:
    return {name: kind(count) for name, kind in DIALECTS.items()}


def endpoint_at(path: str, query: str = "") -> Endpoint | None:
    """What a POST to this path is, if a dialect knows it."""
    path = normal(path)
    return next(filter(None, (kind.endpoint(path, query) for kind in DIALECTS.values())), None)


def dialect_of(body: Json) -> str:
    """For a body that came without a URL. Plain turns of text are rewritten alike under either guess."""
    if "messages" not in body and "contents" in body:
        return Gemini.name
    if "messages" not in body and "input" in body:
        return Responses.name
    messages = _objects(body.get("messages"))
    blocks = (block.get("type") for message in messages for block in _objects(message.get("content")))
    has_schemas = any("input_schema" in tool for tool in _objects(body.get("tools")))
    anthropic = "system" in body or has_schemas or any(kind in _ANTHROPIC_BLOCKS for kind in blocks)
    return Messages.name if anthropic and not any(m.get("role") == "tool" for m in messages) else Chat.name


def _objects(value: object) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []
