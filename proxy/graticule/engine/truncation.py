"""Notices an upstream that cuts a prompt without saying so, as Ollama does, from the usage that it reports."""

from __future__ import annotations

from graticule.engine.job import Rewrite
from graticule.store.records import Calibration, LoggedEvent
from graticule.wire.meter import Reading

_LEAST_RATIO, _MOST_RATIO = 0.6, 2.0
"""What another vocabulary may make of one of our tokens."""
_LEAST_WINDOW = 2048


def is_truncated(rewrite: Rewrite, reading: Reading) -> bool:
    """Whether the upstream read less than any vocabulary would make of what it was sent."""
    if not _LEAST_WINDOW // 2 <= reading.prompt < _LEAST_RATIO * rewrite.counted:
        return False
    # It may rightly skip reasoning, and may charge less for an attachment than was allowed.
    shown = zip(rewrite.transaction.messages, rewrite.transaction.rows, strict=True)
    doubtful = sum(min(row.tokens_after, message.tokens - message.text_tokens) for message, row in shown)
    if reading.prompt >= _LEAST_RATIO * (rewrite.counted - doubtful):
        return False
    # Some servers report only what their cache lacked.
    record = rewrite.record
    uncached = record.tokens_after - record.cached_after
    return reading.from_ollama or not _LEAST_RATIO * uncached <= reading.prompt <= _MOST_RATIO * uncached


def truncating_window(rewrite: Rewrite, reading: Reading) -> int | None:
    """Such windows are powers of two. Ollama drops whole messages, so it may stop well short of one."""
    window = 1 << (reading.prompt - 1).bit_length()
    is_telling = reading.from_ollama or reading.prompt >= window - window // 16
    return window if is_telling and _LEAST_WINDOW <= window < rewrite.counted else None


def truncation_warning(rewrite: Rewrite, reading: Reading, fit: Calibration) -> LoggedEvent:
    why = (
        f"the upstream counted {reading.prompt:,} of about {rewrite.counted:,} tokens, so it seems to have cut "
        "the prompt without saying so. Raise its context length (OLLAMA_CONTEXT_LENGTH for Ollama), or set "
        "`models.NAME.window`"
    )
    if fit.window:
        why += f". Its window is taken to be {fit.window:,}"
    return LoggedEvent(rewrite.turn, "upstream", "warning", why)
