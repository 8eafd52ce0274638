"""A Responses stream, read item by item and written again across rounds."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import count

from graticule.wire.content import is_text
from graticule.wire.replies import Stream
from graticule.wire.request import Json
from graticule.wire.responses.gaps import spaced_event, spaced_item
from graticule.wire.responses.items import FRAGMENTED, is_for_client

_CALL_EVENTS = tuple(f"response.{name}" for name, _ in FRAGMENTED.values())
OF_NO_ITEM = ("response.audio.",)
"""Any other event that holds no response belongs to an item, and is sent or withheld with it."""


@dataclass(eq=False)
class _Item:
    value: Json
    index: object
    """The upstream's. Some servers give none, or the same for all."""
    done: bool = False
    place: int | None = None
    """The client's index for it, once it is being sent."""
    held: list[Json] = field(default_factory=list)
    resumes: bool = False
    """Whether it is a round's first message, and the client has had one of an earlier round."""
    spoke: bool = False

    @property
    def is_unfinished_call(self) -> bool:
        status = self.value.get("status") or ("completed" if self.done else None)
        return is_for_client(self.value) and status != "completed"

    def outward(self, event: Json) -> Json:
        is_delta = event["type"] == "response.output_text.delta"
        if self.resumes:
            event = spaced_event(event, is_first_delta=is_delta and not self.spoke)
        self.spoke |= is_delta
        return {**event, "output_index": self.place}

    def is_(self, value: Json, index: object) -> bool:
        if value.get("type") != self.value.get("type"):
            return False
        for key in ("call_id", "id"):
            if value.get(key) and self.value.get(key) and (value[key] == self.value[key] or key == "call_id"):
                return bool(value[key] == self.value[key])
        return not self.done and index == self.index


class ResponsesStream(Stream):
    """Reasoning waits for the item that follows it, since a history may not hold it without that."""

    def __init__(self) -> None:
        self._numbers = count()
        self._opened: set[str] = set()
        self._sent: list[_Item] = []
        self._begin_round()

    def _begin_round(self) -> None:
        self._reply: Json | None = None
        self._items: list[_Item] = []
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
        if not kind.startswith("response.") or kind.startswith(OF_NO_ITEM):
            return [self._numbered(data)]
        if kind.startswith(_CALL_EVENTS) or (item := self._item_of(data)) is None:
            return []
        item.held.append(data)
        if item.place is None and (self._holding or item.value.get("type") == "reasoning"):
            return []
        return self._released(self._items[: self._items.index(item) + 1])

    def _item_of(self, data: Json) -> _Item | None:
        index = data.get("output_index")
        if "item" not in data:
            named = [item for item in self._items if item.value.get("id") == data.get("item_id", ())]
            return next(reversed(named or [item for item in self._items if item.index == index]), None)
        item = next((item for item in reversed(self._items) if item.is_(data["item"], index)), None)
        if item is None:
            self._items.append(item := _Item(data["item"], index))
            self._holding |= is_for_client(item.value)
        item.value, item.done = data["item"], data["type"].endswith(".done")
        return item

    def _released(self, items: list[_Item]) -> list[Json]:
        events = []
        for item in items:
            if item.place is None:
                self._place(item, (other.value for other in self._items))
            events += [self._numbered(item.outward(event)) for event in item.held]
            item.held = []
        return events

    def _place(self, item: _Item, output: Iterable[Json]) -> None:
        is_first = item.value is next((value for value in output if value.get("type") == "message"), None)
        item.resumes = is_first and any(sent.value.get("type") == "message" for sent in self._sent)
        item.place = len(self._sent)
        self._sent.append(item)

    def take(self, *, done: bool) -> Json | None:
        if self._reply is None:
            return None
        # Some servers leave the items out of the last event, and others complete them only there.
        final = self._reply.get("output") or []
        is_same_list = [value.get("type") for value in final] == [
            item.value.get("type") for item in self._items
        ]
        for position, value in enumerate(final):
            alike = (item for item in self._items if item.is_(value, item.index))
            item = self._items[position] if is_same_list else next(alike, None)
            if item is None:
                self._items.append(_Item(value, None, done=True))
            elif not item.done:
                item.value = value
        # A call is run once its item is done, which the client must not be told of one that was cut short.
        is_cut = self._reply.get("status") == "incomplete"
        output = [item.value for item in self._items if not (is_cut and item.is_unfinished_call)]
        reply = {**self._reply, "output": output}
        self._begin_round()
        return reply

    def close(self, reply: Json) -> list[Json]:
        begun: Json = {**reply, "status": "in_progress", "output": [], "usage": None}
        events: list[Json] = [] if self._opened else [{"type": "response.created", "response": begun}]
        for item in (item for item in self._sent if not item.done):
            events.append(item.outward({"type": "response.output_item.done", "item": item.value}))
        for value in [value for value in reply["output"] if not any(value is i.value for i in self._sent)]:
            self._place(item := _Item(value, None, done=True), reply["output"])
            events += map(item.outward, _item_events(value))
        output = [spaced_item(item.value) if item.resumes else item.value for item in self._sent]
        kind = "response.incomplete" if reply.get("status") == "incomplete" else "response.completed"
        events.append({"type": kind, "response": {**reply, "output": output}})
        return list(map(self._numbered, events))

    def _numbered(self, data: Json) -> Json:
        return {**data, "sequence_number": next(self._numbers)}


def _item_events(item: Json) -> Iterator[Json]:
    name, key = FRAGMENTED.get(item["type"], (None, "content"))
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
