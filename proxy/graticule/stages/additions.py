"""The blocks that clients add to a human's message, and the ones in which they pass that message on."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from graticule.core.marks import TAG

_TAG = re.compile(
    r"<(/?)(system-reminder|environment_(?:details|context)|local-command-(?:stdout|stderr|caveat)"
    r"|bash-std(?:out|err)|tool_result|tool_response|file_content|turn_aborted|user_shell_command"
    r"|task-notification|data-[0-9a-f]{12})(?:\s[^<>]{0,300})?>"
)
_MARK = re.compile(rf"\[{TAG}: [^\[\]\n]{{0,400}}\]")
_FEEDBACK = re.compile(
    r"\s*+(?:\[(\w++)[^\n]{0,200}\] Result:\s*+)?(?:The user [^\n<]{0,300}+\s*+)?<(feedback|answer|user_message)>"
)
_INTRODUCED = re.compile(
    r"(?:(?:[^\n.:<]{1,150}+\.\)?+ ?){0,6}?[^\n.:<]{0,40}\b[Tt]he user (?:said|sent|added|provided|rejected)"
    r"[^\n:]{0,80}|Interrupted by (?:the )?user):\s++"
)
"""A client's own line, after which it passes on what the user typed while the agent was at work."""
_REMINDER = "<system-reminder>\n"
_CLOSING_ADVICE = re.compile(r"\n\n(?:IMPORTANT: After|Please address|This is how|Note: The user)|</system-r")
_ANSWERED_BY_THE_USER = ("attempt_completion", "ask_followup_question", "plan_mode_respond")


class Feedback(NamedTuple):
    """A human's words in the place of a tool's result."""

    words: str
    tool: str | None

    @property
    def is_certain(self) -> bool:
        """After any other tool, the same tags could be the first line of a file."""
        return self.tool in _ANSWERED_BY_THE_USER


def feedback_in(text: str) -> Feedback | None:
    found = _FEEDBACK.match(text)
    if not found:
        # The line stays, since a person may begin a sentence of their own in the same way.
        return Feedback(text, None) if _INTRODUCED.match(text) else None
    words, closed, rest = text[found.end() :].partition(f"</{found[2]}>")
    # Under a tool's name, what follows the tags is that tool's output.
    return Feedback((words if found[1] else words + rest).strip(), found[1]) if closed else None


def passed_on(result: str) -> str:
    """What a tool's result gives as the user's words, with the line that says so. The tool could have made it up."""
    places = (result, result.rpartition(_REMINDER)[2]) if "he user " in result else ()
    return "".join(next(filter(None, map(_introduced, places)), ()))


def _introduced(text: str) -> tuple[str, str] | None:
    """The client's line and the user's words."""
    found = _INTRODUCED.match(text)
    return (found[0], _CLOSING_ADVICE.split(text[found.end() :], 1)[0].strip()) if found else None


def without_additions(text: str) -> str:
    """Graticule's own marks and frames count as additions, since some clients send them back."""
    parts, at = [], 0
    for start, end in _blocks(text):
        parts.append(text[at:start])
        if text.startswith(_REMINDER, start) and (said := _introduced(text[start + len(_REMINDER) : end])):
            parts.append(f"{said[1]}\n")
        at = end
    return _MARK.sub("", "".join([*parts, text[at:]])).strip()


def _blocks(text: str) -> Iterator[tuple[int, int]]:
    tags = list(_TAG.finditer(text))
    ends, at = _ends(tags), 0
    for index, tag in enumerate(tags):
        if not tag[1] and tag.start() >= at and not _is_mention(text, tag, closed=index in ends):
            at = ends.get(index, len(text))
            yield tag.start(), at


def _ends(tags: list[re.Match[str]]) -> dict[int, int]:
    """Where the block that each tag opens ends. Content may forge a closing tag, so a spare one extends it."""
    ends: dict[int, int] = {}
    unclosed: dict[str, list[int]] = {}
    last_closed: dict[str, int] = {}
    for index, tag in enumerate(tags):
        waiting = unclosed.setdefault(tag[2], [])
        if not tag[1]:
            waiting.append(index)
            continue
        if waiting:
            last_closed[tag[2]] = waiting.pop()
        if tag[2] in last_closed:
            ends[last_closed[tag[2]]] = tag.end()
    return ends


def _is_mention(text: str, tag: re.Match[str], *, closed: bool) -> bool:
    """Whether the tag is a word in someone's sentence."""
    inline = tag.start() > 0 and text[tag.start() - 1] not in "\n>"
    following = text[tag.end() : tag.end() + 1]
    if tag[2].startswith("data-") or following == "\n":
        return False
    is_word = following in " `'\",.;:?!)"
    return inline and is_word if closed else inline or is_word
