"""The blocks that clients add to a human's message, and the ones in which they pass that message on."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from graticule.clients.known import FEEDBACK_TOOLS, PHRASES, TAGS
from graticule.core.marks import TAG

_MARK = re.compile(rf"\[{TAG}: [^\[\]\n]{{0,400}}\]|^(?:{'|'.join(PHRASES)})$", re.MULTILINE)
_FEEDBACK = re.compile(
    r"\s*+(?:\[(\w++)[^\n]{0,200}\] Result:\s*+)?(?:The user [^\n<]{0,300}+\s*+)?<(feedback|answer|user_message)>"
)
_INTRODUCED = re.compile(
    r"(?:(?:[^\n.:<]{1,150}+\.\)?+ ?){0,6}?[^\n.:<]{0,40}\b[Tt]he user (?:said|sent|added|provided|rejected)"
    r"[^\n:]{0,80}|Interrupted by (?:the )?user):\s++"
)
"""A client's own line, after which it passes on what the user typed while the agent was at work."""
_APPENDED = re.compile(
    r"^(?:[\[<]|-{3} |User (?=steering|hints))[^\n]{0,40}?(?:user[ _-](?:message|feedback|steering|input|note|interrupt)"
    r"|(?:message|feedback|note) from (?:the )?user|(?<=User )(?:steering|hints)|(?<=<)feedback>)[^\n]{0,160}\n",
    re.IGNORECASE | re.MULTILINE,
)
"""The line with which a client sets off what it appends to a result in the user's name."""
_APPENDED_REACH = 3000
_VERDICT = re.compile(
    r"(?:\[\w++[^\n]{0,200}\] Result:\s*+)?"
    r'(\{"status": ?"(?:approved|denied)",[^\n]{0,200}?"feedback": ?"(?:[^"\\]|\\.)++"\})'
)
"""The user's decision on a call, with their reason."""
_SET_OFF = re.compile(r"^--- ([^\n]{1,80}?) ---\n(.*)\n--- End [^\n]{1,80} ---\Z", re.MULTILINE | re.DOTALL)
_REMINDER = "<system-reminder>\n"
_CLOSING_ADVICE = re.compile(r"\n\n(?:IMPORTANT: After|Please address|This is how|Note: The user)|</system-r")


class Feedback(NamedTuple):
    """A human's words in the place of a tool's result."""

    words: str
    tool: str | None

    @property
    def is_certain(self) -> bool:
        """After any other tool, the same tags could be the first line of a file."""
        return self.tool in FEEDBACK_TOOLS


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
    if "he user " in result:
        reminders = (block.removeprefix(_REMINDER) for block in additions_in(result, at_end=True))
        if said := next(filter(None, map(_introduced, (result, *reminders))), None):
            return "".join(said)
    if verdict := _VERDICT.match(result):
        return verdict[1]
    appended = _APPENDED.search(result, max(0, len(result) - _APPENDED_REACH))
    return result[appended.start() :].strip() if appended else ""


def additions_in(text: str, own_tags: tuple[str, ...] = (), *, at_end: bool = False) -> list[str]:
    """The client's blocks, with their tags. To a result it adds them only at the end."""
    text = text.rstrip()
    if at_end and not text.endswith(">"):
        set_off = _SET_OFF.search(text) if text.endswith("---") else None
        return [set_off[0]] if set_off else []
    blocks, end = list[str](), len(text)
    for start, stop in reversed(list(_blocks(text, own_tags))):
        if at_end and text[stop:end].strip():
            break
        blocks.append(text[start:stop])
        end = start
    return blocks[::-1]


def _introduced(text: str) -> tuple[str, str] | None:
    """The client's line and the user's words."""
    found = _INTRODUCED.match(text)
    return (found[0], _CLOSING_ADVICE.split(text[found.end() :], 1)[0].strip()) if found else None


def without_additions(text: str, own_tags: tuple[str, ...] = ()) -> str:
    """Graticule's own marks and frames count as additions, since some clients send them back."""
    parts, at = [], 0
    for start, end in _blocks(text, own_tags):
        parts.append(text[at:start])
        if text.startswith(_REMINDER, start) and (said := _introduced(text[start + len(_REMINDER) : end])):
            parts.append(f"{said[1]}\n")
        at = end
    return _MARK.sub("", "".join([*parts, text[at:]])).strip()


@cache
def _tag_pattern(own_tags: tuple[str, ...]) -> re.Pattern[str]:
    names = "|".join(map(re.escape, (*TAGS, *own_tags)))
    return re.compile(rf"<(/?)({names}|data-[0-9a-f]{{12}})(?:\s[^<>]{{0,300}})?>")


def _blocks(text: str, own_tags: tuple[str, ...]) -> Iterator[tuple[int, int]]:
    tags = list(_tag_pattern(own_tags).finditer(text))
    ends, at = _ends(tags), 0
    for index, tag in enumerate(tags):
        # A client closes its tags, so an open one was pasted, unless it opens a result that was cut.
        is_cut = tag.start() == 0 and tag[2].startswith("tool_")
        if not tag[1] and tag.start() >= at and (index in ends or is_cut) and not _is_mention(text, tag):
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


def _is_mention(text: str, tag: re.Match[str]) -> bool:
    """Whether the tag is a word in someone's sentence."""
    inline = tag.start() > 0 and text[tag.start() - 1] not in "\n>"
    following = text[tag.end() : tag.end() + 1]
    if tag[2].startswith("data-") or following == "\n":
        return False
    return inline and following in " `'\",.;:?!)"
