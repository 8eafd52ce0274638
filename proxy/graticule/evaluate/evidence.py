"""What each recorded reply took from earlier in its conversation: the evidence that a prompt had to hold."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from graticule.core.conversation import Message, Role
from graticule.distill.words import names

_LINE = 24
"""Shorter lines, such as `return None`, recur by chance."""


@dataclass(frozen=True)
class Needs:
    names: tuple[str, ...] = ()
    lines: tuple[str, ...] = ()

    def missing_from(self, prompt: Sequence[Message]) -> Needs:
        seen = text_of(prompt) if self.names or self.lines else ""
        return Needs(
            *(tuple(text for text in texts if text not in seen) for texts in (self.names, self.lines))
        )


def needs_of(reply: Message, prompt: Sequence[Message]) -> Needs:
    """Whatever the opening or the newest exchange holds is left out, since any method keeps those."""
    replies = [index for index, message in enumerate(prompt) if index and message.role is Role.ASSISTANT]
    if len(replies) < 2:
        return Needs()
    middle = text_of(prompt[replies[0] : replies[-1]])
    edges = text_of([*prompt[: replies[0]], *prompt[replies[-1] :]])
    said = "\n".join([reply.text, *(value for call in reply.calls for _, value in call.fields())])
    lines = dict.fromkeys(line for raw in said.split("\n") if len(line := raw.strip()) >= _LINE)
    return Needs(
        tuple(name for name in names(said) if name not in edges and name in middle),
        tuple(line for line in lines if line not in edges and line in middle),
    )


def text_of(messages: Sequence[Message]) -> str:
    return "\n".join(map(_readable, messages))


def _readable(message: Message) -> str:
    return message.memo("readable", lambda: message.readable)
