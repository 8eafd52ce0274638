"""Chat messages in the other dialects, and back."""

import json

from tests.chats import content

DIALECTS = ("chat", "messages", "responses")
"""Those whose body names the model and asks for a stream."""
ALL_DIALECTS = (*DIALECTS, "gemini")
MODELS = {"chat": "gpt-4o", "messages": "claude-opus-5-5", "responses": "gpt-5", "gemini": "gemini-3-pro"}
PATHS = {
    "chat": "/v1/chat/completions",
    "messages": "/v1/messages",
    "responses": "/v1/responses",
    "gemini": "/v1beta/models/gemini-3-pro:generateContent",
}
ARRAYS = {"chat": "messages", "messages": "messages", "responses": "input", "gemini": "contents"}
SEALED = "c2VhbGVk"
SCHEMA = {"type": "object", "properties": {"command": {"type": "string"}}}
TOOLS = {
    "chat": [{"type": "function", "function": {"name": "bash", "parameters": SCHEMA}}],
    "messages": [{"name": "bash", "input_schema": SCHEMA}],
    "responses": [{"type": "function", "name": "bash", "parameters": SCHEMA}],
    "gemini": [{"functionDeclarations": [{"name": "bash", "parametersJsonSchema": SCHEMA}]}],
}


def definitions(tools):
    """By name, from any dialect's list."""
    found = {}
    for tool in tools or ():
        members = tool.get("functionDeclarations") or tool.get("tools")
        found |= definitions(members) if members else {tool.get("function", tool).get("name"): tool}
    return found


def references(body):
    """The tools that Anthropic is asked to load."""
    parts = (part for turn in body.get("messages", ()) for part in blocks(turn.get("content")))
    inner = (
        block for part in parts if part["type"] == "tool_result" for block in blocks(part.get("content"))
    )
    return [block["tool_name"] for block in inner if block["type"] == "tool_reference"]


def added_tools(body):
    return [
        tool for item in array_of(body) if item.get("type") == "additional_tools" for tool in item["tools"]
    ]


def schemas(body):
    """The tools whose schemas the model sees."""
    declared, loaded = definitions([*(body.get("tools") or ()), *added_tools(body)]), references(body)
    return {name: tool for name, tool in declared.items() if not tool.get("defer_loading") or name in loaded}


def array_of(body):
    listed = next((body[name] for name in ARRAYS.values() if name in body), None)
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
    if dialect == "gemini":
        system = {"systemInstruction": {"parts": [{"text": content(messages[0])}]}} if head else {}
        return {**body, **system, "contents": _contents(messages[head:])}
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


def _contents(messages):
    contents, names = [], {}
    for turn in _turns(messages):
        parts = []
        for block in turn["content"]:
            if block["type"] == "tool_use":
                signed = {} if any("functionCall" in part for part in parts) else {"thoughtSignature": SEALED}
                parts.append({"functionCall": {"name": block["name"], "args": block["input"]}, **signed})
                names[block["id"]] = block["name"]
            elif block["type"] == "tool_result":
                parts.append(function_response(names[block["tool_use_id"]], block["content"]))
            else:
                parts.append({"text": block["text"]})
        contents.append({"role": "user" if turn["role"] == "user" else "model", "parts": parts})
    return contents


def function_response(name, text):
    return {"functionResponse": {"name": name, "response": {"output": text}}}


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
            "encrypted_content": SEALED,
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
    head = body.get("system") or body.get("instructions") or body.get("systemInstruction", {}).get("parts")
    messages = [{"role": "system", "content": spoken(head)}] if head else []
    for item in array_of(body):
        if dialect == "messages":
            messages += _from_turn(item)
        elif dialect == "gemini":
            messages += _from_content(item)
        else:
            _add_item(messages, item)
    return messages


def _call(identifier, name, arguments):
    return {"id": identifier, "type": "function", "function": {"name": name, "arguments": arguments}}


def _from_turn(turn):
    parts = blocks(turn["content"])
    results = [part for part in parts if part["type"] == "tool_result"]
    for part in results:
        yield {"role": "tool", "tool_call_id": part["tool_use_id"], "content": spoken(part.get("content"))}
    uses = [part for part in parts if part["type"] == "tool_use"]
    calls = [_call(use["id"], use["name"], json.dumps(use["input"], ensure_ascii=False)) for use in uses]
    if len(results) < len(parts):
        yield {"role": turn["role"], "content": spoken(parts), **({"tool_calls": calls} if calls else {})}


def _from_content(turn):
    """A call's name stands for its id, which is optional."""
    results = [part["functionResponse"] for part in turn["parts"] if "functionResponse" in part]
    for result in results:
        yield {
            "role": "tool",
            "tool_call_id": result["name"],
            "content": "".join(map(str, result["response"].values())),
        }
    uses = [part["functionCall"] for part in turn["parts"] if "functionCall" in part]
    calls = [_call(use["name"], use["name"], json.dumps(use["args"], ensure_ascii=False)) for use in uses]
    if len(results) < len(turn["parts"]):
        texts = [part["text"] for part in turn["parts"] if "text" in part and not part.get("thought")]
        role, gap = ("assistant", "") if turn.get("role") == "model" else ("user", "\n")
        yield {"role": role, "content": gap.join(texts), **({"tool_calls": calls} if calls else {})}


def call_id(item):
    return item["id"] if item["type"] == "local_shell_call_output" else item["call_id"]


def _add_item(messages, item):
    kind = item.get("type", "message")
    if kind.endswith("_output"):
        messages.append(
            {"role": "tool", "tool_call_id": call_id(item), "content": spoken(item.get("output"))}
        )
    elif kind == "message":
        messages.append({"role": item["role"], "content": spoken(item["content"])})
    elif kind.endswith("_call") and "call_id" in item:
        if messages[-1]["role"] != "assistant":
            messages.append({"role": "assistant", "content": ""})
        call = _call(item["call_id"], item.get("name", ""), item.get("arguments", item.get("input", "")))
        messages[-1].setdefault("tool_calls", []).append(call)


def unmarked(value):
    """Without cache marks, and with content always as blocks: what the provider itself compares."""
    if isinstance(value, dict):
        kept = ((k, blocks(v) if k == "content" else v) for k, v in value.items() if k != "cache_control")
        return {key: unmarked(item) for key, item in kept if item is not None}
    return [unmarked(item) for item in value] if isinstance(value, list) else value
