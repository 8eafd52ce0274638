"""A Chat stream, read as it comes and written again across rounds."""

from __future__ import annotations

from typing import Any

from graticule.wire.replies import GAP, Stream
from graticule.wire.request import Json

CALLS = ("tool_calls", "function_call")
_NOT_FRAGMENTS = ("role", "id", "type", "format")
_SIGNED = ("thinking_blocks", "reasoning_details")


class ChatStream(Stream):
    def __init__(self, *, usage_apart: bool) -> None:
        self._usage_apart = usage_apart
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
        return [event for choice in data.get("choices") or () for event in self._feed_choice(data, choice)]

    def _feed_choice(self, data: Json, choice: Json) -> list[Json]:
        delta = {key: value for key, value in (choice.get("delta") or {}).items() if value is not None}
        for fragment in delta.pop("tool_calls", ()):
            self._add_to_call(fragment)
        merge(self._message, delta)
        self._finish = choice.get("finish_reason") or self._finish
        live = {
            key: value for key, value in delta.items() if is_said(key, value) and key not in ("role", *CALLS)
        }
        if not self._envelope:
            self._envelope = {key: value for key, value in data.items() if key not in ("choices", "usage")}
            live = {"role": "assistant", **live}
        if isinstance(text := live.get("content"), str):
            live["content"] = (GAP if self._spoke and not self._sent else "") + text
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
        merge(self._calls.setdefault(index, {"type": "function"}), fragment)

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
            delta = {"content": (GAP if self._spoke and not self._taken else "") + text} if text else {}
        else:
            self._envelope = {key: value for key, value in reply.items() if key not in ("choices", "usage")}
            delta = {key: value for key, value in message.items() if key not in CALLS}
        calls: list[Json] = [
            {"tool_calls": [{"index": i, **call}]} for i, call in enumerate(message.get("tool_calls") or ())
        ]
        legacy = {"function_call": message["function_call"]} if message.get("function_call") else {}
        events = [self._chunk(part) for part in (delta, *calls, legacy) if part]
        last = self._chunk({}, finish_reason=choice.get("finish_reason") or "stop")
        usage = {"usage": reply["usage"]} if reply.get("usage") else {}
        # A client that did not ask for usage does not expect a chunk without choices.
        return (
            [*events, last, {**last, "choices": [], **usage}]
            if usage and self._usage_apart
            else [*events, last | usage]
        )

    def _chunk(self, delta: Json, **extra: Any) -> Json:
        choice = {"index": 0, "delta": delta, "finish_reason": None, **extra}
        return {**self._envelope, "object": "chat.completion.chunk", "choices": [choice]}


def is_said(key: str, value: Any) -> bool:
    """DeepSeek and Kimi refuse a history from which `reasoning_content` is missing, even where it was empty."""
    return bool(value) or (key == "reasoning_content" and value == "")


def merge(whole: Json, fragment: Json) -> None:
    """As the SDKs do: text and lists add up, and objects merge."""
    for key, value in fragment.items():
        old = whole.get(key)
        if key in _SIGNED and isinstance(value, list):
            whole[key] = _with_fragments(old or [], value)
        elif isinstance(value, dict):
            whole[key] = old if isinstance(old, dict) else {}
            merge(whole[key], value)
        elif isinstance(value, str | list) and type(old) is type(value) and key not in _NOT_FRAGMENTS:
            whole[key] = old if key == "name" and old == value else whole[key] + value
        elif value is not None and (value or not old):
            whole[key] = value


def _with_fragments(blocks: list[Json], fragments: list[Json]) -> list[Json]:
    """A signed block comes in pieces, and its signature, the last of them, covers the whole."""
    blocks = list(blocks)
    for fragment in fragments:
        last = blocks[-1] if blocks else {}
        is_open = last and not (last.get("signature") or last.get("data"))
        if is_open and all(last.get(key) == fragment.get(key) for key in ("type", "index")):
            # With the signature, some gateways repeat all the text.
            news = {k: v for k, v in fragment.items() if not (fragment.get("signature") and v == last.get(k))}
            merge(last, news)
        else:
            blocks.append(dict(fragment))
    return blocks
