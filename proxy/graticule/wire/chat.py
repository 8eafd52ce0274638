"""OpenAI Chat Completions."""

from __future__ import annotations

import json
from collections.abc import Sequence
from functools import partial
from hashlib import sha256
from itertools import takewhile
from typing import Any

from msgspec import Raw

from graticule.core.conversation import CALL_FRAMING, MESSAGE_FRAMING, Call, Count, Message, Role
from graticule.core.lru import LRU
from graticule.core.view import NO_MESSAGE, Entry
from graticule.wire.attachments import attachment_tokens
from graticule.wire.document import Refusal, assemble, decode, encode, fields_of, items_of
from graticule.wire.request import Piece, Request, Usage

_ROLES = {
    "system": Role.SYSTEM, "developer": Role.SYSTEM, "user": Role.USER, "assistant": Role.ASSISTANT,
    "tool": Role.TOOL, "function": Role.TOOL,
}  # fmt: skip
_PROMPT_FIELDS = ("tools", "functions", "response_format")
"""Fields besides the messages that a provider renders into the prompt."""
_HIDDEN_TEXT = ("name", "refusal", "reasoning_content", "reasoning")
_MEDIA = ("image", "audio", "file", "video", "document")
_REPLY_FRAMING = 3


def piece(data: bytes) -> Piece:
    return Piece(sha256(data).digest(), data)


class Chat:
    name = "chat"

    def __init__(self, count: Count, cached_bytes: int = 48_000_000) -> None:
        self._count = count
        self._messages: LRU[bytes, Message] = LRU(cached_bytes)
        self._schemas: LRU[bytes, int] = LRU(1000)

    def parse(self, body: bytes) -> Request:
        fields = fields_of(body)
        small = {k: decode(raw, k, 1) for k, raw in fields.items() if k not in ("messages", *_PROMPT_FIELDS)}
        for name in ("model", "messages"):
            if name not in fields:
                raise Refusal(f"Missing required parameter: '{name}'.", name, "missing_required_parameter")
        model = _expect(small["model"], str, "model")
        pieces = [piece(bytes(raw)) for raw in items_of(fields["messages"], "messages")]
        if not pieces:
            raise Refusal("'messages' must hold at least one message.", "messages", "empty_array")
        messages = [self._messages.get(p.key) or self._read(p, index) for index, p in enumerate(pieces)]
        head = list(takewhile(lambda message: message.role is Role.SYSTEM, messages))
        schemas = sum(self._schema_tokens(name, fields[name]) for name in _PROMPT_FIELDS if name in fields)
        limits = [small.get(name) for name in ("max_completion_tokens", "max_tokens")]
        trims_too = "middle-out" in str(small.get("transforms")) or "context-compression" in str(
            small.get("plugins")
        )
        return Request(
            body=body,
            model=model,
            stream=_expect(small.get("stream") or False, bool, "stream"),
            max_output=next((limit for limit in limits if type(limit) is int and limit > 0), None),
            head=head,
            history=messages[len(head) :],
            fixed_tokens=_REPLY_FRAMING + schemas + sum(message.tokens for message in head),
            pieces=pieces,
            render=partial(_render, fields, pieces, len(head)),
            notices=("the client also asks the upstream to trim the prompt, unmarked",) * trims_too,
        )

    def error(self, problem: Refusal) -> dict[str, Any]:
        kind = "invalid_request_error" if problem.status < 500 else "server_error"
        return {
            "error": {"message": problem.message, "type": kind, "param": problem.param, "code": problem.code}
        }

    def usage(self, reply: Any) -> Usage | None:
        try:
            usage = reply["usage"]
            details = usage.get("prompt_tokens_details") or {}
            cached = details.get("cached_tokens") or usage.get("prompt_cache_hit_tokens") or 0
            return Usage(int(usage["prompt_tokens"]), int(usage.get("completion_tokens") or 0), int(cached))
        except (LookupError, TypeError, ValueError, AttributeError, OverflowError):
            return None

    def _schema_tokens(self, name: str, raw: Raw) -> int:
        key = sha256(raw).digest()
        if (tokens := self._schemas.get(key)) is None:
            value = decode(raw, name, 1)
            if value is not None:
                _expect(value, dict if name == "response_format" else list, name)
            tokens = self._count(json.dumps(value, separators=(",", ":"))) if value else 0
            self._schemas.put(key, tokens)
        return tokens

    def _read(self, source: Piece, index: int) -> Message:
        where = f"messages[{index}]"
        value = _expect(decode(source.data, where, 2), dict, where)
        role = _expect(value.get("role"), str, f"{where}.role")
        if role not in _ROLES:
            raise Refusal(
                f"'{where}.role' must be one of {', '.join(_ROLES)}.", f"{where}.role", "invalid_value"
            )
        texts, others = _content(value.get("content"), f"{where}.content")
        text, calls = "\n".join(texts), _calls(value, where)
        answers = _expect(value.get("tool_call_id"), str, f"{where}.tool_call_id") if role == "tool" else ""
        hidden = [value[name] for name in _HIDDEN_TEXT if isinstance(value.get(name), str) and value[name]]
        identity = [role, text, [(c.id, c.name, c.arguments) for c in calls], answers, hidden, others]

        text_tokens, attached = self._count(text), sum(map(self._part_tokens, others))
        called = sum(self._count(call.name) + self._count(call.arguments) + CALL_FRAMING for call in calls)
        message = Message(
            key=sha256(json.dumps(identity, sort_keys=True).encode()).digest(),
            role=_ROLES[role],
            text=text,
            tokens=MESSAGE_FRAMING
            + text_tokens
            + attached
            + called
            + sum(self._count(h) + 1 for h in hidden),
            text_tokens=text_tokens,
            calls=calls,
            answers=answers if _ROLES[role] is Role.TOOL else None,
            attachments=len(others),
            attachment_tokens=attached,
        )
        self._messages.put(source.key, message, 500 + len(text) + sum(len(call.arguments) for call in calls))
        return message

    def _part_tokens(self, part: dict[str, Any]) -> int:
        if any(medium in str(part.get("type")) for medium in _MEDIA):
            return attachment_tokens(part)
        return self._count(json.dumps(part, ensure_ascii=False))


_TYPE_NAMES: dict[type, str] = {bool: "true or false", str: "a string", dict: "an object", list: "an array"}


def _expect(value: Any, kind: type, param: str) -> Any:
    if not isinstance(value, kind):
        raise Refusal(f"'{param}' must be {_TYPE_NAMES[kind]}.", param, "invalid_type")
    return value


def _content(content: Any, where: str) -> tuple[list[str], list[dict[str, Any]]]:
    """The texts, and the other parts without the cache marks that clients move from turn to turn."""
    if content is None or isinstance(content, str):
        return [content or ""], []
    if not isinstance(content, list):
        raise Refusal(f"'{where}' must be a string, an array of parts or null.", where, "invalid_type")
    texts, others = [], []
    for index, part in enumerate(content):
        if _is_text(_expect(part, dict, f"{where}[{index}]")):
            texts.append(_expect(part.get("text"), str, f"{where}[{index}].text"))
        else:
            others.append({key: value for key, value in part.items() if "cache" not in key})
    return texts, others


def _is_text(part: dict[str, Any]) -> bool:
    return part.get("type") == "text"


def _calls(message: dict[str, Any], where: str) -> tuple[Call, ...]:
    calls = []
    listed = _expect(message.get("tool_calls") or [], list, f"{where}.tool_calls")
    legacy = [{"function": message["function_call"]}] if message.get("function_call") else []
    for index, call in enumerate(listed + legacy):
        place = f"{where}.tool_calls[{index}]"
        kind = "custom" if "custom" in _expect(call, dict, place) else "function"
        target = _expect(call.get(kind), dict, f"{place}.{kind}")
        arguments = target.get("arguments", target.get("input")) or ""
        name = _expect(target.get("name"), str, f"{place}.{kind}.name")
        spelled = arguments if isinstance(arguments, str) else json.dumps(arguments)
        calls.append(Call(str(call.get("id") or ""), name, spelled))
    return tuple(calls)


def _render(
    fields: dict[str, Raw], pieces: list[Piece], head: int, entries: Sequence[Entry]
) -> tuple[bytes, list[Piece]]:
    forwarded = pieces[:head]
    for entry in entries:
        if entry.position == NO_MESSAGE:
            forwarded.append(piece(encode({"role": "user", "content": entry.suffix})))
        elif entry.untouched:
            forwarded.append(pieces[head + entry.position])
        else:
            message = decode(pieces[head + entry.position].data, None, 2)
            forwarded.append(piece(encode({**message, "content": _edited(message.get("content"), entry)})))
    return assemble(fields, "messages", [p.data for p in forwarded]), forwarded


def _edited(content: Any, entry: Entry) -> Any:
    """Content in the client's own spelling, with its cache mark still on the last text."""
    if not isinstance(content, list):
        return "\n\n".join(filter(None, (content if entry.text is None else entry.text, entry.suffix)))
    texts = [part for part in content if _is_text(part)]
    parts = [part for part in content if _is_text(part) or entry.keep_attachments]
    if entry.text is not None:
        merged = {key: value for part in texts for key, value in part.items()}
        parts = [{**merged, "type": "text", "text": entry.text}, *(p for p in parts if not _is_text(p))]
    if entry.suffix and parts and _is_text(parts[-1]):
        parts[-1] = {**parts[-1], "text": "\n\n".join(filter(None, (parts[-1]["text"], entry.suffix)))}
    elif entry.suffix:
        parts.append({"type": "text", "text": entry.suffix})
    return parts
