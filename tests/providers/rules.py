"""What each provider refuses."""

import json
from hashlib import sha256
from itertools import groupby, pairwise

from tests.providers.formats import (
    SEALED,
    array_of,
    blocks,
    call_id,
    definitions,
    references,
    schemas,
    unmarked,
)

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


def resumption_token(body):
    """It holds for this very request, followed by what the model had said."""
    turns = body["messages"][:-1] if body["messages"][-1]["role"] == "assistant" else body["messages"]
    return signature(body, len(turns))


def check(dialect, body, *, binds=True):
    _check_tools(dialect, body)
    if dialect == "messages":
        if token := body.get("resumption", {}).get("token"):
            require(token == resumption_token(body), "resumption_request_changed")
        require(token or body["messages"][-1]["role"] != "assistant", "prefill is not supported")
        _check_turns(body["messages"])
        _check_marks(body)
        _check_thinking(body, binds)
    elif dialect == "gemini":
        _check_contents(body["contents"], body.get("model", ""))
    elif dialect == "chat":
        _check_chat(body["messages"])
        if body.get("model", "").startswith("deepseek") and body.get("tools"):
            replies = (message for message in body["messages"] if message["role"] == "assistant")
            require(all("reasoning_content" in m for m in replies), "reasoning_content must be passed back")
    else:
        _check_items(array_of(body))


def _check_tools(dialect, body):
    tools, choice = body.get("tools") or [], body.get("tool_choice")
    declared = definitions(tools)
    require(dialect != "chat" or len(tools) <= 128, "tools: array too long")
    require(
        all(t.get("functionDeclarations") != [] != t.get("tools") for t in tools), "a list of tools is empty"
    )
    named = [choice.get("function", choice).get("name")] if isinstance(choice, dict) else []
    named += body.get("toolConfig", {}).get("functionCallingConfig", {}).get("allowedFunctionNames", [])
    require(all(name in schemas(body) for name in named if name), "tool_choice names no tool")
    if dialect != "messages":
        return
    deferred = [tool for tool in tools if tool.get("defer_loading")]
    require(not any("cache_control" in tool for tool in deferred), "both defer_loading and cache_control")
    require(all(name in declared for name in references(body)), "Tool reference not found in available tools")
    for part in (part for turn in body["messages"] for part in blocks(turn["content"])):
        kinds = (
            {block["type"] for block in blocks(part.get("content"))} if part["type"] == "tool_result" else ()
        )
        require("tool_reference" not in kinds or len(kinds) == 1, "references cannot be mixed with content")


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
    waiting, running, on_server = [], set(), set()
    for turn in turns:
        parts = blocks(turn["content"])
        inner = [
            b for part in parts if part["type"] == "tool_result" for b in blocks(part.get("content") or None)
        ]
        require(parts, "a message is empty")
        require(all(b["text"] for b in parts + inner if b["type"] == "text"), "text blocks must not be empty")
        results = [part["tool_use_id"] for part in parts if part["type"] == "tool_result"]
        due = [name for name in results if name not in running]
        require(sorted(due) == sorted(waiting), "tool_use and tool_result blocks do not pair up")
        running.difference_update(results)
        running.update(part["tool_use_id"] for part in parts if part.get("status") == "running")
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
            require(call_id(item) in waiting, "No tool call found for function call output")
            waiting.remove(call_id(item))
        elif kind == "reasoning":
            after = items[index + 1 : index + 2]
            followed = after and (
                after[0].get("role") == "assistant"
                or after[0].get("type", "").endswith(("_call", "_request"))
            )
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
    _check_approvals(items)


def _check_approvals(items):
    asked = [item["id"] for item in items if item.get("type") == "mcp_approval_request"]
    answered, run = (
        [
            item["approval_request_id"]
            for item in items
            if item.get("type") == kind and item.get("approval_request_id")
        ]
        for kind in ("mcp_approval_response", "mcp_call")
    )
    require(asked == answered, "MCP approval requests and responses do not pair up")
    require(set(run) <= set(answered), "an MCP call names an approval that is not in the input")


def _check_contents(contents, model):
    """A stream's chunks may come back as several contents of the model's."""
    turns = [
        (by_model, [part for content in run for part in content["parts"]])
        for by_model, run in groupby(contents, lambda content: content.get("role") == "model")
    ]
    require(all(content["parts"] for content in contents), "contents.parts must not be empty")
    require(not turns[0][0], "a function call turn must come after a user turn or a function response turn")
    require(not turns[-1][0], "requests ending with a model turn are not supported")
    waiting, unsigned = [], False
    for by_model, parts in turns:
        results = [part["functionResponse"]["name"] for part in parts if "functionResponse" in part]
        require(
            sorted(results) == sorted(waiting), "the function response parts do not match the function calls"
        )
        calls = [part for part in parts if "functionCall" in part]
        waiting = [call["functionCall"]["name"] for call in calls]
        if calls:
            unsigned |= calls[0].get("thoughtSignature") not in (SEALED, "skip_thought_signature_validator")
        elif not by_model and any("text" in part for part in parts):
            unsigned = False
    require(not unsigned or "gemini-2" in model, "Function call is missing a thought_signature")
