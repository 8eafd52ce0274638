"""Messages replies, whole."""

from __future__ import annotations

import json
from collections.abc import Collection, Sequence

from graticule.core.conversation import Call
from graticule.wire.content import is_text, parts_of, text_of
from graticule.wire.document import Refusal, expect
from graticule.wire.messages.stream import MessagesStream
from graticule.wire.replies import GAP, OVERFLOW, Replies, Stream, Turn, Usage, number
from graticule.wire.request import Json

_ERROR_TYPES = {
    401: "authentication_error", 403: "permission_error", 404: "not_found_error", 413: "request_too_large",
    429: "rate_limit_error", 503: "overloaded_error", 504: "timeout_error",
}  # fmt: skip


def call_of(block: Json, where: str = "content") -> Call:
    name = expect(block.get("name"), str, f"{where}.name")
    return Call(str(block.get("id") or ""), name, json.dumps(block.get("input") or {}, ensure_ascii=False))


class MessagesReplies(Replies):
    opening_events = ("message_start", "ping")
    keep_alive = b'event: ping\ndata: {"type": "ping"}\n\n'
    last_event = b"message_stop"

    def error(self, problem: Refusal) -> Json:
        kind = _ERROR_TYPES.get(
            problem.status, "invalid_request_error" if problem.status < 500 else "api_error"
        )
        return {"type": "error", "error": {"type": kind, "message": problem.message}}

    def overflow(self, tokens: int, limit: int) -> Refusal:
        return Refusal(f"prompt is too long: {tokens} tokens > {limit} maximum", "messages", OVERFLOW)

    def usage(self, reported: Json) -> Usage | None:
        read, written = (number(reported, f"cache_{kind}_input_tokens") for kind in ("read", "creation"))
        prompt = number(reported, "input_tokens") + read + written
        return (
            Usage(prompt, number(reported, "output_tokens"), read, written)
            if "input_tokens" in reported
            else None
        )

    def stream(self, options: Json) -> Stream:
        return MessagesStream()

    def turn(self, reply: Json) -> Turn:
        blocks = [
            block for block in parts_of(reply["content"]) if not is_text(block) or block["text"].strip()
        ]
        stop = reply.get("stop_reason")
        partial = stop == "server_timeout" and any(map(is_text, blocks[-1:]))
        return Turn(
            text="".join(block["text"] for block in reply["content"] if is_text(block)),
            calls=tuple(call_of(block) for block in blocks if block.get("type") == "tool_use"),
            items=[{"role": "assistant", "content": blocks}] if blocks else [],
            paused=stop in ("pause_turn", "compaction", "server_timeout") and not partial,
            partial=partial,
        )

    def plain(self, name: str, model: str, text: str, usage: Usage) -> Json:
        return {
            "id": f"msg_{name}",
            "type": "message",
            "role": "assistant",
            "model": model,
            "content": parts_of(text),
            "stop_reason": "end_turn",
            "stop_sequence": None,
            "usage": {"input_tokens": usage.prompt, "output_tokens": usage.completion},
        }

    def amended(
        self, reply: Json, *, without: Collection[Call] = (), adding: str = "", mute: bool = False
    ) -> Json:
        def stays(block: Json) -> bool:
            return (
                call_of(block) not in without
                if block.get("type") == "tool_use"
                else not (mute and is_text(block))
            )

        blocks = list(filter(stays, reply["content"]))
        gap = GAP if adding and text_of(blocks) else ""
        calls_left = any(block.get("type") == "tool_use" for block in blocks)
        stop = (
            "end_turn"
            if reply.get("stop_reason") == "tool_use" and not calls_left
            else reply.get("stop_reason")
        )
        unseen: Json = {"incomplete_content": []} if mute and reply.get("incomplete_content") else {}
        return {**reply, "content": [*blocks, *parts_of(gap + adding)], "stop_reason": stop, **unseen}

    def results(self, turn: Turn, answers: Sequence[tuple[Call, str]]) -> list[Json]:
        blocks = [{"type": "tool_result", "tool_use_id": call.id, "content": text} for call, text in answers]
        return [{"role": "user", "content": blocks}]
