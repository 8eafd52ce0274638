"""What each provider refuses."""

import json
from hashlib import sha256
from itertools import pairwise

from tests.providers.formats import array_of, blocks, unmarked

THINKING = ("thinking", "redacted_thinking")


class Rejected(AssertionError):
    pass


def require(condition, message):
    if not condition:
        raise Rejected(message)


def signature(body, end):
    """Of a thinking block in the message at `end`. It covers all that stands before that message."""
    system = [b for b in blocks(body.get("system")) if not b["text"].startswith("x-anthropic-billing-header")]
    prefix = unmarked([system, body.get("tools"), body["messages"][:end]])
    return sha256(json.dumps(prefix, sort_keys=True).encode()).hexdigest()


def check(dialect, body, *, binds=True):
    if dialect == "messages":
        _check_turns(body["messages"])
        _check_marks(body)
        _check_thinking(body, binds)
    else:
        (_check_chat if dialect == "chat" else _check_items)(array_of(body))


def _check_chat(messages):
    waiting = []
    for message in messages:
        if message["role"] == "tool":
            require(message["tool_call_id"] in waiting, "a tool message answers no call")
            waiting.remove(message["tool_call_id"])
            continue
        require(not waiting, "a call has no result")
        require(message.get("tool_calls") != [], "tool_calls is empty")
        require(message.get("content") is not None or message.get("tool_calls"), "a message is empty")
        waiting = [call["id"] for call in message.get("tool_calls") or ()]
    require(not waiting, "a call has no result")
    first = next(message["role"] for message in messages if message["role"] not in ("system", "developer"))
    require(first == "user", "the history opens with the model's turn")


def _check_turns(turns):
    require(turns[0]["role"] == "user", "the first message must be a user's")
    require(turns[-1]["role"] != "assistant", "prefill is not supported")
    waiting, on_server = [], set()
    for turn in turns:
        parts = blocks(turn["content"])
        inner = [
            b for part in parts if part["type"] == "tool_result" for b in blocks(part.get("content") or None)
        ]
        require(parts, "a message is empty")
        require(all(b["text"] for b in parts + inner if b["type"] == "text"), "text blocks must not be empty")
        results = [part["tool_use_id"] for part in parts if part["type"] == "tool_result"]
        require(sorted(results) == sorted(waiting), "tool_use and tool_result blocks do not pair up")
        require(
            all(part["type"] == "tool_result" for part in parts[: len(results)]), "results must come first"
        )
        if turn["role"] == "user":
            require(not on_server or len(results) == len(parts), "text while a server tool is unresolved")
        for part in parts:
            if part["type"] == "server_tool_use":
                on_server.add(part["id"])
            elif part["type"].endswith("_tool_result"):
                require(part["tool_use_id"] in on_server, "a server tool's result has no call")
                on_server.remove(part["tool_use_id"])
        waiting = [part["id"] for part in parts if part["type"] == "tool_use"]
    for before, after in pairwise(turn["role"] for turn in turns):
        require(after != "system" or before == "user", "a system message must follow a user's turn")
        require(before != "system" or after == "assistant", "a system message must precede the model's turn")


def _check_marks(body):
    holders = [*body.get("tools", ()), *blocks(body.get("system"))]
    holders += [block for turn in body["messages"] for block in blocks(turn["content"])]
    lifetimes = [
        holder["cache_control"].get("ttl", "5m") for holder in holders if holder.get("cache_control")
    ]
    require(len(lifetimes) <= 4, "at most 4 blocks may have cache_control")
    require(lifetimes == sorted(lifetimes), "a 1h cache_control must not follow a 5m one")


def _check_thinking(body, binds):
    opening = None
    for index, turn in enumerate(body["messages"]):
        parts = blocks(turn["content"])
        for part in parts:
            if binds and part["type"] == "thinking":
                valid = part["signature"] == signature(body, index)
                require(valid, f"messages.{index}: The block is bound to a different conversation")
        if turn["role"] == "assistant":
            opening = opening or parts[0]["type"]
        elif turn["role"] == "user" and parts[0]["type"] != "tool_result":
            opening = None
    if body.get("thinking", {}).get("type") == "enabled":
        require(
            opening in (None, *THINKING), f"Expected `thinking` or `redacted_thinking`, but found `{opening}`"
        )


def _check_items(items):
    kinds, waiting = [item.get("type", "message") for item in items], []
    for index, (kind, item) in enumerate(zip(kinds, items, strict=True)):
        if kind.endswith("_call") and "call_id" in item:
            waiting.append(item["call_id"])
        elif kind.endswith("_output"):
            require(item["call_id"] in waiting, "No tool call found for function call output")
            waiting.remove(item["call_id"])
        elif kind == "reasoning":
            after = items[index + 1 : index + 2]
            followed = after and (after[0].get("role") == "assistant" or after[0]["type"].endswith("_call"))
            require(followed, "Item of type 'reasoning' was provided without its required following item")
        elif kind == "message" and isinstance(item["content"], list):
            wrong = "input_text" if item["role"] == "assistant" else "output_text"
            require(
                all(part["type"] not in ("text", wrong) for part in item["content"]), "Invalid content type"
            )
        if str(item.get("id")).startswith("fc_"):
            reasoning = f"rs_{item['id'].split('_')[1]}"
            require(
                any(i.get("id") == reasoning for i in items[:index]),
                "provided without its required 'reasoning'",
            )
    require(not waiting, "No tool output found for function call")
    require("compaction_trigger" not in kinds[:-1], "compaction_trigger must be last")
