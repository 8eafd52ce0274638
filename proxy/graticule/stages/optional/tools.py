"""Deferred tools, as far as the fold knows of them."""

from __future__ import annotations

from collections.abc import Iterator

from graticule.core.draft import Draft
from graticule.core.edits import Collect, Edit

UNLOADED = "unloaded"
"""The kind of cue."""


def collect_on_unloading(draft: Draft) -> Iterator[Edit]:
    """The prompt cache is lost anyway, so a collection now costs nothing and puts off the next."""
    if draft.cues(UNLOADED):
        yield Collect("the loaded tools outgrew their share of the room")
