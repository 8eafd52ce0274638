"""opencode: messages with their parts, from its database or from `opencode export`."""

from __future__ import annotations

import json
import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from graticule.evaluate.logs.transcript import (
    IMAGE,
    Entry,
    ModelCall,
    Transcript,
    Usage,
    blocks_of,
    home,
    seconds,
    since,
    tool_use,
)
from graticule.wire.request import Json


class Opencode(Transcript):
    name, program, pattern = "opencode", "opencode", "opencode*.db"

    def __init__(self) -> None:
        super().__init__()
        self._tip: Entry | None = None
        self._firsts: dict[object, Entry] = {}
        """The first entry of each message."""
        self._tail: object = None
        """The first message that the coming compaction keeps."""

    @staticmethod
    def folder() -> Path:
        return home("XDG_DATA_HOME", ".local", "share") / "opencode"

    @staticmethod
    def recognises(record: Json) -> bool:
        return isinstance(record.get("info"), dict) and ("messages" in record or "parts" in record)

    @staticmethod
    def split(record: Json) -> list[Any]:
        messages = record.get("messages")
        return [record, *messages] if isinstance(messages, list) else [record]

    def read(self, record: Json) -> None:
        known = len(self.entries)
        match record:
            case {"messages": _}:
                self._tip = None
            case {"info": {"role": "user"}, "parts": list(parts)}:
                self._from_user(parts)
            case {"info": {"role": "assistant", "summary": True} as info, "parts": list(parts)}:
                if not info.get("error") and (summary := _text(parts)):
                    kept = since(self._firsts.get(self._tail), self._tip)
                    self._tip = self.add_compaction(self._tip, summary, kept, _call(info, info))
            case {"info": {"role": "assistant"} as info, "parts": list(parts)}:
                self._replies(info, parts)
        if len(self.entries) > known:
            self._firsts[record["info"].get("id", known)] = self.entries[known]

    def _from_user(self, parts: list[Json]) -> None:
        for part in parts:
            if part.get("type") == "compaction":
                self._tail = part.get("tail_start_id")
        images = [IMAGE for part in parts if str(part.get("mime")).startswith("image/")]
        self._tip = self.add_words(self._tip, [_text(parts), *images])

    def _replies(self, info: Json, parts: list[Json]) -> None:
        """Older versions keep all the steps of a turn in one message."""
        start = 0
        for end, part in enumerate(parts):
            if part.get("type") == "step-finish":
                self._reply(parts[start:end], _call(info, part if "tokens" in part else info))
                start = end + 1
        if not start:
            self._reply(parts, _call(info, info))

    def _reply(self, parts: list[Json], call: ModelCall) -> None:
        tools = [part for part in parts if part.get("type") == "tool"]
        calls = [tool_use(part["callID"], part["tool"], part["state"].get("input")) for part in tools]
        self._tip = self.add_reply(self._tip, [*blocks_of(_text(parts)), *calls], call)
        for part in tools:
            state = part["state"]
            failed = state.get("status") != "completed"
            self._tip.answer(part["callID"], state.get("error" if failed else "output"), failed=failed)


def _text(parts: list[Json]) -> str:
    return "\n".join(part["text"] for part in parts if part.get("type") == "text" and not part.get("ignored"))


def _call(info: Json, step: Json) -> ModelCall:
    call = ModelCall(str(info.get("modelID") or ""), seconds(info.get("time", {}).get("created")))
    if tokens := step.get("tokens"):
        cache = tokens.get("cache") or {}
        call.usage = Usage.beside_cache(
            tokens.get("input"), cache.get("read"), cache.get("write"), tokens.get("output")
        )
    return call


def sessions_in(database: Path) -> list[tuple[str, int]]:
    """Each with its size in bytes. A subagent has a session of its own."""
    with closing(_opened(database)) as db:
        return db.execute("SELECT session_id, sum(length(data)) FROM part GROUP BY 1 ORDER BY 1").fetchall()


def records_in(database: Path, session: str) -> Iterator[Json]:
    """In the form of an export."""
    with closing(_opened(database)) as db:
        parts = defaultdict(list)
        for message, data in db.execute(
            "SELECT message_id, data FROM part WHERE session_id = ? ORDER BY id", [session]
        ):
            parts[message].append(json.loads(data))
        query = "SELECT id, data FROM message WHERE session_id = ? ORDER BY time_created, id"
        for message, data in db.execute(query, [session]):
            yield {"info": {**json.loads(data), "id": message}, "parts": parts.pop(message, [])}


def _opened(database: Path) -> sqlite3.Connection:
    return sqlite3.connect(f"{database.resolve().as_uri()}?mode=ro", uri=True)
