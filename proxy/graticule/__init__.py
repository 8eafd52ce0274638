"""Graticule forwards a bounded, cache-stable view of an LLM agent's history.

The names below are the public interface for writing a stage. Everything else may change.
"""

from graticule.core.conversation import Role, Tier, Voice
from graticule.core.draft import Draft, Stage
from graticule.core.edits import Allow, Carry, Edit, Evict, Label, Note, Shorten, Warn

__all__ = [
    "Allow", "Carry", "Draft", "Edit", "Evict", "Label", "Note", "Role", "Shorten", "Stage", "Tier", "Voice",
    "Warn",
]  # fmt: skip
