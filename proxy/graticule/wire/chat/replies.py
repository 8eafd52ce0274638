"""Chat replies, whole and streamed."""

from __future__ import annotations

import json
import time
from collections.abc import Collection, Sequence
from typing import Any

from graticule.core.conversation import Call
from graticule.wire.content import joined, parts_of, text_of
from graticule.wire.document import expect
from graticule.wire.replies import Replies, Stream, Turn, Usage, number
from graticule.wire.request import Json

_CALLS = ("tool_calls", "function_call")
_NOT_FRAGMENTS = ("role", "id", "type", "format")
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


class ChatReplies(Replies):
    last_event, terminator, prompt_key = b"[DONE]", b"data: [DONE]\n\n", "prompt_tokens"

    def usage(self, reported: Json) -> Usage | None:
        cached = number(reported, "prompt_tokens_details", "cached_tokens")
        usage = Usage(
            number(reported, "prompt_tokens"),
            number(reported, "completion_tokens"),
            cached or number(reported, "prompt_cache_hit_tokens"),
            number(reported, "prompt_tokens_details", "cache_write_tokens"),
        )
        return usage if "prompt_tokens" in reported else None

    def stream(self) -> Stream:
        return _ChatStream()

    def turn(self, reply: Json) -> Turn:
        (choice,) = reply["choices"]
        message = choice["message"]
        item = {key: value for key, value in message.items() if value and key not in _REPLY_ONLY}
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
        choice = dict(reply["choices"][0])
        old = choice["message"]
        message = choice["message"] = {key: value for key, value in old.items() if key not in _CALLS}
        if kept := [
            c for c in old.get("tool_calls") or () if calls_of({"tool_calls": [c]})[0] not in without
        ]:
            message["tool_calls"] = kept
        elif old.get("function_call") and calls_of(old)[-1] not in without:
            message["function_call"] = old["function_call"]
        elif choice.get("finish_reason") in _CALLS:
            choice["finish_reason"] = "stop"
        if adding or mute:
            message["content"] = joined("" if mute else text_of(parts_of(old.get("content"))), adding)
        return {**reply, "choices": [choice]}

    def results(self, turn: Turn, answers: Sequence[tuple[Call, str]]) -> list[Json]:
        if turn.items[0].get("function_call"):
            return [{"role": "function", "name": call.name, "content": text} for call, text in answers]
        return [{"role": "tool", "tool_call_id": call.id, "content": text} for call, text in answers]


class _ChatStream(Stream):
    def __init__(self) -> None:
        self._envelope: Json = {}
        """The first chunk's id and model, which all later ones repeat."""
        self._spoke = False
        self._taken = 0
        """How much of the last round's text the client has."""
        self._begin_round()

    def _begin_round(self) -> None:
        self._message: Json = {"role": "assistant", "content": None}
        self._calls: dict[object, Json] = {}
        self._finish: str | None = None
        self._usage: Json | None = None
        self._sent = 0

    def feed(self, data: Json) -> list[Json]:
        self._usage = data.get("usage") or self._usage
        if not data.get("choices"):
            return []
        (choice,) = data["choices"]
        delta = {key: value for key, value in (choice.get("delta") or {}).items() if value is not None}
        for fragment in delta.pop("tool_calls", ()):
            self._add_to_call(fragment)
        _merge(self._message, delta)
        self._finish = choice.get("finish_reason") or self._finish
        live = {key: value for key, value in delta.items() if value and key not in ("role", *_CALLS)}
        if not self._envelope:
            self._envelope = {key: value for key, value in data.items() if key not in ("choices", "usage")}
            live = {"role": "assistant", **live}
        if isinstance(text := live.get("content"), str):
            live["content"] = "\n\n" * (self._spoke and not self._sent) + text
            self._spoke, self._sent = True, self._sent + len(text)
        logprobs = {"logprobs": choice["logprobs"]} if choice.get("logprobs") else {}
        return [self._chunk(live, **logprobs)] if live else []

    def _add_to_call(self, fragment: Json) -> None:
        """Some providers give no index, or the same for every call. A new id then tells a new call."""
        fragment = dict(fragment)
        index, new = fragment.pop("index", None), fragment.get("id")
        call = self._calls.get(index)
        unnumbered = index is None and not new and (fragment.get("function") or {}).get("name")
        if call is not None and (unnumbered or (new and call.get("id") not in (None, new))):
            self._calls = {object() if key == index else key: value for key, value in self._calls.items()}
        _merge(self._calls.setdefault(index, {"type": "function"}), fragment)

    def take(self, *, done: bool) -> Json | None:
        if not (done or self._finish):
            return None
        message = {**self._message, **({"tool_calls": list(self._calls.values())} if self._calls else {})}
        choice = {"index": 0, "finish_reason": self._finish or "stop", "message": message}
        reply = {**self._envelope, "object": "chat.completion", "choices": [choice], "usage": self._usage}
        self._taken = self._sent
        self._begin_round()
        return reply

    def close(self, reply: Json) -> list[Json]:
        choice = reply["choices"][0]
        message = choice["message"]
        if self._envelope:
            text = message.get("content")
            text = text[self._taken :] if isinstance(text, str) else ""
            delta = {"content": "\n\n" * (self._spoke and not self._taken) + text} if text else {}
        else:
            self._envelope = {key: value for key, value in reply.items() if key not in ("choices", "usage")}
            delta = {key: value for key, value in message.items() if key not in _CALLS}
        calls: list[Json] = [
            {"tool_calls": [{"index": i, **call}]} for i, call in enumerate(message.get("tool_calls") or ())
        ]
        legacy = {"function_call": message["function_call"]} if message.get("function_call") else {}
        events = [self._chunk(part) for part in (delta, *calls, legacy) if part]
        events.append(self._chunk({}, finish_reason=choice.get("finish_reason") or "stop"))
        return events + (
            [{**self._chunk({}), "choices": [], "usage": reply["usage"]}] if reply.get("usage") else []
        )

    def _chunk(self, delta: Json, **extra: Any) -> Json:
        choice = {"index": 0, "delta": delta, "finish_reason": None, **extra}
        return {**self._envelope, "object": "chat.completion.chunk", "choices": [choice]}


def _merge(whole: Json, fragment: Json) -> None:
    """As the SDKs do: text and lists add up, and objects merge."""
    for key, value in fragment.items():
        old = whole.get(key)
        if isinstance(value, dict):
            whole[key] = old if isinstance(old, dict) else {}
            _merge(whole[key], value)
        elif isinstance(value, str | list) and type(old) is type(value) and key not in _NOT_FRAGMENTS:
            whole[key] = old if key == "name" and old == value else whole[key] + value
        elif value is not None and (value or not old):
            whole[key] = value
