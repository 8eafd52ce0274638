"""Messages replies, whole and streamed."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterator, Sequence

from graticule.core.conversation import Call
from graticule.wire.content import is_text, parts_of, text_of
from graticule.wire.document import Refusal, expect
from graticule.wire.replies import OVERFLOW, Replies, Stream, Turn, Usage, number
from graticule.wire.request import Json

_ERROR_TYPES = {
    401: "authentication_error", 403: "permission_error", 404: "not_found_error", 413: "request_too_large",
    429: "rate_limit_error", 503: "overloaded_error", 504: "timeout_error",
}  # fmt: skip
_STOP_FIELDS = ("stop_reason", "stop_sequence", "stop_details", "container")


def call_of(block: Json, where: str = "content") -> Call:
    name = expect(block.get("name"), str, f"{where}.name")
    return Call(str(block.get("id") or ""), name, json.dumps(block.get("input") or {}, ensure_ascii=False))


class MessagesReplies(Replies):
    opening_events = ("message_start", "ping")
    keep_alive = b'event: ping\ndata: {"type": "ping"}\n\n'
    last_event, prompt_key = b"message_stop", "input_tokens"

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

    def stream(self) -> Stream:
        return _MessagesStream()

    def turn(self, reply: Json) -> Turn:
        blocks = [
            block for block in parts_of(reply["content"]) if not is_text(block) or block["text"].strip()
        ]
        return Turn(
            text="".join(block["text"] for block in reply["content"] if is_text(block)),
            calls=tuple(call_of(block) for block in blocks if block.get("type") == "tool_use"),
            items=[{"role": "assistant", "content": blocks}] if blocks else [],
            paused=reply.get("stop_reason") in ("pause_turn", "compaction"),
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
        gap = "\n\n" * bool(adding and text_of(blocks))
        calls_left = any(block.get("type") == "tool_use" for block in blocks)
        stop = (
            "end_turn"
            if reply.get("stop_reason") == "tool_use" and not calls_left
            else reply.get("stop_reason")
        )
        return {**reply, "content": [*blocks, *parts_of(gap + adding)], "stop_reason": stop}

    def results(self, turn: Turn, answers: Sequence[tuple[Call, str]]) -> list[Json]:
        blocks = [{"type": "tool_result", "tool_use_id": call.id, "content": text} for call, text in answers]
        return [{"role": "user", "content": blocks}]


class _MessagesStream(Stream):
    """From a reply's first call on, all blocks are held, since signed thinking must keep its order."""

    def __init__(self) -> None:
        self._opened = False
        self._sent: list[Json] = []
        self._begin_round()

    def _begin_round(self) -> None:
        self._reply: Json = {}
        self._blocks: dict[int, Json] = {}
        self._inputs: dict[int, list[str]] = {}
        self._indexes: dict[int, int] = {}
        """The client's index for each block that it is being sent."""
        self._holding = self._stopped = False

    def feed(self, data: Json) -> list[Json]:
        match data.get("type"):
            case "message_start":
                self._reply = {**data["message"], "usage": dict(data["message"].get("usage") or {})}
                self._blocks = {-1 - i: block for i, block in enumerate(self._reply.get("content") or ())}
                opened, self._opened = self._opened, True
                return [] if opened else [{**data, "message": {**data["message"], "content": []}}]
            case "content_block_start":
                block = self._blocks[data["index"]] = dict(data["content_block"])
                self._holding |= block.get("type") == "tool_use"
                if not self._holding:
                    self._indexes[data["index"]] = len(self._sent)
                    self._sent.append(block)
            case "content_block_delta":
                self._add(data["index"], data["delta"])
            case "content_block_stop":
                pass
            case "message_delta":
                self._reply |= data["delta"] | {
                    k: v for k, v in data.items() if k not in ("type", "delta", "usage")
                }
                self._reply["usage"] |= {k: v for k, v in (data.get("usage") or {}).items() if v is not None}
                return []
            case "message_stop":
                self._stopped = True
                return []
            case _:
                return [data]
        return [{**data, "index": self._indexes[data["index"]]}] if data["index"] in self._indexes else []

    def _add(self, index: int, delta: Json) -> None:
        block = self._blocks[index]
        for key, value in delta.items():
            if key == "partial_json":
                self._inputs.setdefault(index, []).append(value)
            elif key == "citation":
                block["citations"] = [*(block.get("citations") or ()), value]
            elif key != "type":
                block[key] = (block.get(key) or "") + value if isinstance(value, str) else value

    def take(self, *, done: bool) -> Json | None:
        if not self._stopped:
            return None
        for index, fragments in self._inputs.items():
            if spelled := "".join(fragments):
                self._blocks[index]["input"] = _input(spelled)
        reply = {**self._reply, "content": list(self._blocks.values())}
        self._begin_round()
        return reply

    def close(self, reply: Json) -> list[Json]:
        start: Json = {**reply, "content": [], **{key: None for key in _STOP_FIELDS if key in reply}}
        events = [] if self._opened else [{"type": "message_start", "message": start}]
        unsent = [block for block in reply["content"] if not any(block is sent for sent in self._sent)]
        for index, block in enumerate(unsent, len(self._sent)):
            events += _block_events(index, block)
        delta = {key: reply[key] for key in _STOP_FIELDS if key in reply}
        extra = {key: reply[key] for key in ("context_management",) if key in reply}
        return [
            *events,
            {"type": "message_delta", "delta": delta, "usage": reply["usage"], **extra},
            {"type": "message_stop"},
        ]


def _input(spelled: str) -> Json:
    """Arguments that were cut short go on in a form that no client will mend and run."""
    try:
        value = json.loads(spelled)
    except (ValueError, RecursionError):
        value = None
    return value if isinstance(value, dict) else {"INVALID_JSON": spelled}


def _block_events(index: int, block: Json) -> Iterator[Json]:
    streamed = [
        key
        for key in ("text", "thinking", "signature")
        if block.get("type") in ("text", "thinking") and key in block
    ]
    start: Json = block | dict.fromkeys(streamed, "")
    deltas = [{"type": f"{key}_delta", key: block[key]} for key in streamed]
    if "input" in block:
        start["input"], deltas = (
            {},
            [{"type": "input_json_delta", "partial_json": json.dumps(block["input"])}],
        )
    yield {"type": "content_block_start", "index": index, "content_block": start}
    yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
    yield {"type": "content_block_stop", "index": index}
