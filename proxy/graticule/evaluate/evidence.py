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


def needs_by_reply(messages: Sequence[Message]) -> dict[int, Needs]:
    """Whatever the opening or the newest exchange holds is left out, since any method keeps those."""
    replies = [i for i, message in enumerate(messages) if i and message.role is Role.ASSISTANT]
    texts = [message.readable for message in messages]
    needs, middle = {}, ""
    for order, reply in enumerate(replies):
        newest = replies[max(0, order - 1)]
        if order >= 2:
            middle += "\n".join(["", *texts[replies[order - 2] : newest]])
        edges = "\n".join(texts[: replies[0]] + texts[newest:reply])
        said = "\n".join([messages[reply].text, *(v for c in messages[reply].calls for _, v in c.fields())])
        lines = dict.fromkeys(line for raw in said.split("\n") if len(line := raw.strip()) >= _LINE)
        needs[reply] = Needs(
            tuple(name for name in names(said) if name not in edges and name in middle),
            tuple(line for line in lines if line not in edges and line in middle),
        )
    return needs
