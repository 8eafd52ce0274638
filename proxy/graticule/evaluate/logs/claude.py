"""Claude Code: lines that form a tree by `parentUuid`, with one line for each block of a reply."""

from __future__ import annotations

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
from graticule.prices import HOUR
from graticule.wire.request import Json

_COUNTS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens", "output_tokens")
_MADE_UP = "<synthetic>"
"""The model of a message that the client wrote, such as an API error."""


class ClaudeCode(Transcript):
    name, program, pattern = "Claude Code", "claude", "**/*.jsonl"

    def __init__(self) -> None:
        super().__init__()
        self._by_uuid: dict[str, Entry | None] = {}
        self._replies: dict[str, Entry] = {}
        self._callers: dict[str, Entry] = {}
        self._latest: dict[object, Entry | None] = {}
        """For the main conversation, and for each subagent that shares its file."""

    @staticmethod
    def folder() -> Path:
        return home("CLAUDE_CONFIG_DIR", ".claude") / "projects"

    @staticmethod
    def recognises(record: Json) -> bool:
        is_bookkeeping = "leafUuid" in record or record.get("type") in (
            "file-history-snapshot",
            "queue-operation",
        )
        return is_bookkeeping or ("uuid" in record and "parentUuid" in record)

    def read(self, record: Json) -> None:
        match record:
            case {"type": "api-request-shape", "shape": {"tools": list(tools)}} if not self.tools:
                self.tools = tools
            # A resumed session may write its history again.
            case {"uuid": str(uuid)} if uuid not in self._by_uuid:
                lane = record.get("isSidechain") and record.get("agentId", True)
                above = record.get("parentUuid") or record.get("logicalParentUuid")
                # A parent may be missing, as after a damaged line. The line before is then the best guess.
                parent = self._by_uuid.get(above, self._latest.get(lane)) if above else None
                self._by_uuid[uuid] = self._latest[lane] = self._entry(record, parent)

    def _entry(self, record: Json, parent: Entry | None) -> Entry | None:
        match record:
            case {"type": "assistant", "message": dict(message)} if message.get("model") != _MADE_UP:
                return self._reply(record, message, parent)
            case {"type": "user", "isCompactSummary": True, "message": {"content": content}}:
                is_announced = parent and parent.kept is not None
                compaction = parent if parent and is_announced else self.add_compaction(parent, "")
                compaction.messages = [{"role": "user", "content": blocks_of(content)}]
                return compaction
            case {"type": "user", "message": {"content": content}}:
                return self._from_user(content, parent)
            case {"subtype": "compact_boundary"}:
                preserved = (record.get("compactMetadata") or {}).get("preservedMessages") or {}
                kept = dict.fromkeys(map(self._by_uuid.get, preserved.get("uuids", ())))
                return self.add_compaction(parent, "", filter(None, kept))
            case {"type": "attachment", "rendered": list(rendered)}:
                return self.add_words(
                    parent, [b for part in rendered for b in blocks_of(part.get("content"))]
                )
            case {"type": "attachment", "attachment": {"type": "queued_command", "prompt": prompt}}:
                return self.add_words(parent, prompt)
        return parent

    def _reply(self, record: Json, message: Json, parent: Entry | None) -> Entry:
        reply_id, counts = message.get("id") or record["uuid"], message.get("usage") or {}
        usage = Usage.beside_cache(*map(counts.get, _COUNTS)) if counts else None
        reply = self._replies.get(reply_id)
        known = reply.call.usage if reply and reply.call else None
        # Some gateways give every reply one id, and so do tools that scrub a log before it is shared.
        if reply is None or (usage and known and usage.prompt and known.prompt not in (0, usage.prompt)):
            call = ModelCall(str(message.get("model") or ""), seconds(record.get("timestamp")))
            reply, known = self.add_reply(parent, [], call), None
            self._replies[reply_id] = reply
        if reply.call:
            reply.call.usage = usage if usage and usage.prompt else known or usage
            if (counts.get("cache_creation") or {}).get("ephemeral_1h_input_tokens"):
                reply.call.cache_seconds = HOUR
        content, blocks = message.get("content"), reply.messages[0]["content"]
        for block in content if isinstance(content, list) else [content]:
            match block:
                case {"type": "tool_use", "id": call_id, "name": name, **rest}:
                    blocks.append(tool_use(call_id, name, rest.get("input")))
                    self._callers[call_id] = reply
                case {"type": "thinking" | "redacted_thinking"}:
                    blocks.append(block)
                case _:
                    blocks += blocks_of(block)
        return reply

    def _from_user(self, content: Any, parent: Entry | None) -> Entry | None:
        for block in content if isinstance(content, list) else ():
            if block.get("type") == "tool_result" and (reply := self._callers.get(block["tool_use_id"])):
                reply.answer(block["tool_use_id"], block.get("content"), failed=bool(block.get("is_error")))
        return self.add_words(parent, content)
