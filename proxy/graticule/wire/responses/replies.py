"""Responses replies, whole."""

from __future__ import annotations

import secrets
import time
from collections.abc import Collection, Sequence

from graticule.core.conversation import Call
from graticule.wire.content import is_text, parts_of
from graticule.wire.document import Refusal
from graticule.wire.replies import GAP, OVERFLOW, Replies, Stream, Turn, Usage, number
from graticule.wire.request import Json
from graticule.wire.responses.items import call_id_of, call_of, is_for_client
from graticule.wire.responses.stream import ResponsesStream
from graticule.wire.sse import ServerEvent

_OWN = "msg_graticule"


class ResponsesReplies(Replies):
    opening_events = ("response.created", "response.queued", "response.in_progress", "keepalive")
    last_event = b"response.completed"

    def ends(self, event: ServerEvent, data: Json) -> bool:
        return data.get("type") in ("response.completed", "response.incomplete")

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

    def stream(self, options: Json) -> Stream:
        return ResponsesStream()

    def turn(self, reply: Json) -> Turn:
        items = reply["output"]
        parts = (
            part for item in items if item.get("type") == "message" for part in parts_of(item.get("content"))
        )
        text = "".join(part["text"] for part in parts if is_text(part))
        paused = any(item.get("type") == "mcp_approval_request" for item in items)
        # A shell call need not name its container, but its output in the same reply shows that it has run.
        ran = {call_id_of(item) for item in items if item.get("type") == "shell_call_output"}
        calls = (call_of(item) for item in items if is_for_client(item) and call_id_of(item) not in ran)
        return Turn(text, tuple(filter(None, calls)), _followed(list(map(for_history, items))), paused)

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
        gap = GAP if any(item.get("type") == "message" for item in items) else ""
        return {**reply, "output": _followed(items) + ([_message(gap + adding)] if adding else [])}

    def results(self, turn: Turn, answers: Sequence[tuple[Call, str]]) -> list[Json]:
        kinds = {call_of(item): item.get("type", "") for item in turn.items}
        results = [_result(kinds[call], call.id, text) for call, text in answers]
        return results if all(results) else []


def _followed(items: list[Json]) -> list[Json]:
    """Less any reasoning at the end, which a history may not hold without the item that it led to."""
    end = max((index + 1 for index, item in enumerate(items) if item.get("type") != "reasoning"), default=0)
    return items[:end]


def is_own(item_id: object) -> bool:
    return str(item_id).startswith(_OWN)


def for_history(item: Json) -> Json:
    """The provider knows no id of ours."""
    return {"role": "assistant", "content": item["content"][0]["text"]} if is_own(item.get("id")) else item


def _message(text: str) -> Json:
    part = {"type": "output_text", "text": text, "annotations": []}
    return {
        "type": "message",
        "id": f"{_OWN}{secrets.token_hex(12)}",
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
        case "local_shell_call":
            return {"type": result["type"], "id": call_id, "output": text}
        case "function_call" | "custom_tool_call":
            return {**result, "output": text}
    return {}
