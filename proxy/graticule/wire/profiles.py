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

_UNBOUND = re.compile(r"claude-(?:[23]|instant|[a-z]+-4|(?:opus|sonnet|haiku|fable)-5(?![-.]\d(?!\d)))")
"""The models that are known not to check. Any later one is assumed to."""


def profile_for(dialect: str, model: str, upstream: str) -> Profile:
    if "claude" in model:
        found = PROFILES["anthropic_unbound" if _UNBOUND.search(model) else "anthropic"]
        # A gateway that translates may not merge a user's message with the results before it.
        return found if dialect == "messages" else Profile(thinking=found.thinking)
    # In Responses, a user's message would end the turn whose reasoning the model still needs.
    at_openai = dialect == "chat" and urlsplit(upstream).hostname == "api.openai.com"
    return PROFILES["openai" if at_openai else "portable"]
