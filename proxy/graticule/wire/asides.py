"""An aside: a question of the proxy's own, added to a request that it has forwarded.

What a provider's cache is keyed on stays as it was, unless it would keep the model from answering in plain text.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from typing import Any

from graticule.core.conversation import Role
from graticule.wire.content import parts_of
from graticule.wire.dialect import Dialect
from graticule.wire.document import decode
from graticule.wire.gemini.parts import get, spelling
from graticule.wire.messages.blocks import awaits_server
from graticule.wire.pieces import Piece, Pieces
from graticule.wire.request import Json, Request

_ALTERNATING = re.compile(r"stral|mixtral|gemma", re.IGNORECASE)
"""Models whose template takes no user's message after another, or after a result."""
_HOSTED = re.compile(
    r"search(?<!tool_search)|fetch|mcp|code_(?:exec|interp)|image_generation|advisor|^shell$"
)
"""The types of tool that a provider runs itself, so that ignoring the call would not stop it."""
_UNFINISHED = frozenset(
    """length content_filter max_tokens refusal model_context_window_exceeded pause_turn incomplete failed
    safety recitation prohibited_content""".split()  # noqa: SIM905
)


def takes_aside(request: Request) -> bool:
    """Whether it is the user's turn to speak, and one reply would come back."""
    roles = (message.role for message in reversed(request.history) if message.role is not Role.SYSTEM)
    is_busy = request.resumes or request.compacts or _awaits_provider(request)
    return request.has_one_reply and not is_busy and next(roles, Role.ASSISTANT) is not Role.ASSISTANT


def with_aside(dialect: Dialect, sent: Request, text: str, reply_tokens: int) -> Pieces:
    pieces = sent.pieces[:]
    if dialect.name == "chat" and _ALTERNATING.search(sent.model):
        last = pieces.pop().value()
        content = last.get("content") or ""
        content = f"{content}\n\n{text}" if isinstance(content, str) else [*content, *parts_of(text)]
        pieces.append(Piece.of({**last, "content": content}))
    else:
        # In Messages, a system message must be the last or stand before the model's turn.
        before_system = dialect.name == "messages" and pieces[-1].value()["role"] == "system"
        pieces.insert(len(pieces) - before_system, Piece.of(dialect.says("user", text)))
    return dialect.rebuilt(sent, pieces, _CHANGES[dialect.name](sent, reply_tokens))


def why_unfinished(reply: Json) -> str | None:
    first = next(iter(reply.get("choices") or reply.get("candidates") or ()), reply)
    reasons = (str(first.get(key)) for key in ("finish_reason", "finishReason", "stop_reason", "status"))
    return next((reason for reason in reasons if reason.lower() in _UNFINISHED), None)


def _awaits_provider(request: Request) -> bool:
    turns = (piece.value() for piece in reversed(request.pieces)) if request.dialect == "messages" else ()
    blocks = next((parts_of(turn["content"]) for turn in turns if turn["role"] == "assistant"), [])
    return awaits_server(blocks)


def _chat(sent: Request, reply_tokens: int) -> Json:
    changes = _raised(sent.options, ("max_tokens", "max_completion_tokens"), reply_tokens + _thinking(sent))
    changes |= {"stop": None, "response_format": None, "prediction": None}
    if sent.options.get("function_call") not in (None, "auto"):
        changes["function_call"] = "none"
    return changes | ({"tool_choice": "none"} if _would_use_tools(sent) else {})


def _messages(sent: Request, reply_tokens: int) -> Json:
    changes = _raised(sent.options, ("max_tokens",), reply_tokens + _thinking(sent))
    changes |= {"stop_sequences": None, "output_format": None, **_without_format(sent, "output_config")}
    return changes | ({"tool_choice": {"type": "none"}} if _would_use_tools(sent) else {})


def _responses(sent: Request, reply_tokens: int) -> Json:
    changes = _raised(sent.options, ("max_output_tokens",), reply_tokens) | _without_format(sent, "text")
    return changes | ({"tool_choice": "none"} if _would_use_tools(sent) else {})


def _gemini(sent: Request, reply_tokens: int) -> Json:
    options, changes = sent.options, Json()
    if isinstance(config := get(options, "generationConfig"), dict):
        shaping = ("stopSequences", "responseMimeType", "responseSchema", "responseJsonSchema")
        dropped = [spelling(config, name) for name in shaping]
        kept = {key: value for key, value in config.items() if key not in dropped}
        limit = _raised(config, (spelling(config, "maxOutputTokens"),), reply_tokens)
        changes[spelling(options, "generationConfig")] = kept | limit
    if str(get(get(get(options, "toolConfig"), "functionCallingConfig"), "mode")).upper() == "ANY":
        changes[spelling(options, "toolConfig")] = {"functionCallingConfig": {"mode": "NONE"}}
    # No setting keeps the model from Google's own tools.
    tools = _tools(sent)
    functions = [
        {"functionDeclarations": own} for tool in tools if (own := get(tool, "functionDeclarations"))
    ]
    if sum(value is not None for tool in tools for value in tool.values()) > len(functions):
        changes["tools"] = functions or None
    return changes


_CHANGES: Mapping[str, Callable[[Request, int], Json]] = {
    "chat": _chat, "messages": _messages, "responses": _responses, "gemini": _gemini,
}  # fmt: skip


def _raised(options: Json, names: tuple[str, ...], tokens: int) -> Json:
    """No limit is added or lowered: providers name it differently, and reasoning counts against it."""
    return {name: tokens for name in names if type(options.get(name)) is int and options[name] < tokens}


def _thinking(sent: Request) -> int:
    budget = get(sent.options.get("thinking"), "budget_tokens")
    return budget if type(budget) is int else 0


def _would_use_tools(sent: Request) -> bool:
    choice = sent.options.get("tool_choice") or "auto"
    is_forced = (choice.get("mode", choice.get("type")) if isinstance(choice, dict) else choice) not in (
        "auto",
        "none",
    )
    is_hosted = any(_HOSTED.search(str(tool.get("type"))) for tool in _tools(sent))
    return is_forced or is_hosted or bool(sent.options.get("mcp_servers"))


def _without_format(sent: Request, name: str) -> Json:
    setting = _field(sent, name) or {}
    if get(setting.get("format"), "type") in (None, "text"):
        return {}
    return {name: {key: value for key, value in setting.items() if key != "format"} or None}


def _tools(sent: Request) -> list[Json]:
    tools = _field(sent, "tools")
    return [tool for tool in (tools if isinstance(tools, list) else [tools]) if isinstance(tool, dict)]


def _field(sent: Request, name: str) -> Any:
    return decode(sent.fields[name], name, 1) if name in sent.fields else None
