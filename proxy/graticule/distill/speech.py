"""What a human or the model wrote: prose and code, then the arguments of any calls."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence

from graticule.clients.actions import operative
from graticule.clients.written import call_in_text, tagged_calls, without_call
from graticule.core.conversation import Call, Message, Role
from graticule.distill.kinds import prose, source
from graticule.distill.page import Page, Span
from graticule.distill.words import names

_REPLACED = re.compile(r"old|search|original", re.IGNORECASE)
_THOUGHT_KEY = re.compile(r"analysis|plan|thoughts?|thinking|reasoning|explanation")
_ANNOUNCEMENT = re.compile(
    r"(?:\w+[:,] )?(?:(?:now|next|first|finally),? )?(?:let me|let's|i'll|i will|i need to|i'm going to) "
    r"(?:(?!because|since).){1,140}|(?:great|good|perfect|excellent|ok|okay)[.!]",
    re.IGNORECASE,
)
_SENTENCE_END = re.compile(r"(?<=[.!?]) ")
_FEW_WORDS = 4


def laid_out(message: Message) -> tuple[Page, list[Span]]:
    """Calls look alike here whether they were native, tags or JSON, so no markup is ever quoted."""
    text, calls = _parts(message)
    page = Page(text.split("\n"))
    spans = list(prose.paragraphs(page, 0, len(page.lines)))
    written = call_in_text(text) if message.role is Role.ASSISTANT and not calls else None
    if acts := [*calls, *filter(None, [written])]:
        spans = [s._replace(salience=0) if _announces(page, s, acts) else s for s in spans]
    for call in calls:
        spans += _arguments(page, call)
    return page, spans


def words_to_the_user(message: Message) -> str:
    """What the model said beside its calls, in whatever form it made them."""
    text, calls = _parts(message)
    return text if calls else without_call(text)


def _parts(message: Message) -> tuple[str, Sequence[Call]]:
    if message.calls or message.role is not Role.ASSISTANT:
        return message.full_text, message.calls
    if not message.text.lstrip().startswith("{"):
        words, calls = tagged_calls(message.text)
        return (words if calls else message.text), calls
    try:
        reply = json.loads(message.text)
    except (ValueError, RecursionError):
        return message.text, ()
    thoughts = [
        reply.pop(key) for key in list(reply) if _THOUGHT_KEY.fullmatch(key) and type(reply[key]) is str
    ]
    return "\n\n".join(thoughts), [Call("", "", json.dumps(reply))]


def _announces(page: Page, span: Span, calls: list[Call]) -> bool:
    """Whether a sentence only says what the call after it shows anyway."""
    line = page.lines[span.start].strip()
    if not span.is_prose or span.stop > span.start + 1:
        return False
    if all(map(_ANNOUNCEMENT.fullmatch, _SENTENCE_END.split(line))):
        return True
    named = names(line) if len(line.split()) <= _FEW_WORDS else ()
    return bool(named) and all(any(name in call.arguments for call in calls) for name in named)


def _arguments(page: Page, call: Call) -> Iterator[Span]:
    """Adds the call to the page. A value of several lines is shown under its key."""
    lines = page.lines
    for key, value in operative(call.fields()):
        start, value = len(lines), value.removesuffix("\n")
        # Text that an edit replaced is no longer in the file.
        weight = 0.15 if _REPLACED.match(key) else 1
        if "\n" not in value:
            lines.append(f"{key}: {value}" if key else value)
            yield Span(start, start + 1, 0.4 * weight * min(1, len(value) / 24), values=value)
            continue
        if key:
            lines.append(f"{key}:")
            yield Span(start, start + 1, 0.01, lead=True, values="")
        lines += value.split("\n")
        for span in source.regions(page, start + bool(key), len(lines)):
            yield span._replace(salience=span.salience * weight)
        yield Span(len(lines) - 1, len(lines), 0, lead=True, text="")
