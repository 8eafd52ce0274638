"""A scripted reply in each dialect, whole and as the events of a stream."""

import json
from dataclasses import dataclass

from tests.providers.formats import SEALED
from tests.providers.rules import signature


@dataclass(frozen=True)
class Say:
    text: str = ""
    calls: tuple = ()
    """Pairs of a name and its arguments."""


def run(command, text=""):
    return Say(text, (("bash", {"command": command}),))


def thirds(text):
    size = len(text) // 3 + 1
    return [text[start : start + size] for start in range(0, len(text), size)]


def chat(body, say, n, tokens):
    calls = [
        {
            "id": f"call_{n}_{i}",
            "type": "function",
            "function": {"name": name, "arguments": json.dumps(arguments)},
        }
        for i, (name, arguments) in enumerate(say.calls)
    ]
    message = {"role": "assistant", "content": say.text or None, **({"tool_calls": calls} if calls else {})}
    thought = {"reasoning_content": ""} if body["model"].startswith("deepseek") else {}
    message |= thought
    usage = {"prompt_tokens": tokens, "completion_tokens": 7, "total_tokens": tokens + 7}
    base, finish = {"id": f"c{n}", "created": 1, "model": body["model"]}, "tool_calls" if calls else "stop"
    deltas = [
        {"role": "assistant", "content": "", **thought},
        *({"content": part} for part in thirds(say.text)),
    ]
    for i, call in enumerate(calls):
        deltas.append(
            {"tool_calls": [{**call, "index": i, "function": {**call["function"], "arguments": ""}}]}
        )
        deltas += [
            {"tool_calls": [{"index": i, "function": {"arguments": a}}]}
            for a in thirds(call["function"]["arguments"])
        ]
    chunk = {**base, "object": "chat.completion.chunk"}
    events = [
        {**chunk, "choices": [{"index": 0, "delta": d, "finish_reason": None if d else finish}]}
        for d in (*deltas, {})
    ]
    if (body.get("stream_options") or {}).get("include_usage"):
        events.append({**chunk, "choices": [], "usage": usage})
    choice = {"index": 0, "message": message, "finish_reason": finish}
    return {**base, "object": "chat.completion", "choices": [choice], "usage": usage}, [*events, "[DONE]"]


def messages(body, say, n, tokens):
    mode = body.get("thinking", {}).get("type", "disabled")
    in_loop = "tool_result" in json.dumps(body["messages"][-1])
    blocks = []
    # Under manual thinking, the model thinks only as it opens a tool loop.
    if mode == "adaptive" or (mode == "enabled" and not in_loop):
        blocks.append(
            {
                "type": "thinking",
                "thinking": f"Thought {n}.",
                "signature": signature(body, len(body["messages"])),
            }
        )
    blocks += [{"type": "text", "text": say.text}] * bool(say.text)
    blocks += [
        {"type": "tool_use", "id": f"toolu_{n}_{i}", "name": name, "input": a}
        for i, (name, a) in enumerate(say.calls)
    ]
    stop = {"stop_reason": "tool_use" if say.calls else "end_turn", "stop_sequence": None}
    usage = {"input_tokens": tokens // 4, "cache_read_input_tokens": tokens - tokens // 4, "output_tokens": 7}
    whole = {"id": f"msg_{n}", "type": "message", "role": "assistant", "model": body["model"], "usage": usage}
    start = {**whole, "content": [], "stop_reason": None, "usage": {**usage, "output_tokens": 1}}
    events = [{"type": "message_start", "message": start}, {"type": "ping"}]
    for index, block in enumerate(blocks):
        keys = [key for key in ("text", "thinking") if key in block]
        deltas = [{"type": f"{key}_delta", key: part} for key in keys for part in thirds(block[key])]
        if "signature" in block:
            deltas.append({"type": "signature_delta", "signature": block["signature"]})
        if "input" in block:
            deltas = [
                {"type": "input_json_delta", "partial_json": part}
                for part in thirds(json.dumps(block["input"]))
            ]
        empty = {
            key: {"text": "", "thinking": "", "signature": "", "input": {}}.get(key, value)
            for key, value in block.items()
        }
        events.append({"type": "content_block_start", "index": index, "content_block": empty})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        events.append({"type": "content_block_stop", "index": index})
    events += [
        {"type": "message_delta", "delta": stop, "usage": {"output_tokens": 7}},
        {"type": "message_stop"},
    ]
    return {**whole, **stop, "content": blocks}, events


def _call_item(number, name, arguments):
    """A dot in the name ends a namespace, and text in place of arguments is for a custom tool."""
    namespace, _, name = name.rpartition(".")
    is_custom = isinstance(arguments, str)
    return {
        "type": "custom_tool_call" if is_custom else "function_call",
        "id": f"fc_{number}",
        "call_id": f"call_{number}",
        "name": name,
        **({"input": arguments} if is_custom else {"arguments": json.dumps(arguments)}),
        "status": "completed",
        **({"namespace": namespace} if namespace else {}),
    }


def responses(body, say, n, tokens):
    part = {"type": "output_text", "text": say.text, "annotations": []}
    items = [{"type": "reasoning", "id": f"rs_{n}", "summary": [], "encrypted_content": SEALED}]
    items += [
        {"type": "message", "id": f"msg_{n}", "role": "assistant", "status": "completed", "content": [part]}
    ] * bool(say.text)
    items += [_call_item(f"{n}_{i}", *call) for i, call in enumerate(say.calls)]
    usage = {
        "input_tokens": tokens, "output_tokens": 7, "total_tokens": tokens + 7,
        "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0}, "output_tokens_details": {"reasoning_tokens": 0},
    }  # fmt: skip
    begun = {
        "id": f"resp_{n}", "object": "response", "created_at": 1, "model": body["model"], "status": "in_progress",
        "output": [], "tools": body.get("tools", []), "tool_choice": "auto", "parallel_tool_calls": True, "error": None,
    }  # fmt: skip
    whole, events = (
        {**begun, "status": "completed", "output": items, "usage": usage},
        [("created", {"response": begun})],
    )
    for index, item in enumerate(items):
        at = {"output_index": index, "item_id": item["id"]}
        empty = {
            key: {"content": [], "arguments": "", "status": "in_progress"}.get(key, value)
            for key, value in item.items()
        }
        events.append(("output_item.added", {"output_index": index, "item": empty}))
        if "content" in item:
            events.append(("content_part.added", {**at, "content_index": 0, "part": {**part, "text": ""}}))
            events += [
                ("output_text.delta", {**at, "content_index": 0, "delta": d, "logprobs": []})
                for d in thirds(say.text)
            ]
        events += [
            ("function_call_arguments.delta", {**at, "delta": d}) for d in thirds(item.get("arguments", ""))
        ]
        events.append(("output_item.done", {"output_index": index, "item": item}))
    events.append(("completed", {"response": whole}))
    return whole, [
        {"type": f"response.{kind}", "sequence_number": i, **rest} for i, (kind, rest) in enumerate(events)
    ]


def gemini(body, say, n, tokens):
    calls = [
        {"functionCall": {"name": name, "args": arguments}, **({} if i else {"thoughtSignature": SEALED})}
        for i, (name, arguments) in enumerate(say.calls)
    ]
    usage = {"promptTokenCount": tokens, "candidatesTokenCount": 7, "totalTokenCount": tokens + 7}

    def chunk(parts, **end):
        candidate = {"content": {"role": "model", "parts": parts}, "index": 0, **end}
        return {
            "candidates": [candidate],
            "usageMetadata": usage,
            "modelVersion": body["model"],
            "responseId": f"r{n}",
        }

    events = [chunk([part]) for part in (*({"text": text} for text in thirds(say.text)), *calls)]
    whole = chunk([{"text": say.text}] * bool(say.text) + calls, finishReason="STOP")
    return whole, [*events, chunk([{"text": ""}], finishReason="STOP")]


def sse(event):
    name = f"event: {event['type']}\n" if isinstance(event, dict) and "type" in event else ""
    return f"{name}data: {event if isinstance(event, str) else json.dumps(event, ensure_ascii=False)}\n\n".encode()
