"""What each kind of provider allows a rewritten request to do."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Literal
from urllib.parse import urlsplit

Reminders = Literal["inline", "user", "system"]


@dataclass(frozen=True)
class Profile:
    """Under every profile the digest joins the opening user message, and no assistant turn is invented."""

    reminders: Reminders = "inline"
    """Inside the last message, in a user's turn after the tool results, or in a system message."""
    thinking: Literal["kept", "bound"] = "kept"
    """`bound` thinking is void once its prefix changes, in the open tool round too."""


PROFILES = {
    "portable": Profile(),
    "openai": Profile("user"),
    "anthropic": Profile("user", "bound"),
    "anthropic_system": Profile("system", "bound"),
    "anthropic_unbound": Profile("user"),
}

_UNBOUND = re.compile(r"claude-(?:[234]|instant|mythos-preview|[a-z]+-4|[a-z]+-5(?![-.]\d(?!\d)))")
"""The models that are known not to check. Any later one is assumed to."""

_LOADS_TOOLS = {
    ("messages", "api.anthropic.com"): re.compile(r"claude-(?![23]|instant|[a-z]+-4(?:-[01]\b|-\d{8}|$))"),
    ("responses", "api.openai.com"): re.compile(r"gpt-(?:5\.(?:[4-9]|\d\d)|[6-9])(?!.*nano)"),
}
"""Claude from 4.5 and GPT from 5.4. Another host may take the same names, and ignore what it does not know."""


def loads_tools(dialect: str, model: str, upstream: str) -> bool:
    """Whether the provider is known to load a tool in the middle of a prompt."""
    models = _LOADS_TOOLS.get((dialect, urlsplit(upstream).hostname or ""))
    return bool(models and models.match(model))


def profile_for(dialect: str, model: str, upstream: str) -> Profile:
    if "claude" in model:
        found = PROFILES["anthropic_unbound" if _UNBOUND.search(model) else "anthropic"]
        # A gateway that translates may not merge a user's message with the results before it.
        return found if dialect == "messages" else Profile(thinking=found.thinking)
    # In Responses, a user's message would end the turn whose reasoning the model still needs.
    at_openai = dialect == "chat" and urlsplit(upstream).hostname == "api.openai.com"
    return PROFILES["openai" if at_openai else "portable"]
