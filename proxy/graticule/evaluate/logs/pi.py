"""pi: lines that form a tree by `parentId`. In its first format they had no ids, and follow one another."""

from __future__ import annotations

from pathlib import Path

from graticule.evaluate.logs.transcript import (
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


class Pi(Transcript):
    name, program, pattern = "pi", "pi", "**/*.jsonl"

    def __init__(self) -> None:
        super().__init__()
        self._by_id: dict[object, Entry | None] = {}
        self._callers: dict[str, Entry] = {}
        self._tip: Entry | None = None

    @staticmethod
    def folder() -> Path:
        return home("PI_CODING_AGENT_DIR", ".pi", "agent") / "sessions"

    @staticmethod
    def recognises(record: Json) -> bool:
        kind = record.get("type")
        return (kind == "session" and "id" in record) or (kind == "message" and "message" in record)

    def read(self, record: Json) -> None:
        is_root = "parentId" in record and record["parentId"] is None
        parent = None if is_root else self._by_id.get(record.get("parentId"), self._tip)
        self._tip = self._by_id[record.get("id", len(self._by_id))] = self._entry(record, parent)

    def _entry(self, record: Json, parent: Entry | None) -> Entry | None:
        match record:
            case {"type": "message", "message": dict(message)}:
                return self._message(
                    message, seconds(message.get("timestamp") or record.get("timestamp")), parent
                )
            case {"type": "compaction", "summary": str(summary)}:
                first = self._by_id.get(record.get("firstKeptEntryId", record.get("firstKeptEntryIndex")))
                return self.add_compaction(parent, summary, since(first, parent))
            case {"type": "branch_summary", "summary": words} | {"type": "custom_message", "content": words}:
                return self.add_words(parent, words)
        return parent

    def _message(self, message: Json, time: float | None, parent: Entry | None) -> Entry | None:
        match message:
            case {"role": "user" | "custom" | "hookMessage", "content": content}:
                return self.add_words(parent, content)
            case {"role": "bashExecution", "command": command} if not message.get("excludeFromContext"):
                return self.add_words(parent, f"Ran `{command}`\n```\n{message.get('output', '')}\n```")
            case {"role": "toolResult", "toolCallId": call_id} if reply := self._callers.get(call_id):
                reply.answer(call_id, message.get("content"), failed=bool(message.get("isError")))
            case {"role": "assistant", "content": list(content)}:
                call = ModelCall(str(message.get("model") or ""), time)
                if usage := message.get("usage"):
                    call.usage = Usage.beside_cache(
                        *map(usage.get, ("input", "cacheRead", "cacheWrite", "output"))
                    )
                reply = self.add_reply(parent, blocks := [], call)
                for block in content:
                    if block.get("type") == "toolCall":
                        blocks.append(tool_use(block["id"], block["name"], block.get("arguments")))
                        self._callers[block["id"]] = reply
                    else:
                        blocks += blocks_of(block)
                # pi does not send a broken reply again.
                return parent if message.get("stopReason") in ("error", "aborted") else reply
        return parent
