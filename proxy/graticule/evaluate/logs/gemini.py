"""Gemini CLI: one JSON document, or lines that add, replace, rewind and rearrange its messages."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from graticule.evaluate.logs.transcript import (
    Entry,
    ModelCall,
    Transcript,
    Usage,
    blocks_of,
    home,
    seconds,
    tool_use,
)
from graticule.wire.request import Json

_SUMMARY = "<state_snapshot>"


class GeminiCli(Transcript):
    name, program, pattern = "Gemini CLI", "gemini", "*/chats/**/*.json*"

    def __init__(self) -> None:
        super().__init__()
        self._tip: Entry | None = None
        self._by_id: dict[str, Entry] = {}
        self._order: list[str] = []
        """The messages that the agent holds now."""
        self._callers: dict[str, Entry] = {}

    @staticmethod
    def folder() -> Path:
        return home("GEMINI_CLI_HOME") / ".gemini" / "tmp"

    @staticmethod
    def recognises(record: Json) -> bool:
        is_header = "sessionId" in record and ("projectHash" in record or "startTime" in record)
        return is_header or "$set" in record or record.get("type") == "gemini"

    @staticmethod
    def split(record: Json) -> list[Any]:
        match record:
            case {"messages": list(messages)} | {"$set": {"messages": list(messages)}}:
                return [*messages, record]
        return [record]

    def read(self, record: Json) -> None:
        match record:
            case {"messages": list(messages)} | {"$set": {"messages": list(messages)}}:
                self._rearrange([message.get("id") for message in messages])
            case {"$rewindTo": str(target)}:
                self._rearrange(self._order[: self._order.index(target)] if target in self._order else [])
            case {"$patch": dict(patch)}:
                removed = set(patch.get("removeIds", ()))
                self._rearrange([name for name in patch.get("orderIds", self._order) if name not in removed])
            case _:
                self._message(record)

    def _message(self, record: Json) -> None:
        """A message is written again, whole, each time that it gains a call, a result or its usage."""
        if record.get("type") not in ("user", "gemini"):
            return
        name = record.setdefault("id", str(len(self.entries)))
        if name not in self._by_id:
            self._tip = self._by_id[name] = self.add(self._tip, [])
            self._order.append(name)
        entry, content = self._by_id[name], record.get("content")
        parts = [part if isinstance(part, dict) else {"text": part} for part in _listed(content)]
        blocks = blocks_of([part for part in parts if not part.get("thought")])
        if record["type"] == "user":
            entry.messages = [{"role": "user", "content": blocks}] if blocks else []
            self._answer(parts)
            return
        calls = record.get("toolCalls") or [part["functionCall"] for part in parts if "functionCall" in part]
        blocks += [tool_use(call.get("id"), call["name"], call.get("args")) for call in calls]
        entry.messages = [{"role": "assistant", "content": blocks}]
        for call in calls:
            self._callers[str(call.get("id"))] = entry
            self._answer(_listed(call.get("result")), call.get("id"))
        # Without either, the client made it up, as it does to acknowledge a summary.
        if (tokens := record.get("tokens")) or record.get("model"):
            usage = (
                Usage.of(tokens.get("input"), tokens.get("cached"), 0, tokens.get("output"))
                if tokens
                else None
            )
            entry.call = ModelCall(str(record.get("model") or ""), seconds(record.get("timestamp")), usage)

    def _answer(self, parts: list[Any], call_id: object = None) -> None:
        """A result may be written both with its call and as a message, and the first is what the model read."""
        for part in parts:
            result = {"response": part} if isinstance(part, str) else part.get("functionResponse")
            name = str((result or {}).get("id") or call_id)
            reply = self._callers.get(name)
            if result and reply and all(known["tool_use_id"] != name for known in reply.results):
                match result.get("response"):
                    case str(text) | {"output": str(text)}:
                        reply.answer(name, text)
                    case {"error": str(text)}:
                        reply.answer(name, text, failed=True)
                    case other:
                        reply.answer(name, json.dumps(other, ensure_ascii=False))

    def _rearrange(self, names: list[str]) -> None:
        order = [name for name in names if name in self._by_id]
        entries = [self._by_id[name] for name in order]
        if order != self._order[: len(order)]:
            # The summary has just been added as a message, but it is no part of what went before.
            parent = self._tip
            for entry in self._tip.lineage() if self._tip else ():
                if entry.call or entry.kept is not None:
                    break
                if _SUMMARY in str(entry.messages):
                    parent = entry.parent
            self._tip = self.add_compaction(parent, "", entries)
        elif len(order) < len(self._order):
            last, lineage = entries[-1] if entries else None, self._tip.lineage() if self._tip else ()
            # Going back to a message that a compaction kept does not undo the compaction.
            reached = next((entry for entry in lineage if entry is last or entry.kept is not None), None)
            is_kept = reached and last and reached is not last
            self._tip = self.add_compaction(last, "", entries) if is_kept else last
        self._order = order


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value] if value else []
