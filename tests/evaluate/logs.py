"""Writes one scripted session in each agent's format, with the usage that a provider would have reported."""

import json
import sqlite3
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import count

from tests import chats

FIXED, START = 2000, 1_780_000_000
MODEL = "claude-sonnet-4-5"
TASK = "Fix the build."


@dataclass
class Turn:
    n: int
    time: float
    prompt: int
    cached: int
    text: str
    output: str | None
    summary: str | None = None
    """Of a compaction just before it."""

    @property
    def written(self):
        return self.prompt - self.cached

    @property
    def stamp(self):
        return datetime.fromtimestamp(self.time, UTC).isoformat().replace("+00:00", "Z")

    @property
    def arguments(self):
        return {"command": f"./job --run {self.n}"}


def script(length=6, *, compact_at=None, pause=10, start=START, fixed=FIXED):
    """About 430 tokens a turn. The last reply names what only the first output held."""
    turns, history, before = [], [chats.user(TASK)], 0
    for n in range(length):
        summary = "The jobs so far have passed." if n == compact_at else None
        if summary:
            history, before = [chats.user(summary)], fixed
        prompt = fixed + chats.size({"messages": history})
        output = chats.log(n) if n else "ERROR: token tok_5521 expired"
        text, output = (f"Step {n}.", output) if n < length - 1 else ("It was tok_5521.", None)
        turns.append(
            turn := Turn(n, start + n * pause, prompt, before * (pause < 300), text, output, summary)
        )
        history += chats.step(output, say=text, **turn.arguments)
        before = prompt
    return turns


def chained(records, own, above):
    """Gives each record an id, and the one before as its parent unless it has another."""
    for n, record in enumerate(records):
        record.setdefault(own, f"r{n}")
        record.setdefault(above, records[n - 1][own] if n else None)
    return records


def claude_reply(turn, *blocks, **usage):
    usage |= {
        "input_tokens": 0,
        "cache_read_input_tokens": turn.cached,
        "cache_creation_input_tokens": turn.written,
    }
    message = {"id": f"m{turn.n}", "role": "assistant", "model": MODEL, "usage": usage}
    return [
        {"type": "assistant", "timestamp": turn.stamp, "message": {**message, "content": [b]}} for b in blocks
    ]


def claude_user(content, **extra):
    return {"type": "user", "message": {"role": "user", "content": content}, **extra}


def claude(turns, **usage):
    records = [claude_user(TASK)]
    for t in turns:
        if t.summary:
            boundary = {
                "subtype": "compact_boundary",
                "parentUuid": None,
                "logicalParentUuid": f"r{len(records) - 1}",
            }
            records += [{"type": "system", **boundary}, claude_user(t.summary, isCompactSummary=True)]
        call = {"type": "tool_use", "id": f"c{t.n}", "name": "bash", "input": t.arguments}
        records += claude_reply(t, {"type": "text", "text": t.text}, *[call] * bool(t.output), **usage)
        if t.output:
            result = {"type": "tool_result", "tool_use_id": call["id"], "content": t.output}
            records += [{"type": "progress"}, claude_user([result])]
    return chained(records, "uuid", "parentUuid")


def codex_says(role, text):
    part = {"type": "input_text" if role == "user" else "output_text", "text": text}
    return {"type": "message", "role": role, "content": [part]}


def codex(turns):
    def line(kind, payload, turn=turns[0]):
        return {"timestamp": turn.stamp, "type": kind, "payload": payload}

    meta = {"id": f"s{turns[0].time}", "base_instructions": {"text": "You are a coding agent."}}
    records = [
        line("session_meta", meta),
        line("response_item", codex_says("user", TASK)),
        line("turn_context", {"model": MODEL}),
    ]
    for t in turns:
        if t.summary:
            records.append(
                line("compacted", {"message": "", "replacement_history": [codex_says("user", t.summary)]}, t)
            )
        call = {
            "type": "function_call",
            "call_id": f"c{t.n}",
            "name": "bash",
            "arguments": json.dumps(t.arguments),
        }
        result = {"type": "function_call_output", "call_id": f"c{t.n}", "output": t.output}
        records += [
            line("response_item", item, t)
            for item in (codex_says("assistant", t.text), *[call, result] * bool(t.output))
        ]
        usage = {
            "input_tokens": t.prompt,
            "cached_input_tokens": t.cached,
            "cache_write_input_tokens": t.written,
        }
        info = {
            "last_token_usage": usage,
            "total_token_usage": {"input_tokens": sum(u.prompt for u in turns[: t.n + 1])},
        }
        records += [line("event_msg", {"type": "token_count", "info": info}, t)] * 2
    return records


def pi(turns):
    records = [{"type": "message", "message": {"role": "user", "content": TASK}}]
    for t in turns:
        if t.summary:
            records.append({"type": "compaction", "summary": t.summary, "firstKeptEntryId": "none"})
        call = {"type": "toolCall", "id": f"c{t.n}", "name": "bash", "arguments": t.arguments}
        reply = {
            "role": "assistant",
            "model": MODEL,
            "content": [{"type": "text", "text": t.text}, *[call] * bool(t.output)],
        }
        usage = {"input": 0, "cacheRead": t.cached, "cacheWrite": t.written}
        records.append({"type": "message", "timestamp": t.stamp, "message": {**reply, "usage": usage}})
        if t.output:
            result = {
                "role": "toolResult",
                "toolCallId": call["id"],
                "content": [{"type": "text", "text": t.output}],
            }
            records.append({"type": "message", "message": result})
    return [{"type": "session", "version": 3, "id": "s"}, *chained(records, "id", "parentId")]


def opencode(turns):
    ids = count()

    def message(role, *parts, **info):
        return {"info": {"id": f"msg_{next(ids):04}", "role": role, **info}, "parts": list(parts)}

    messages = [message("user", {"type": "text", "text": TASK})]
    for t in turns:
        if t.summary:
            messages += [
                message("user", {"type": "compaction"}),
                message("assistant", {"type": "text", "text": t.summary}, summary=True),
            ]
        state = {"status": "completed", "input": t.arguments, "output": t.output}
        call = {"type": "tool", "tool": "bash", "callID": f"c{t.n}", "state": state}
        finish = {
            "type": "step-finish",
            "tokens": {"input": 0, "cache": {"read": t.cached, "write": t.written}},
        }
        parts = {"type": "text", "text": t.text}, *[call] * bool(t.output), finish
        messages.append(message("assistant", *parts, modelID=MODEL, time={"created": t.time * 1000}))
    return [{"info": {"id": "ses"}, "messages": messages}]


def opencode_database(path, *exports):
    path.parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("CREATE TABLE message (id, session_id, time_created, data)")
        db.execute("CREATE TABLE part (id INTEGER PRIMARY KEY, message_id, session_id, data)")
        for session, (export,) in enumerate(exports):
            for n, message in enumerate(export["messages"]):
                name = message["info"].pop("id")
                db.execute(
                    "INSERT INTO message VALUES (?, ?, ?, ?)",
                    (name, f"s{session}", n, json.dumps(message["info"])),
                )
                db.executemany(
                    "INSERT INTO part VALUES (NULL, ?, ?, ?)",
                    [(name, f"s{session}", json.dumps(p)) for p in message["parts"]],
                )
    return path


def gemini(turns):
    records = [
        {"sessionId": "s", "projectHash": "p"},
        {"id": "u", "type": "user", "content": [{"text": TASK}]},
    ]
    for t in turns:
        if t.summary:
            summary = {"id": "z", "type": "user", "content": f"<state_snapshot>{t.summary}</state_snapshot>"}
            records += [summary, {"$patch": {"removeIds": ["u", *(f"g{n}" for n in range(t.n))]}}]
        tokens = {"input": t.prompt, "cached": t.cached}
        reply = {
            "id": f"g{t.n}",
            "type": "gemini",
            "timestamp": t.stamp,
            "content": t.text,
            "model": MODEL,
            "tokens": tokens,
        }
        records += [reply, {"$set": {"lastUpdated": t.stamp}}]
        if t.output:
            result = [
                {"functionResponse": {"id": f"c{t.n}", "name": "bash", "response": {"output": t.output}}}
            ]
            records.append(
                {
                    **reply,
                    "toolCalls": [{"id": f"c{t.n}", "name": "bash", "args": t.arguments, "result": result}],
                }
            )
    return records


def copilot(turns):
    def event(kind, turn=turns[0], **data):
        return {"type": kind, "timestamp": turn.stamp, "data": data}

    records = [event("session.start", selectedModel=MODEL), event("user.message", content=TASK)]
    for t in turns:
        if t.summary:
            records.append(event("session.compaction_complete", t, success=True, summaryContent=t.summary))
        calls = [{"toolCallId": f"c{t.n}", "name": "bash", "arguments": t.arguments}] * bool(t.output)
        usage = {
            "apiCallId": f"a{t.n}",
            "inputTokens": t.prompt,
            "cacheReadTokens": t.cached,
            "cacheWriteTokens": t.written,
        }
        records += [
            event("session.usage_record", t, usage=usage),
            event("assistant.message", t, apiCallId=f"a{t.n}", content=t.text, toolRequests=calls),
        ]
        if t.output:
            records.append(
                event(
                    "tool.execution_complete",
                    t,
                    toolCallId=f"c{t.n}",
                    success=True,
                    result={"content": t.output},
                )
            )
    return records


WRITERS = {
    "Claude Code": claude,
    "Codex": codex,
    "opencode": opencode,
    "Gemini CLI": gemini,
    "Copilot CLI": copilot,
    "pi": pi,
}


def lines(records):
    return "".join(f"{json.dumps(record)}\n" for record in records)


def saved(path, records):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(lines(records))
    return path
