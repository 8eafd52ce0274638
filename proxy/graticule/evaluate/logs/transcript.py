"""What every agent's log is read into: a tree of entries, with the model's replies among them."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

from graticule.wire.request import Json

IMAGE: Json = {"type": "image", "source": {"type": "url", "url": "logged"}}
"""Stands for any image, so that its bytes are not carried through every request."""


class Usage(NamedTuple):
    """Of one call to a model. `prompt` includes what was read from the cache and written to it."""

    prompt: int
    cached: int = 0
    written: int = 0
    output: int = 0

    @classmethod
    def of(cls, prompt: Any, cached: Any, written: Any, output: Any) -> Self:
        return cls(*(max(0, int(count or 0)) for count in (prompt, cached, written, output)))

    @classmethod
    def beside_cache(cls, plain: Any, cached: Any, written: Any, output: Any) -> Self:
        """From a report whose input leaves the cached tokens out."""
        usage = cls.of(plain, cached, written, output)
        return usage._replace(prompt=usage.prompt + usage.cached + usage.written)


@dataclass
class ModelCall:
    model: str
    time: float | None
    usage: Usage | None = None
    cache_seconds: int = 0
    """The lifetime asked of the prompt cache, if that is known."""
    origin: str = ""
    """For an agent that gives copied history new times: the session that it was first written in."""


@dataclass(eq=False)
class Entry:
    parent: Entry | None
    messages: list[Json]
    call: ModelCall | None = None
    """What produced it, for a reply or a summary."""
    results: list[Json] = field(default_factory=list)
    """Of a reply's tool calls. They are kept with it, since some logs hang parallel results side by side."""
    kept: list[Entry] | None = None
    """Set for a compaction: the history starts again with its messages, followed by these entries."""

    def lineage(self) -> Iterator[Entry]:
        """Itself, and then ever older entries."""
        entry: Entry | None = self
        while entry:
            yield entry
            entry = entry.parent

    def answer(self, call_id: Any, content: Any, *, failed: bool = False) -> None:
        result = {"type": "tool_result", "tool_use_id": str(call_id), "content": blocks_of(content)}
        self.results.append({**result, "is_error": True} if failed else result)

    def said(self) -> list[Json]:
        """Its messages as the agent sends them."""
        return [*self.messages, {"role": "user", "content": self.results}] if self.results else self.messages


class Transcript(ABC):
    """One log, filled record by record. Messages are in the Anthropic form, unless `dialect` names another."""

    name: ClassVar[str]
    program: ClassVar[str]
    """What follows `graticule run --`, if that works for this agent."""
    pattern: ClassVar[str]
    """Finds its logs in its folder."""
    dialect: ClassVar[str] = "messages"

    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self.system = ""
        self.tools: list[Json] = []
        self.fixed_tokens = 0
        """The system prompt and tools, as far as the log gives their text or their size."""

    @staticmethod
    @abstractmethod
    def folder() -> Path: ...

    @staticmethod
    @abstractmethod
    def recognises(record: Json) -> bool: ...

    @staticmethod
    def split(record: Json) -> list[Any]:
        """The records in one that holds a whole session, so that a fault in one of them spoils no other."""
        return [record]

    @abstractmethod
    def read(self, record: Json) -> None:
        """Takes in the next record, and ignores one of an unknown kind."""

    def add(self, parent: Entry | None, messages: list[Json], call: ModelCall | None = None) -> Entry:
        self.entries.append(entry := Entry(parent, messages, call))
        return entry

    def add_words(self, parent: Entry | None, content: Any) -> Entry | None:
        """The parent itself, if there is nothing to say."""
        blocks = blocks_of(content)
        return self.add(parent, [{"role": "user", "content": blocks}]) if blocks else parent

    def add_reply(self, parent: Entry | None, blocks: list[Json], call: ModelCall | None) -> Entry:
        return self.add(parent, [{"role": "assistant", "content": blocks}], call)

    def add_compaction(
        self, parent: Entry | None, summary: str, kept: Iterable[Entry] = (), call: ModelCall | None = None
    ) -> Entry:
        entry = self.add(parent, [{"role": "user", "content": summary}] if summary else [], call)
        entry.kept = list(kept)
        return entry


def home(variable: str, *default: str) -> Path:
    """An agent's folder: where this variable says, or else under the user's home."""
    return Path(os.environ.get(variable) or Path.home().joinpath(*default)).expanduser()


def since(first: Entry | None, last: Entry | None) -> list[Entry]:
    """From one entry down to a later one, without compactions. Nothing, if it does not lead there."""
    found = []
    for entry in last.lineage() if last else ():
        if entry.kept is None:
            found.append(entry)
        if entry is first:
            return found[::-1]
    return []


def seconds(stamp: Any) -> float | None:
    """From ISO 8601, or from JavaScript's milliseconds."""
    if isinstance(stamp, int | float):
        return stamp / 1000
    try:
        return datetime.fromisoformat(stamp).timestamp()
    except (TypeError, ValueError):
        return None


def blocks_of(content: Any) -> list[Json]:
    """The text and images in a string or a list of parts."""
    blocks = []
    for part in content if isinstance(content, list) else [content]:
        match part:
            case str(text) | {"text": str(text)} if text:
                blocks.append({"type": "text", "text": text})
            case {"type": "image" | "document"} | {"inlineData": _} | {"fileData": _}:
                blocks.append(IMAGE)
    return blocks


def tool_use(call_id: Any, name: Any, arguments: Any) -> Json:
    fields = arguments if isinstance(arguments, dict) else {"input": arguments} if arguments else {}
    return {"type": "tool_use", "id": str(call_id), "name": str(name), "input": fields}
