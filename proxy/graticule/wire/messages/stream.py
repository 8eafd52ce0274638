"""A Messages stream, read as it comes and written again across rounds."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator

from graticule.wire.content import is_text
from graticule.wire.replies import GAP, Stream
from graticule.wire.request import Json

_STOP_FIELDS = ("stop_reason", "stop_sequence", "stop_details", "container")


class MessagesStream(Stream):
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
                    if self._resumes(block, self._blocks.values()):
                        gap = {"type": "content_block_delta", "delta": {"type": "text_delta", "text": GAP}}
                        return [{**event, "index": len(self._sent) - 1} for event in (data, gap)]
            case "content_block_delta":
                self._add(data["index"], data["delta"])
            case "content_block_stop" if data.get("incomplete"):
                return self._withdraw(data)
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

    def _withdraw(self, stop: Json) -> list[Json]:
        """An incomplete block is no part of the reply, and the next takes its index. A held one is never sent."""
        del self._blocks[stop["index"]]
        self._inputs.pop(stop["index"], None)
        self._holding = any(block.get("type") == "tool_use" for block in self._blocks.values())
        if (index := self._indexes.pop(stop["index"], None)) is None:
            return []
        del self._sent[index]
        return [{**stop, "index": index}]

    def _resumes(self, block: Json, blocks: Iterable[Json]) -> bool:
        """Whether it is the first text of its round, and the client has had text of an earlier one."""
        is_first = block is next(filter(is_text, blocks), None)
        return is_first and any(
            sent is not block and is_text(sent) and sent.get("text") for sent in self._sent
        )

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
            spaced = {"text": GAP + block["text"]} if self._resumes(block, reply["content"]) else {}
            events += _block_events(index, block | spaced)
        delta = {key: reply[key] for key in _STOP_FIELDS if key in reply}
        extra = {key: reply[key] for key in ("context_management", "input_transformations") if key in reply}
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
