"""Responses replies, whole and streamed."""

from __future__ import annotations

import json
import secrets
import time
from collections.abc import Collection, Iterator, Sequence
from itertools import count

from graticule.core.conversation import Call
from graticule.wire.content import is_text, parts_of
from graticule.wire.document import Refusal, expect
from graticule.wire.replies import OVERFLOW, Replies, Stream, Turn, Usage, number
from graticule.wire.request import Json

_ARGUMENTS = ("arguments", "input", "action", "actions", "operation")
_FRAGMENTED = {
    "function_call": ("function_call_arguments", "arguments"),
    "custom_tool_call": ("custom_tool_call_input", "input"),
}


def call_of(item: Json, where: str = "output") -> Call | None:
    """A call that the client answers. Those that the provider runs itself have no `call_id`."""
    kind = str(item.get("type"))
    if kind not in _FRAGMENTED and not (kind.endswith("_call") and item.get("call_id")):
        return None
    name = (
        expect(item.get("name"), str, f"{where}.name") if kind in _FRAGMENTED else kind.removesuffix("_call")
    )
    arguments = next((item[key] for key in _ARGUMENTS if item.get(key)), "")
    return Call(
        str(item.get("call_id") or ""),
        name,
        arguments if isinstance(arguments, str) else json.dumps(arguments),
    )


class ResponsesReplies(Replies):
    opening_events = ("response.created", "response.queued", "response.in_progress", "keepalive")
    last_event, prompt_key = b"response.completed", "input_tokens"

    def error_event(self, problem: Refusal, reply_id: str | None = None) -> bytes:
        """The SDK raises on the first of these, and Codex acts on the second."""
        error = {"code": problem.code, "message": problem.message}
        response = {
            "id": reply_id or f"resp_{secrets.token_hex(12)}",
            "object": "response",
            "status": "failed",
            "output": [],
        }
        failed = {"type": "response.failed", "response": {**response, "error": error}}
        return self.encode([{"type": "error", **error, **self.error(problem)}, failed])

    def overflow(self, tokens: int, limit: int) -> Refusal:
        message = (
            "Your input exceeds the context window of this model. Please adjust your input and try again."
        )
        return Refusal(message, "input", OVERFLOW)

    def streams_error(self, problem: Refusal) -> bool:
        return problem.code == OVERFLOW and problem.param == "input"

    def usage(self, reported: Json) -> Usage | None:
        cached, written = (
            number(reported, "input_tokens_details", k) for k in ("cached_tokens", "cache_write_tokens")
        )
        usage = Usage(number(reported, "input_tokens"), number(reported, "output_tokens"), cached, written)
        return usage if "input_tokens" in reported else None

    def stream(self) -> Stream:
        return _ResponsesStream()

    def turn(self, reply: Json) -> Turn:
        items = reply["output"]
        parts = (
            part for item in items if item.get("type") == "message" for part in parts_of(item.get("content"))
        )
        text = "".join(part["text"] for part in parts if is_text(part))
        paused = any(item.get("type") == "mcp_approval_request" for item in items)
        return Turn(text, tuple(filter(None, map(call_of, items))), list(items), paused)

    def plain(self, name: str, model: str, text: str, usage: Usage) -> Json:
        return {
            "id": f"resp_{name}",
            "object": "response",
            "created_at": int(time.time()),
            "status": "completed",
            "model": model,
            "output": [_message(text)],
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
            "usage": {
                "input_tokens": usage.prompt,
                "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
                "output_tokens": usage.completion,
                "output_tokens_details": {"reasoning_tokens": 0},
                "total_tokens": usage.prompt + usage.completion,
            },
        }

    def amended(
        self, reply: Json, *, without: Collection[Call] = (), adding: str = "", mute: bool = False
    ) -> Json:
        items = [
            i
            for i in reply["output"]
            if call_of(i) not in without and not (mute and i.get("type") == "message")
        ]
        return {**reply, "output": items + [_message(adding)] * bool(adding)}

    def results(self, turn: Turn, answers: Sequence[tuple[Call, str]]) -> list[Json]:
        kinds = {call_of(item): item["type"] for item in turn.items}
        results = [_result(kinds[call], call.id, text) for call, text in answers]
        return results if all(results) else []


def _message(text: str) -> Json:
    part = {"type": "output_text", "text": text, "annotations": []}
    return {
        "type": "message",
        "id": f"msg_{secrets.token_hex(12)}",
        "status": "completed",
        "role": "assistant",
        "content": [part],
    }


def _result(kind: str, call_id: str, text: str) -> Json:
    result = {"type": f"{kind}_output", "call_id": call_id}
    match kind:
        case "shell_call":
            return {
                **result,
                "output": [{"stdout": "", "stderr": text, "outcome": {"type": "exit", "exit_code": 1}}],
            }
        case "apply_patch_call":
            return {**result, "status": "failed", "output": text}
        case "function_call" | "custom_tool_call" | "local_shell_call":
            return {**result, "output": text}
    return {}


class _ResponsesStream(Stream):
    def __init__(self) -> None:
        self._numbers = count()
        self._opened: set[str] = set()
        self._sent: list[Json] = []
        self._begin_round()

    def _begin_round(self) -> None:
        self._reply: Json | None = None
        self._items: dict[int, Json] = {}
        self._indexes: dict[int, int] = {}
        """The client's index for each item that it is being sent."""
        self._current = -1
        self._holding = False

    def feed(self, data: Json) -> list[Json]:
        kind = data["type"]
        if kind in ("response.completed", "response.incomplete"):
            self._reply = data["response"]
            return []
        if "response" in data:
            known = kind in self._opened
            self._opened.add(kind)
            return [] if known else [self._numbered({**data, "response": {**data["response"], "output": []}})]
        if not kind.startswith("response."):
            return [self._numbered(data)]
        index = self._index_of(data)
        if index not in self._indexes:
            return []
        if "item" in data:
            self._sent[self._indexes[index]] = data["item"]
        return [self._numbered({**data, "output_index": self._indexes[index]})]

    def _index_of(self, data: Json) -> int:
        """Some servers number nothing. Then an event concerns the item that is open, or opens the next."""
        if "item" not in data:
            return int(data.get("output_index", self._current))
        index: int = data.get(
            "output_index", self._current if self._current in self._items else len(self._items)
        )
        if index not in self._items:
            self._holding |= str(data["item"].get("type")) in _FRAGMENTED or "call_id" in data["item"]
            if not self._holding:
                self._indexes[index] = len(self._sent)
                self._sent.append(data["item"])
        self._items[index] = data["item"]
        self._current = -1 if data["type"].endswith(".done") else index
        return index

    def take(self, *, done: bool) -> Json | None:
        if self._reply is None:
            return None
        # Some servers leave the items out of the last event, and others send them only there.
        reply = {**self._reply, "output": list(self._items.values()) or self._reply.get("output") or []}
        self._begin_round()
        return reply

    def close(self, reply: Json) -> list[Json]:
        begun: Json = {**reply, "status": "in_progress", "output": [], "usage": None}
        events: list[Json] = [] if self._opened else [{"type": "response.created", "response": begun}]
        unsent = [item for item in reply["output"] if not any(item is sent for sent in self._sent)]
        for index, item in enumerate(unsent, len(self._sent)):
            events += ({**event, "output_index": index} for event in _item_events(item))
        kind = "response.incomplete" if reply.get("status") == "incomplete" else "response.completed"
        events.append({"type": kind, "response": {**reply, "output": [*self._sent, *unsent]}})
        return list(map(self._numbered, events))

    def _numbered(self, data: Json) -> Json:
        return {**data, "sequence_number": next(self._numbers)}


def _item_events(item: Json) -> Iterator[Json]:
    name, key = _FRAGMENTED.get(item["type"], (None, "content"))
    is_message, owner = item["type"] == "message", {"item_id": item.get("id")}
    empty = {key: [] if is_message else ""} if name or is_message else {}
    yield {"type": "response.output_item.added", "item": {**item, **empty}}
    if name:
        yield {"type": f"response.{name}.delta", **owner, "delta": item.get(key, "")}
        yield {"type": f"response.{name}.done", **owner, "name": item["name"], key: item.get(key, "")}
    for index, part in enumerate(item["content"] if is_message else ()):
        place = {**owner, "content_index": index}
        yield {
            "type": "response.content_part.added",
            **place,
            "part": {**part, "text": ""} if is_text(part) else part,
        }
        if is_text(part):
            yield {"type": "response.output_text.delta", **place, "delta": part["text"], "logprobs": []}
            yield {"type": "response.output_text.done", **place, "text": part["text"], "logprobs": []}
        yield {"type": "response.content_part.done", **place, "part": part}
    yield {"type": "response.output_item.done", "item": item}
