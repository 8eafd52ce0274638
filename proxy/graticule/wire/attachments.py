"""What images, audio and files cost. Their bytes say little of that, so they are counted by type."""

from __future__ import annotations

import json
import re
from binascii import Error, a2b_base64
from typing import Any

from graticule.core.conversation import Count

_LOW_DETAIL_IMAGE = 85
_IMAGE = 1600
"""Above the most that GPT-4o charges for one, 1,445, and Claude's usual cap, 1,568."""
PAGE = 3000
_AUDIO_CHARACTERS_A_TOKEN = 1000
"""Ten tokens a second, of base64 audio at 64 kbit/s."""
_FILE_CHARACTERS_A_TOKEN = 40
_PDF_PAGE = re.compile(rb"/Type\s{0,3}/Page\b")
SEALED_CHARACTERS_A_TOKEN = 5
"""Signatures and encrypted reasoning are base64 of text that the model reads in full."""
_SEALED = ("encrypted_content", "encrypted_index", "signature")


def part_tokens(part: dict[str, Any], count: Count) -> int:
    kind = str(part.get("type"))
    inner = part.get(kind, part.get("source"))
    inner = inner if isinstance(inner, dict) else part
    if "image" in kind or "screenshot" in kind:
        return _LOW_DETAIL_IMAGE if inner.get("detail") == "low" else _IMAGE
    data = max((value for value in inner.values() if isinstance(value, str)), key=len, default="")
    if "audio" in kind:
        return 10 + len(data) // _AUDIO_CHARACTERS_A_TOKEN
    is_file = kind in ("file", "input_file", "document") or "video" in kind
    if is_file and inner.get("type") not in ("text", "content"):
        return PAGE * _pages(data) or max(PAGE, len(data) // _FILE_CHARACTERS_A_TOKEN)
    return _structure_tokens(part, count)


def part_text(part: dict[str, Any]) -> str:
    """A text document or a search result, under its title. Any other part has no text to extract."""
    source = part.get("source")
    if part.get("type") == "search_result":
        body = part.get("content")
    elif part.get("type") == "document" and isinstance(source, dict):
        body = source.get("data" if source.get("type") == "text" else "content")
    else:
        return ""
    texts = (
        [block.get("text") for block in body if isinstance(block, dict)] if isinstance(body, list) else [body]
    )
    text = "\n".join(text for text in texts if isinstance(text, str))
    labels = (label for label in (part.get("title"), source, part.get("context")) if isinstance(label, str))
    return text and "\n".join([*filter(None, labels), text])


def _pages(data: str) -> int:
    """Of a PDF in base64, or 0 if it is none or hides them in compressed objects."""
    encoded = data.rpartition(",")[2]
    try:
        return len(_PDF_PAGE.findall(a2b_base64(encoded))) if encoded.startswith("JVBER") else 0
    except (Error, ValueError):
        return 0


def _structure_tokens(part: dict[str, Any], count: Count) -> int:
    """A part of any other type counts as its JSON, and the media nested in it by their types."""
    total = 0

    def plain(key: str, value: Any) -> Any:
        nonlocal total
        if isinstance(value, dict) and value is not part and "type" in value:
            total += part_tokens(value, count)
        elif isinstance(value, str) and key in _SEALED:
            total += len(value) // SEALED_CHARACTERS_A_TOKEN
        elif isinstance(value, dict):
            return {name: plain(name, item) for name, item in value.items()}
        else:
            return [plain(key, item) for item in value] if isinstance(value, list) else value
        return None

    spelled = json.dumps(plain("", part), ensure_ascii=False)
    return total + count(spelled)
