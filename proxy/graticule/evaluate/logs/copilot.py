"""Copilot CLI: events in order, with those of subagents among them. Many versions give usage only as totals."""

from __future__ import annotations

from collections import defaultdict
from pathlib import Path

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

_KINDS = ("session.", "user.message", "assistant.")
_CHARACTERS_A_TOKEN = 4


class CopilotCli(Transcript):
    name, program, pattern = "Copilot CLI", "", "**/*.jsonl"

    def __init__(self) -> None:
        super().__init__()
        self._model = ""
        self._tips: dict[str | None, Entry | None] = {}
        """For the main conversation, under None, and for each subagent."""
        self._callers: dict[str, Entry] = {}
        self._prompts: dict[str, object] = {}
        self._replies: dict[object, Entry] = {}
        self._early: dict[object, Usage] = {}
        """Usage that came before its reply."""
        self._settled = 0
        """How many entries an earlier shutdown has accounted for."""
        self._totals: dict[str, tuple[int, Usage]] = {}

    @staticmethod
    def folder() -> Path:
        return home("COPILOT_HOME", ".copilot") / "session-state"

    @staticmethod
    def recognises(record: Json) -> bool:
        return "data" in record and str(record.get("type")).startswith(_KINDS)

    def read(self, record: Json) -> None:
        data = record.get("data") or {}
        lane = record.get("agentId") or data.get("parentToolCallId")
        tip = self._tips.get(lane)
        match record.get("type"), data:
            case "session.start" | "session.resume", {"selectedModel": str(model)}:
                self._model = model
            case "session.model_change", {"newModel": str(model)}:
                self._model = model
            case "system.message", {"content": str(text)} if not lane:
                self.system = self.system or text
            case "subagent.started", {"toolCallId": str(call_id)}:
                self._prompts[lane or call_id] = self._prompts.get(call_id)
            case "user.message" | "system.notification" | "skill.invoked", _:
                self._tips[lane] = self.add_words(tip, data.get("transformedContent") or data.get("content"))
            case "assistant.message", _:
                parent = tip or self.add_words(None, self._prompts.get(lane or ""))
                self._tips[lane] = self._reply(data, seconds(record.get("timestamp")), parent)
            case "tool.execution_complete", {"toolCallId": call_id} if reply := self._callers.get(call_id):
                output = (data.get("result") or {}).get("content") or (data.get("error") or {}).get("message")
                reply.answer(call_id, output, failed=data.get("success") is False)
                if reply.call and not reply.call.model:
                    reply.call.model = str(data.get("model") or "")
            case "session.usage_record" | "assistant.usage", _:
                self._report(data.get("usage") or data, tip)
            case "session.compaction_complete", {"summaryContent": str(summary)} if data.get("success", True):
                used = data.get("compactionTokensUsed")
                call = ModelCall(self._model, None, _usage(used)) if isinstance(used, dict) else None
                self._tips[lane] = self.add_compaction(tip, summary, call=call)
            case "session.shutdown", _:
                self._shut_down(data)
        if "toolDefinitionsTokens" in data and not lane:
            self.fixed_tokens = int(data.get("systemTokens") or 0) + int(data["toolDefinitionsTokens"] or 0)

    def _reply(self, data: Json, time: float | None, parent: Entry | None) -> Entry:
        name = data.get("apiCallId") or len(self.entries)
        reply = self._replies.get(name)
        # One reply may be written in several pieces, which follow one another.
        if reply is None or reply is not parent or reply.results:
            call = ModelCall(str(data.get("model") or self._model), time, self._early.pop(name, None))
            reply = self._replies[name] = self.add_reply(parent, [], call)
        blocks = reply.messages[0]["content"]
        blocks += blocks_of(data.get("content"))
        for request in data.get("toolRequests") or ():
            blocks.append(block := tool_use(request["toolCallId"], request["name"], request.get("arguments")))
            self._callers[block["id"]], self._prompts[block["id"]] = reply, block["input"].get("prompt")
        return reply

    def _report(self, counts: Json, tip: Entry | None) -> None:
        name = counts.get("apiCallId")
        reply = self._replies.get(name) if name else tip
        if reply and reply.call:
            reply.call.usage = reply.call.usage or _usage(counts)
        elif name:
            self._early[name] = _usage(counts)

    def _shut_down(self, data: Json) -> None:
        """Shares out each model's totals, if they are of exactly the replies that have no usage of their own."""
        fixed = int(data.get("systemTokens") or 0) + int(data.get("toolDefinitionsTokens") or 0)
        replies = defaultdict(list)
        for entry in self.entries[self._settled :]:
            if entry.call and entry.kept is None:
                entry.call.model = entry.call.model or str(data.get("currentModel") or "")
                replies[entry.call.model].append(entry)
        self._settled = len(self.entries)
        for model, metrics in (data.get("modelMetrics") or {}).items():
            count, total = metrics["requests"]["count"], _usage(metrics["usage"])
            earlier_count, earlier = self._totals.get(model, (0, Usage(0)))
            self._totals[model] = count, total
            # Some versions carry the totals over when a session is resumed.
            if count != len(replies[model]):
                count, total = count - earlier_count, Usage.of(*map(int.__sub__, total, earlier))
            if count == len(replies[model]) and not any(e.call and e.call.usage for e in replies[model]):
                _share_out(total, replies[model], fixed or len(self.system) // _CHARACTERS_A_TOKEN)


def _usage(counts: Json) -> Usage:
    prompt, cached = (
        counts.get("inputTokens", counts.get("input")),
        counts.get("cacheReadTokens", counts.get("cachedInput")),
    )
    return Usage.of(
        prompt, cached, counts.get("cacheWriteTokens"), counts.get("outputTokens", counts.get("output"))
    )


def _share_out(total: Usage, replies: list[Entry], fixed: int) -> None:
    """The prompts by their lengths, cache reads by what each had sent before, and writes by the rest."""
    lengths: dict[Entry, int] = {}
    sizes, resent = dict[Entry, int](), list[int]()
    for reply in replies:
        size, before = fixed, 0
        for entry in reply.parent.lineage() if reply.parent else ():
            if entry not in lengths:
                lengths[entry] = len(str(entry.said())) // _CHARACTERS_A_TOKEN
            size, before = size + lengths[entry], before or sizes.get(entry, 0)
            if entry.kept is not None:
                break
        sizes[reply] = size
        resent.append(before)
    prompts = _shares(total.prompt, list(sizes.values()))
    cached = list(map(min, prompts, _shares(total.cached, resent if any(resent) else prompts)))
    written = _shares(total.written, list(map(int.__sub__, prompts, cached)))
    for reply, *counts in zip(replies, prompts, cached, written, strict=True):
        if reply.call:
            reply.call.usage = Usage(*counts)


def _shares(total: int, weights: list[int]) -> list[int]:
    whole = sum(weights) or 1
    return [round(total * weight / whole) for weight in weights]
