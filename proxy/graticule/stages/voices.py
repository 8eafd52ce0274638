"""Tells a human's `user` message from tool output that an agent sends in the same role."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace

from graticule.core.conversation import Voice

_OUTPUT_WORDS = (
    r"(?:observations?|outputs?|results?|response|stdout|stderr|return_?code|exit_?code|terminal|screen"
    r"|execution|traceback)"
)
_WRAPPER = re.compile(
    rf"\s*(?:<[\w-]{{0,30}}{_OUTPUT_WORDS}[\w-]{{0,30}}[ >]|```{_OUTPUT_WORDS}"
    rf"|(?:#+ |\*\*|\[)?(?:[\w-]+ ){{0,2}}{_OUTPUT_WORDS}(?: (?:of|from|for) [^\n]{{1,120}}| \d+| \([^\n]*\))?"
    r"(?:\*\*)?(?::|\]|\n)|\[[^\]\n]{1,200}\] (?:result|output):|exit ?code:? ?-?\d)",
    re.IGNORECASE,
)
_INJECTED = re.compile(
    r"<(system-reminder|environment_details|local-command-stdout|tool_result|tool_response|file_content"
    r"|bash-stdout|bash-stderr)\b[^>]{0,300}>.*?(?:</\1>|\Z)",
    re.DOTALL,
)
_SPOKEN_LINE = re.compile(r"^\W{0,4}(?:[^\W\d_][\w'’-]*[,.:;!?]*(?: |$)){3}|[^\x00-\u024f]{4}")
_MACHINE_LINE = re.compile(r"^\s*[<{\[$]|^\s{2,}\S|\t|\S{40}|^\S*[/_=.]\w\S*$")
_OPENING = re.compile(r"\s*([^\w\s]{0,4}[^\W\d]{0,20}[^\w\s]{1,4})")


def own_words(text: str) -> str:
    """A human's text without the blocks that their client adds to it."""
    return _INJECTED.sub("", text).strip() if "<" in text else text.strip()


@dataclass(frozen=True, slots=True)
class Habits:
    """What this conversation's client has done so far."""

    replies: int = 0
    actions: int = 0
    """Replies to an action that the model wrote as text."""
    outputs: int = 0
    openings: tuple[str, ...] = ()
    """How its outputs have begun."""

    def judge(self, text: str, *, after_action: bool) -> tuple[Voice, str]:
        relays = self.outputs >= 2 and self.outputs * 3 >= self.replies
        always_acts = after_action and self.actions == self.replies
        if text.strip() and not own_words(text):
            return Voice.OUTPUT, "only blocks that the client adds"
        if _WRAPPER.match(text[:400]):
            if after_action or relays or _looks_mechanical(text):
                return Voice.OUTPUT, "wrapped like tool output"
            return Voice.DOUBTFUL, "begins like tool output"
        if relays and _opening(text) in self.openings:
            return Voice.OUTPUT, "begins like this agent's earlier output"
        if after_action and (relays or always_acts):
            if _looks_mechanical(text):
                return Voice.OUTPUT, "answers an action, and does not read like speech"
            return Voice.DOUBTFUL, "answers an action, but reads like speech"
        if relays and _looks_mechanical(text):
            return Voice.DOUBTFUL, "does not read like speech"
        return Voice.HUMAN, "a human's message"

    def after(self, text: str, voice: Voice, *, after_action: bool) -> Habits:
        habits = replace(self, replies=self.replies + 1, actions=self.actions + after_action)
        if voice is Voice.HUMAN:
            return habits
        opening = _opening(text) if voice is Voice.OUTPUT else None
        known = opening is None or opening in self.openings
        openings = self.openings if known or opening is None else (*self.openings[-7:], opening)
        return replace(habits, outputs=self.outputs + 1, openings=openings)


def _opening(text: str) -> str | None:
    """A tag or label, as opposed to a first word such as "Yes," that anyone might use."""
    found = _OPENING.match(text[:60])
    return found[1] if found and found[1][-1] in ">:]=" and len(found[1]) > 3 else None


def _looks_mechanical(text: str) -> bool:
    lines = [line[:200] for line in text[:4000].split("\n") if line.strip()]
    spoken = sum(1 for line in lines if _SPOKEN_LINE.search(line))
    mechanical = sum(1 for line in lines if _MACHINE_LINE.search(line) and not _SPOKEN_LINE.search(line))
    return not lines or mechanical > spoken or (len(lines) > 4 and spoken < len(lines) / 2)
