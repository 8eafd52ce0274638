"""When a message was written, as far as the conversation itself says."""

from __future__ import annotations

import re

from graticule.core.draft import Draft
from graticule.stages.sources import OUTPUTS

_DATE = re.compile(
    r"\d{4}[-/年]\d\d?[-/月]\d\d?|\d\d? [A-Z][a-z]{2,8},? \d{4}|[A-Z][a-z]{2,8} \d\d?(?:st|nd|rd|th)?,? \d{4}"
)
_YEAR = re.compile(r"\d{4}")
"""Far quicker to look for."""
_REACH = 60
"""Messages for which a date holds."""


def opening_date(draft: Draft, position: int) -> str:
    """The date that opens this message, as chat logs give them."""
    text = draft.history[position].text[:70]
    found = _YEAR.search(text) and draft.label(position).voice not in OUTPUTS and _DATE.search(text)
    return found[0] if found else ""


def last_date(draft: Draft, position: int) -> str:
    dates = (opening_date(draft, p) for p in range(position, max(-1, position - _REACH), -1))
    return next(filter(None, dates), "")


def same_day(draft: Draft, opening: int) -> range:
    """The messages for which the date of this one holds."""
    end = min(opening + _REACH, draft.end)
    return range(opening, next((p for p in range(opening + 1, end) if opening_date(draft, p)), end))
