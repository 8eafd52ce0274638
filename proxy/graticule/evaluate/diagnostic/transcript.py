"""An agent's conversation in Chat Completions form, with its actions as native calls or as text."""

from __future__ import annotations

import json
import re
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

from graticule import tokens
from graticule.core.conversation import MESSAGE_FRAMING
from graticule.wire.request import Json

Actions = Literal["native", "text"]

_ROLE = "You are an engineer's assistant with a shell. Answer questions briefly, from what you have seen."
_HOW = {
    "native": "To see something new, or something that has changed, call the shell tool.",
    "text": "To see something new, or something that has changed, write one line: Action: COMMAND",
}
_SHELL = {
    "name": "shell",
    "description": "Run a command in the project.",
    "parameters": {"type": "object", "properties": {"command": {"type": "string"}}, "required": ["command"]},
}
_WRITTEN_ACTION = re.compile(r"(?:\bAction:[ `]*|```(?:ba)?sh\n)([^\n`]+)")


@dataclass
class Transcript:
    actions: Actions
    messages: list[Json] = field(default_factory=list)
    size: int = 0
    """In tokens, roughly. It is the same for both kinds of action, so that both get the same tasks."""

    @classmethod
    def opened(cls, actions: Actions, task: str) -> Transcript:
        transcript = cls(actions, [{"role": "system", "content": f"{_ROLE} {_HOW[actions]}"}])
        transcript.says("user", task)
        return transcript

    @property
    def body(self) -> Json:
        tools = {"tools": [{"type": "function", "function": _SHELL}]} if self.actions == "native" else {}
        return {"messages": list(self.messages), **tools}

    def says(self, role: str, text: str) -> None:
        self.messages.append({"role": role, "content": text})
        self.size += tokens.count(text) + MESSAGE_FRAMING

    def runs(self, command: str, output: str) -> None:
        if self.actions == "text":
            self.messages.append({"role": "assistant", "content": f"Action: {command}"})
            self.messages.append({"role": "user", "content": f"Observation:\n{output}"})
        else:
            function = {"name": "shell", "arguments": json.dumps({"command": command})}
            call = {"id": f"call{len(self.messages):05}", "type": "function", "function": function}
            self.messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
            self.messages.append({"role": "tool", "tool_call_id": call["id"], "content": output})
        self.size += tokens.count(f"Action: {command} Observation:\n{output}") + 2 * MESSAGE_FRAMING

    def replies(self, message: Json, outputs: list[str]) -> None:
        """Adds a model's own message, and the output of each of its commands."""
        if calls := message.get("tool_calls"):
            self.messages.append(message)
            for call, output in zip(calls, outputs, strict=True):
                self.messages.append({"role": "tool", "tool_call_id": call.get("id", ""), "content": output})
        elif action := _WRITTEN_ACTION.search(text_of(message)):
            # A model may go on to invent the output. A real agent stops it there too.
            self.says("assistant", action.string[: action.end()])
            self.says("user", f"Observation:\n{outputs[0]}")


def text_of(message: Json) -> str:
    content = message.get("content") or ""
    return content if isinstance(content, str) else "\n".join(part.get("text", "") for part in content)


def commands_in(message: Json) -> list[str]:
    """One for each native call, or else the first that is written in the text."""
    if calls := message.get("tool_calls"):
        return [_command(call) for call in calls]
    return [command.strip() for command in _WRITTEN_ACTION.findall(text_of(message))[:1]]


def _command(call: Json) -> str:
    with suppress(ValueError, LookupError, TypeError):
        return str(json.loads(call["function"]["arguments"])["command"])
    return ""
