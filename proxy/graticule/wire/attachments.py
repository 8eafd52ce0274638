"""What images, audio and files cost. Their bytes say nothing of that, so they are counted by type."""

from __future__ import annotations

from typing import Any

_LOW_DETAIL_IMAGE = 85
_IMAGE = 1600
"""Above the most that GPT-4o charges for one, 1,445, and Claude's usual cap, 1,568."""
_FILE = 3000
_AUDIO_CHARACTERS_A_TOKEN = 1000
"""Ten tokens a second, of base64 audio at 64 kbit/s."""
_FILE_CHARACTERS_A_TOKEN = 40


def attachment_tokens(part: dict[str, Any]) -> int:
    kind = str(part.get("type"))
    inner = part.get(kind)
    inner = inner if isinstance(inner, dict) else part
    if "image" in kind:
        return _LOW_DETAIL_IMAGE if inner.get("detail") == "low" else _IMAGE
    size = max((len(value) for value in inner.values() if isinstance(value, str)), default=0)
    if "audio" in kind:
        return 10 + size // _AUDIO_CHARACTERS_A_TOKEN
    return max(_FILE, size // _FILE_CHARACTERS_A_TOKEN)
