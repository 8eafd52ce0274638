"""Calls that a model writes as text, for agents that parse its replies."""

from __future__ import annotations

import json
import re

from graticule.core.conversation import Call

_FENCED = re.compile(r"^```(?:bash|sh|shell|console|tool\w*|\w*command\w*)[ \t]*\n(.*?)\n?```", re.M | re.S)
_TAGGED = re.compile(r"<(?:function=|invoke name=\")([\w.-]+)\"?>")
_CLOSED = re.compile(r"</(?:function|invoke)>")
_PARAMETER = re.compile(r"<parameter(?:=| name=\")(\w+)\"?>([^<]*(?:<(?!/parameter>)[^<]*)*)")
_ELEMENT = re.compile(r"<([a-z]+(?:_[a-z]+)+|execute|bash|command|action|tool)>(?=(.*))", re.S)
_CHILD = re.compile(r"<(\w+)>([^<]*)</\1>")
_LABELLED = re.compile(r"^(?:Action|Command|Tool)(?: \d+)?: *(.+)(?:\nAction Input: *(.+))?", re.M | re.I)
_KEYED = re.compile(r'"(?:keystrokes|command|cmd|action|tool|tool_name)"\s*:\s*("(?:[^"\\]|\\.)*"|)')


def tagged_calls(text: str) -> tuple[str, list[Call]]:
    """The words around calls that are written as tags, and the calls."""
    before, *parts = _TAGGED.split(text)
    words, calls = [before], []
    for name, part in zip(parts[::2], parts[1::2], strict=True):
        body, *after = _CLOSED.split(part, maxsplit=1)
        arguments = {key: value.strip("\n") for key, value in _PARAMETER.findall(body)}
        calls.append(Call("", name, json.dumps(arguments)))
        words += after if arguments else [part]
    return "".join(words).strip(), calls


def call_in_text(text: str) -> Call | None:
    """The action in a reply, for agents that parse text instead of using tool calls."""
    text = text[-20_000:]
    if tagged := tagged_calls(text)[1]:
        return tagged[0]
    if text.lstrip().startswith(("{", "```json")) and (keyed := _KEYED.findall(text)):
        return Call("", "command", f'{{"command": [{", ".join(filter(None, keyed))}]}}')
    if fenced := _FENCED.findall(text):
        return Call("", "bash", json.dumps({"command": fenced[-1]}))
    element = _ELEMENT.search(text)
    if element and f"</{element[1]}>" in element[2]:
        body = element[2].partition(f"</{element[1]}>")[0].strip()
        return Call("", element[1], json.dumps(dict(_CHILD.findall(body)) or {"command": body}))
    if labelled := _LABELLED.search(text):
        return Call("", labelled[1][:60], labelled[2]) if labelled[2] else Call("", "action", labelled[1])
    return None


def without_call(text: str) -> str:
    """A reply without the command that it has in a fence."""
    return _FENCED.sub("", text)
