"""Recognises a client that compacts for itself: its request for a summary, and the summary that it sends on."""

from __future__ import annotations

import re

from graticule.clients.known import SUMMARY_OPENINGS
from graticule.clients.wrappers import without_additions

_TALK = r"(?:conversation|chat|session|discussion)"
_OPENING = re.compile(
    rf"^(?:{'|'.join(map(re.escape, SUMMARY_OPENINGS))}"
    rf"|(?:Here is|Here['’]s|This is|The following is) a summary of (?:the|our) (?:previous |earlier )?{_TALK}"
    r"(?! (?:with|about|from|on|at|yesterday|last) )"
    rf"|(?:[\[<]|#{{1,3}} |\*\*)?(?:(?:previous |prior |earlier )?(?:conversation|chat|session)[ _-]summary"
    rf"|summary of (?:the |our )?(?:previous |prior |earlier )?{_TALK}(?: so far| to date)?)(?:[\]>:*]|$))"
    # Further down, this tag is more likely HTML.
    r"|\A<summary>",
    re.IGNORECASE | re.MULTILINE,
)
_TAG = re.compile(r"^<([\w-]{0,20}summary)>", re.IGNORECASE | re.MULTILINE)
_TAG_REACH = 400
_CLOSING_LINE = re.compile(
    r"^(?:(?:Please c|C)ontinue the conversation from where (?:we|it) left.*"
    r"|\[(?:/|End of )[\w ]{0,30}[Ss]ummary\])",
    re.MULTILINE,
)

_WHOLE_TALK = (
    rf"(?:(?:the|this|our) (?:entire |whole |full |current )?{_TALK}(?: history)?"
    r"(?= so far| above| to date| up to | until now| for me| please| in (?:a|one|\d+) |[.,!?]|$)"
    r"|(?:everything|what) we(?:['’]ve| have)? (?:discussed|done|covered)(?= so far|[.,!?]|$))"
)
_REQUEST = re.compile(
    rf"(?<!not )(?<!n['’]t )(?<!never )\b(?:summari[sz]e|recap|sum up|compact) {_WHOLE_TALK}"
    rf"|\b(?:create|write|provide|produce|generate|give|make|need|want)\b[^.\n]{{0,60}}"
    rf" (?:summary|recap) of {_WHOLE_TALK}"
    rf"|\bcontext checkpoint (?:compaction|summary)|\bmessages above are a {_TALK} to summari[sz]e"
    rf"|\bprompt for continuing our {_TALK}",
    re.IGNORECASE | re.MULTILINE,
)
_REQUEST_REACH = 6000
"""A request stands before or after whatever else the message holds."""


def asks_for_summary(text: str) -> bool:
    """Whether a user message asks for a summary of the whole conversation."""
    text = without_summary(without_additions(text))
    return any(_REQUEST.search(end) for end in (text[:_REQUEST_REACH], text[-_REQUEST_REACH:]))


def holds_summary(text: str) -> bool:
    return bool(_OPENING.search(without_additions(text)))


def without_summary(text: str) -> str:
    """A summary whose end is not marked takes the rest of the text, lest any of it pass for the user's."""
    opening = _OPENING.search(text)
    if not opening:
        return text
    start = opening.start()
    ends = [line.end() for line in _CLOSING_LINE.finditer(text, start)]
    tag = _TAG.search(text, start, start + _TAG_REACH)
    if tag and (closing := text.rfind(f"</{tag[1]}>", start)) >= 0:
        ends.append(closing + len(f"</{tag[1]}>"))
    return (text[:start] + text[max(ends, default=len(text)) :]).strip()
