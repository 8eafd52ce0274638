"""Chat messages in the other two dialects, and back."""

import json

from tests.chats import content

DIALECTS = ("chat", "messages", "responses")
PATHS = {"chat": "/v1/chat/completions", "messages": "/v1/messages", "responses": "/v1/responses"}
MODELS = {"chat": "gpt-4o", "messages": "claude-opus-5-5", "responses": "gpt-5"}
SCHEMA = {"type": "object", "properties": {"command": {"type": "string"}}}
TOOLS = {
    "chat": [{"type": "function", "function": {"name": "bash", "parameters": SCHEMA}}],
    "messages": [{"name": "bash", "input_schema": SCHEMA}],
    "responses": [{"type": "function", "name": "bash", "parameters": SCHEMA}],
}


def array_of(body):
    listed = body.get("messages", body.get("input"))
    return [{"role": "user", "content": listed}] if isinstance(listed, str) else listed


def blocks(value):
    return [{"type": "text", "text": value}] if isinstance(value, str) else value or []


def spoken(value):
    return "\n".join(part["text"] for part in blocks(value) if "text" in part)


def in_dialect(dialect, messages, **extra):
    body = {"model": MODELS[dialect], **extra}
    if dialect == "chat":
        return {**body, "messages": messages}
    head = messages[0]["role"] == "system"
    if head:
        body["system" if dialect == "messages" else "instructions"] = content(messages[0])
    if dialect == "messages":
        return {"max_tokens": 100, **body, "messages": _turns(messages[head:])}
    return {**body, "input": [item for message in messages[head:] for item in _items(message)]}


def _turns(messages):
    turns = []
    for message in messages:
        role, text = message["role"], content(message)
        parts = [{"type": "text", "text": text}] * bool(text.strip())
        for call in message.get("tool_calls") or ():
            name, arguments = call["function"]["name"], json.loads(call["function"]["arguments"])
            parts.append({"type": "tool_use", "id": call["id"], "name": name, "input": arguments})
        if role == "tool":
            role, parts = (
                "user",
                [{"type": "tool_result", "tool_use_id": message["tool_call_id"], "content": text}],
            )
        if turns and role == "user" and turns[-1]["content"][-1]["type"] == "tool_result":
            turns[-1] = {"role": role, "content": turns[-1]["content"] + parts}
        else:
            turns.append({"role": role, "content": parts or [{"type": "text", "text": "(empty)"}]})
    return turns


def _items(message):
    role, text, calls = message["role"], content(message), message.get("tool_calls") or ()
    if role == "tool":
        yield {"type": "function_call_output", "call_id": message["tool_call_id"], "output": text}
        return
    if calls:
        yield {
            "type": "reasoning",
            "id": f"rs_{calls[0]['id']}",
            "summary": [],
            "encrypted_content": "c2VhbGVk",
        }
    if text or not calls:
        kind = "output_text" if role == "assistant" else "input_text"
        yield {"type": "message", "role": role, "content": [{"type": kind, "text": text}]}
    for call in calls:
        yield {"type": "function_call", "call_id": call["id"], **call["function"]}


def as_chat(dialect, body):
    """The same prompt as Chat messages, for the checks that all dialects share."""
    if dialect == "chat":
        return body["messages"]
    head = body.get("system") or body.get("instructions")
    messages = [{"role": "system", "content": spoken(head)}] if head else []
    for item in array_of(body):
        if dialect == "messages":
            messages += _from_turn(item)
        else:
            _add_item(messages, item)
    return messages


def _call(call_id, name, arguments):
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


def _from_turn(turn):
    parts = blocks(turn["content"])
    results = [part for part in parts if part["type"] == "tool_result"]
    for part in results:
        yield {"role": "tool", "tool_call_id": part["tool_use_id"], "content": spoken(part.get("content"))}
    uses = [part for part in parts if part["type"] == "tool_use"]
    calls = [_call(use["id"], use["name"], json.dumps(use["input"], ensure_ascii=False)) for use in uses]
    if len(results) < len(parts):
        yield {"role": turn["role"], "content": spoken(parts), **({"tool_calls": calls} if calls else {})}


def _add_item(messages, item):
    kind = item.get("type", "message")
    if kind.endswith("_output"):
        messages.append({"role": "tool", "tool_call_id": item["call_id"], "content": spoken(item["output"])})
    elif kind == "message":
        messages.append({"role": item["role"], "content": spoken(item["content"])})
    elif kind.endswith("_call"):
        if messages[-1]["role"] != "assistant":
            messages.append({"role": "assistant", "content": ""})
        call = _call(item["call_id"], item["name"], item.get("arguments", item.get("input")))
        messages[-1].setdefault("tool_calls", []).append(call)


def unmarked(value):
    """Without cache marks, and with content always as blocks: what the provider itself compares."""
    if isinstance(value, dict):
        kept = ((k, blocks(v) if k == "content" else v) for k, v in value.items() if k != "cache_control")
        return {key: unmarked(item) for key, item in kept if item is not None}
    return [unmarked(item) for item in value] if isinstance(value, list) else value
