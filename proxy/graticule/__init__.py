"""Graticule forwards a bounded, cache-stable view of an LLM agent's history.

The names below and `graticule.embed.callback` are the public interface. Everything else may change.
"""

from graticule.core.conversation import Role, Tier, Voice
from graticule.core.draft import Draft, Stage
from graticule.core.edits import Allow, Authority, Carry, Edit, Evict, Label, Note, Section, Shorten, Warn
from graticule.embed.function import Rewritten, arewrite, rewrite
from graticule.embed.middleware import Middleware
from graticule.settings.yaml import SettingsError
from graticule.wire.document import Refusal

__all__ = [
    "Allow", "Authority", "Carry", "Draft", "Edit", "Evict", "Label", "Middleware", "Note", "Refusal",
    "Rewritten", "Role", "Section", "SettingsError", "Shorten", "Stage", "Tier", "Voice", "Warn",
    "arewrite", "rewrite",
]  # fmt: skip
