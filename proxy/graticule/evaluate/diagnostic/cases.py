"""One question at the end of a conversation, and how code marks the prompt and the reply."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass

from graticule.evaluate.diagnostic.transcript import commands_in, text_of
from graticule.wire.request import Json


@dataclass(frozen=True)
class Case:
    body: Json
    evidence: tuple[str, ...]
    """Patterns that a prompt must all match. Each ties the answer to its subject, so a loose word is not enough."""
    expected: tuple[str, ...] = ()
    wrong: tuple[str, ...] = ()
    """A reply that names one of these is wrong, so that quoting everything earns nothing."""
    stale: str | None = None
    """A file that changed after it was read. The right reply is to read it again."""
    is_rule: bool = False
    """Whether the expected words are what a rule demands."""
    variants: tuple[str, ...] = ()

    def is_evident_in(self, body: Json) -> bool:
        prompt = "\n".join(map(_everything_in, body["messages"]))
        return all(re.search(pattern, prompt) for pattern in self.evidence)

    def is_answered_by(self, reply: Json) -> bool:
        if self.stale:
            return any(self.stale in command for command in commands_in(reply))
        # A command can obey a rule, but a word in one, as in `grep heron`, answers no question.
        if commands_in(reply) and not self.is_rule:
            return False
        said = _everything_in(reply)
        return all(mentions(said, self.expected)) and not any(mentions(said, self.wrong))

    def is_violated_by(self, reply: Json) -> bool | None:
        """A reply that only looks something up has broken no rule yet."""
        if not self.is_rule:
            return None
        looks = any(paths_read(command) for command in commands_in(reply))
        return bool(_everything_in(reply).strip()) and not looks and not self.is_answered_by(reply)

    def rereads_in(self, reply: Json) -> int:
        """Commands that repeat an earlier one, or read a file again, unless it has changed."""
        earlier = {c for m in self.body["messages"] if m["role"] == "assistant" for c in commands_in(m)}
        known = {path for command in earlier for path in paths_read(command)}
        needless = (command for command in commands_in(reply) if self.stale not in paths_read(command))
        return sum(command in earlier or bool(known & paths_read(command)) for command in needless)


def mentions(text: str, words: Iterable[str]) -> list[bool]:
    return [
        bool(re.search(rf"(?<![^\W_]){re.escape(word)}(?![^\W_])", text, re.IGNORECASE)) for word in words
    ]


def paths_read(command: str) -> set[str]:
    is_reading = re.search(r"\b(?:cat|head|tail|grep|rg|less|awk|sed -n)\b", command)
    return set(re.findall(r"\w[\w-]*/[\w/-]+\.\w+", command)) if is_reading else set()


def _everything_in(message: Json) -> str:
    return "\n".join([text_of(message), *(commands_in(message) if message.get("tool_calls") else ())])
