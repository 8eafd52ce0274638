"""What a text looks like on its own: wrapped like output, mechanical, or spoken."""

from __future__ import annotations

import re
from dataclasses import dataclass

_MACHINE_WORDS = (
    r"(?:observations?|stdout|stderr|return_?code|exit_?code|traceback|returned"
    r"|(?:tool|function)[ _-](?:result|output|response)s?)"
)
_EVERYDAY_WORDS = r"(?:outputs?|results?|response|terminal|screen|execution)"


def _labelled(words: str, reach: int) -> str:
    return (
        rf"(?:#+ |\*\*|\[)?(?:[\w-]+ ){{0,{reach}}}{words}(?: (?:of|from|for) [^\n]{{1,120}}| \d+| \([^\n]*\))?"
        r"(?:\*\*)?(?::|\]|\n)"
    )


_ANY_WORDS = f"(?:{_MACHINE_WORDS}|{_EVERYDAY_WORDS})"
_WRAPPER = re.compile(
    rf"<[\w-]{{0,30}}(?:{_ANY_WORDS}|information)[\w-]{{0,30}}[ >]|```{_ANY_WORDS}"
    rf"|{_labelled(_MACHINE_WORDS, reach=2)}"
    r"|\[[^\]\n]{1,200}\] (?:result|output):|exit ?code:? ?-?\d|call id:|(?:观察|觀察|観察|执行结果)[:：]",
    re.IGNORECASE,
)
_HEADING = re.compile(_labelled(_EVERYDAY_WORDS, reach=4), re.IGNORECASE)
_ANNOUNCEMENT = re.compile(r"[^\n]{0,60}\b(?:contents?|page|file|image|screenshot)s?\b[^\n]{0,120}:\n", re.I)
_OPENING = re.compile(r'[<\[][^\W\d][\w-]{1,30}|\{\s*"\w{1,30}"|[^\W\d][\w-]{0,20}(?: [\w-]{1,20}){0,4}[:：]')
_NAMES_A_PERSON = re.compile(r"user|human|question|query|task|feedback|rule|instruction", re.IGNORECASE)
_SPOKEN_LINE = re.compile(r"^\W{0,4}(?:[^\W\d_][\w'’-]*[,.:;!?]*(?: |$)){3}|[^\x00-\u024f]{4}")
_MACHINE_LINE = re.compile(r"^\s*[<{\[$]|^\s{2,}\S|\t|\S{40}|^\S*[/_=.]\w\S*$")
_MARKUP = re.compile(r"```|</\w")
_PERSONAL = re.compile(r"[?？؟]$|\b(?:I|[Mm]e|[Mm]y|[Pp]lease|[Tt]hanks|[Tt]hank you)\b")
_NOTICE = re.compile(
    rf"</[\w-]{{0,30}}{_ANY_WORDS}|^{_labelled(_ANY_WORDS, reach=4)}"
    r"|\b(?:your|previous|last) (?:\w+ )?(?:response|command|action)\b|\b(?:one|an|no) (?:action|tool call)\b",
    re.IGNORECASE | re.MULTILINE,
)
_REMARK_CHARACTERS = 400
_LETTER_CHARACTERS = 3000


@dataclass(frozen=True, slots=True)
class Appearance:
    wrapped: bool
    """It begins as only a program's message would."""
    headed: bool
    """It begins with a label such as `Results:`, which a person might write too."""
    announced: bool
    """Its first line introduces the content of something, impersonally."""
    opening: str | None
    """Its first tag, key or label."""
    mechanical: bool
    brief: bool
    """A line or two without markup."""
    personal: bool
    """Its first or last line speaks to someone."""
    tagged: bool
    """It begins with a tag or a bracket, as a person's paste rarely does."""

    @property
    def is_remark(self) -> bool:
        return self.brief and not self.mechanical


def appearance_of(text: str) -> Appearance:
    text = text.strip()
    head = text[:400]
    opening = _OPENING.match(head)
    ends = (head.partition("\n")[0], text[-400:].rpartition("\n")[2])
    return Appearance(
        wrapped=bool(_WRAPPER.match(head)),
        headed=bool(_HEADING.match(head)),
        announced=bool(_ANNOUNCEMENT.match(head)) and not _PERSONAL.search(ends[0]),
        opening=re.sub(r"\d+", "0", opening[0])
        if opening and not _NAMES_A_PERSON.search(opening[0])
        else None,
        mechanical=_is_mechanical(text),
        brief=len(text) <= _REMARK_CHARACTERS and text.count("\n") < 2 and not _MARKUP.search(text),
        personal=any(_PERSONAL.search(line) and not _MACHINE_LINE.search(line) for line in ends),
        tagged=text.startswith(("<", "[")),
    )


def could_be_typed(text: str) -> bool:
    """Whether it is free of output, and of what an agent tells its model about the form of a reply."""
    return len(text) <= _LETTER_CHARACTERS and not _NOTICE.search(text)


def _is_mechanical(text: str) -> bool:
    lines = [line[:200] for line in text[:4000].split("\n") if line.strip()]
    spoken = sum(1 for line in lines if _SPOKEN_LINE.search(line))
    mechanical = sum(1 for line in lines if _MACHINE_LINE.search(line) and not _SPOKEN_LINE.search(line))
    return not lines or mechanical > spoken or (len(lines) > 4 and spoken < len(lines) / 2)
