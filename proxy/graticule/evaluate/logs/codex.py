"""Codex: the items of the Responses API in order, with usage, compactions and rollbacks between them."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from graticule.evaluate.logs.transcript import Entry, ModelCall, Transcript, Usage, blocks_of, home, seconds
from graticule.wire.request import Json

_ITEMS = ("message", "reasoning", "compaction", "_call", "_output")
"""How the type ends of each item that the model reads."""
_UNSENT = ("internal_chat_message_metadata_passthrough",)
_CONTEXT = ("<", "# AGENTS.md instructions")
"""How a user message begins that Codex wrote itself."""


class Codex(Transcript):
    name, program, pattern, dialect = "Codex", "codex", "*sessions/**/rollout-*.jsonl*", "responses"

    def __init__(self) -> None:
        super().__init__()
        self._tip: Entry | None = None
        self._model = self._origin = ""
        self._reply: Entry | None = None
        """The latest of this turn."""
        self._unclaimed: Usage | None = None
        """Older versions report usage before the reply, and so do newer ones before a compaction."""
        self._totals: object = None
        self._has_usage_records = False

    @staticmethod
    def folder() -> Path:
        return home("CODEX_HOME", ".codex")

    @staticmethod
    def recognises(record: Json) -> bool:
        is_wrapped = "payload" in record and record.get("type") in ("session_meta", "response_item")
        return is_wrapped or record.get("record_type") == "state"

    def read(self, record: Json) -> None:
        # The first versions wrote items bare.
        kind, payload = (record.get("type"), record["payload"]) if "payload" in record else ("bare", record)
        match kind, payload:
            case "session_meta", _:
                self._origin = str(payload.get("forked_from_id") or payload.get("id") or "")
                self.system = str((payload.get("base_instructions") or {}).get("text") or self.system)
            case "turn_context", {"model": str(model)}:
                self._model = model
            case (("response_item" | "bare"), {"type": str(item_type)}) if item_type.endswith(_ITEMS):
                self._item(_as_sent(payload), seconds(record.get("timestamp")))
            case "token_usage_record", {"usage": dict(usage)}:
                self._has_usage_records = True
                self._report(usage)
            case "event_msg", {"type": "token_count", "info": {"last_token_usage": dict(usage)} as info}:
                # The same count is written again whenever the rate limits change.
                totals = info.get("total_token_usage") or usage
                if totals != self._totals and not self._has_usage_records:
                    self._report(usage)
                self._totals = totals
            case "event_msg", {"type": "thread_rolled_back", "num_turns": int(turns)} if (
                self._tip and turns > 0
            ):
                starts = [entry for entry in self._tip.lineage() if _starts_turn(entry)][:turns]
                self._tip, self._reply = starts[-1].parent if starts else self._tip, None
            case "compacted", _:
                self._compacted(payload)

    def _item(self, item: Json, time: float | None) -> None:
        kind, reply = item["type"], self._reply
        if item.get("role") != "assistant" and kind != "reasoning" and not kind.endswith("_call"):
            self._tip = self.add(self._tip, [item])
            if kind == "message":
                self._reply = None
        elif reply and (reply is self._tip or (kind.endswith("_call") and self._awaits_usage(reply))):
            reply.messages.append(item)
        else:
            call = ModelCall(self._model, time, self._unclaimed, origin=self._origin)
            self._tip = self._reply = self.add(self._tip, [item], call)
            self._unclaimed = None

    def _awaits_usage(self, reply: Entry) -> bool:
        """One of several parallel calls may be answered before the next is written."""
        return self._totals is not None and reply.call is not None and reply.call.usage is None

    def _report(self, counts: Json) -> None:
        names = ("input_tokens", "cached_input_tokens", "cache_write_input_tokens", "output_tokens")
        if not (usage := Usage.of(*map(counts.get, names))).prompt:
            return
        if self._reply and self._reply.call and self._reply.call.usage is None:
            self._reply.call.usage = usage
        else:
            self._unclaimed = usage

    def _compacted(self, payload: Json) -> None:
        summary, parent = str(payload.get("message") or ""), self._tip
        call = self._unclaimed and ModelCall(self._model, None, self._unclaimed)
        # A summary that Codex asked for itself is first logged as a reply.
        if parent and parent.call and (said := _text(parent.messages[-1])) and summary.endswith(said):
            self.entries.remove(parent)
            call, parent = parent.call, parent.parent
        self._tip = self.add_compaction(parent, summary, call=call)
        if history := payload.get("replacement_history"):
            self._tip.messages = [_as_sent(item) for item in history if item["type"].endswith(_ITEMS)]
        self._reply = self._unclaimed = None


def _as_sent(item: Json) -> Json:
    return {key: _without_images(value) for key, value in item.items() if key not in _UNSENT}


def _without_images(value: Any) -> Any:
    match value:
        case list():
            return list(map(_without_images, value))
        case {"type": "input_image"}:
            return {**value, "image_url": "logged"}
    return value


def _text(item: Json) -> str:
    return "".join(block.get("text", "") for block in blocks_of(item.get("content")))


def _starts_turn(entry: Entry) -> bool:
    if entry.kept is not None or entry.messages[0].get("role") != "user":
        return False
    return not _text(entry.messages[0]).startswith(_CONTEXT)
