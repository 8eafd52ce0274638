"""Chat replies, whole."""

from __future__ import annotations

import json
import time
from collections.abc import Collection, Sequence

from graticule.core.conversation import Call
from graticule.wire.chat.stream import CALLS, ChatStream, is_said, merge
from graticule.wire.content import joined, parts_of, text_of
from graticule.wire.document import expect
from graticule.wire.replies import Replies, Stream, Turn, Usage, number
from graticule.wire.request import Json

_REPLY_ONLY = ("annotations", "provider_specific_fields")


def calls_of(message: Json, where: str = "message") -> tuple[Call, ...]:
    calls = []
    listed = expect(message.get("tool_calls") or [], list, f"{where}.tool_calls")
    legacy = [{"function": message["function_call"]}] if message.get("function_call") else []
    for index, call in enumerate(listed + legacy):
        place = f"{where}.tool_calls[{index}]"
        kind = "custom" if expect(call, dict, place).get("custom") else "function"
        target = expect(call.get(kind), dict, f"{place}.{kind}")
        arguments = target.get("arguments", target.get("input")) or ""
        name = expect(target.get("name"), str, f"{place}.{kind}.name")
        spelled = arguments if isinstance(arguments, str) else json.dumps(arguments)
        calls.append(Call(str(call.get("id") or ""), name, spelled))
    return tuple(calls)


def _choice(reply: Json) -> Json:
    """Some gateways give a reply's text and its calls as two choices."""
    first, *others = reply["choices"]
    choice = {**first, "message": dict(first["message"])}
    for other in others:
        merge(choice["message"], other["message"])
    return choice


class ChatReplies(Replies):
    last_event, terminator = b"[DONE]", b"data: [DONE]\n\n"
    prompt_keys = ("prompt_tokens", "total_tokens")

    def usage(self, reported: Json) -> Usage | None:
        cached = number(reported, "prompt_tokens_details", "cached_tokens")
        usage = Usage(
            number(reported, "prompt_tokens"),
            number(reported, "completion_tokens"),
            cached or number(reported, "prompt_cache_hit_tokens"),
            number(reported, "prompt_tokens_details", "cache_write_tokens"),
        )
        return usage if "prompt_tokens" in reported else None

    def stream(self, options: Json) -> Stream:
        asked = options.get("stream_options")
        return ChatStream(usage_apart=isinstance(asked, dict) and bool(asked.get("include_usage")))

    def turn(self, reply: Json) -> Turn:
        message = _choice(reply)["message"]
        item = {
            key: value for key, value in message.items() if is_said(key, value) and key not in _REPLY_ONLY
        }
        item = {"role": "assistant", "content": None if calls_of(message) else "", **item}
        return Turn(text_of(parts_of(message.get("content"))), calls_of(message), [item])

    def plain(self, name: str, model: str, text: str, usage: Usage) -> Json:
        choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": text}}
        counts = {"prompt_tokens": usage.prompt, "completion_tokens": usage.completion}
        return {
            "id": f"chatcmpl-{name}",
            "object": "chat.completion",
            "created": int(time.time()),
            "model": model,
            "choices": [choice],
            "usage": {**counts, "total_tokens": usage.prompt + usage.completion},
        }

    def amended(
        self, reply: Json, *, without: Collection[Call] = (), adding: str = "", mute: bool = False
    ) -> Json:
        choice = _choice(reply)
        old = choice["message"]
        message = choice["message"] = {key: value for key, value in old.items() if key not in CALLS}
        if kept := [
            c for c in old.get("tool_calls") or () if calls_of({"tool_calls": [c]})[0] not in without
        ]:
            message["tool_calls"] = kept
        elif old.get("function_call") and calls_of(old)[-1] not in without:
            message["function_call"] = old["function_call"]
        elif choice.get("finish_reason") in CALLS:
            choice["finish_reason"] = "stop"
        if adding or mute:
            message["content"] = joined("" if mute else text_of(parts_of(old.get("content"))), adding)
        return {**reply, "choices": [choice]}

    def results(self, turn: Turn, answers: Sequence[tuple[Call, str]]) -> list[Json]:
        if turn.items[0].get("function_call"):
            return [{"role": "function", "name": call.name, "content": text} for call, text in answers]
        return [{"role": "tool", "tool_call_id": call.id, "content": text} for call, text in answers]
