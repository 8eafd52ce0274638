"""What images, audio and files cost. Their bytes say little of that, so they are counted by what they hold."""

from __future__ import annotations

import json
from math import ceil
from typing import Any

from graticule.core.conversation import Count
from graticule.wire.media import decoded, image_size, is_pdf, pdf_pages

_LOW_DETAIL_IMAGE, _TILE = 85, 170
_UNSEEN_IMAGE = 1600
"""Above the most that GPT-4o charges for one, 1,445, and older Claude models' cap, 1,568."""
_PATCH_PIXELS = 28
"""Claude's. OpenAI's patches are 32 pixels wide, and some of its models charge more than a token for one."""
_CLAUDE_PATCHES, _HIGH_DETAIL_PATCHES, _ORIGINAL_PATCHES = 4784, 2500, 10_000
PAGE = 3000
_GEMINI_IMAGE = _GEMINI_PAGE = 1120
_AUDIO_CHARACTERS_A_TOKEN = 1000
"""Ten tokens a second, of base64 audio at 64 kbit/s."""
_FILE_CHARACTERS_A_TOKEN = 40
_FILES = ("file", "input_file", "document")
SEALED_CHARACTERS_A_TOKEN = 5
"""Signatures and encrypted reasoning are base64 of text that the model reads in full."""
_SEALED = ("encrypted_content", "encrypted_index", "signature")


def part_tokens(part: dict[str, Any], count: Count) -> int:
    """A part with `"tariff": "gemini"` is counted as that provider does."""
    kind, inner, for_gemini = str(part.get("type")), _inner(part), part.get("tariff") == "gemini"
    if "image" in kind or "screenshot" in kind:
        return _GEMINI_IMAGE if for_gemini else _image_tokens(kind, inner)
    if "audio" in kind:
        return 10 + len(_payload(inner)) // _AUDIO_CHARACTERS_A_TOKEN
    if (kind not in _FILES and "video" not in kind) or inner.get("type") in ("text", "content"):
        return _structure_tokens(part, count)
    if text := _file_text(inner):
        return count(text)
    if is_pdf(data := decoded(_payload(inner))):
        return (_GEMINI_PAGE if for_gemini else PAGE) * pdf_pages(data)
    return max(PAGE, len(_payload(inner)) // _FILE_CHARACTERS_A_TOKEN)


def _inner(part: dict[str, Any]) -> dict[str, Any]:
    inner = part.get(str(part.get("type")), part.get("source"))
    return inner if isinstance(inner, dict) else part


def _payload(inner: dict[str, Any]) -> str:
    return max((value for value in inner.values() if isinstance(value, str)), key=len, default="")


def _image_tokens(kind: str, inner: dict[str, Any]) -> int:
    """The most that a provider of this spelling charges, since a message is counted once for all models."""
    detail = inner.get("detail")
    if detail == "low":
        return _LOW_DETAIL_IMAGE
    if (size := image_size(decoded(_payload(inner)))) is None:
        return _ORIGINAL_PATCHES if detail == "original" else _UNSEEN_IMAGE
    patches = ceil(size[0] / _PATCH_PIXELS) * ceil(size[1] / _PATCH_PIXELS)
    if kind == "image":
        return min(patches, _CLAUDE_PATCHES)
    most = _ORIGINAL_PATCHES if detail == "original" else _HIGH_DETAIL_PATCHES
    return max(min(patches, most), _LOW_DETAIL_IMAGE + _TILE * _tiles(*size))


def _tiles(width: int, height: int) -> int:
    """GPT-4o's squares of 512 pixels, once the long side is at most 2,048 and the short one 768."""
    scale = min(1, 2048 / max(width, height), 768 / min(width, height))
    return ceil(round(width * scale) / 512) * ceil(round(height * scale) / 512)


def _file_text(inner: dict[str, Any]) -> str:
    """Of a file that came with the request and is plain text, under its name."""
    spelled, name = inner.get("file_data"), inner.get("filename")
    data = decoded(spelled) if isinstance(spelled, str) else b""
    if not data or b"\0" in data or is_pdf(data):
        return ""
    text = data.decode("utf-8-sig", errors="replace")
    return f"{name}\n{text}" if name and isinstance(name, str) else text


def part_text(part: dict[str, Any]) -> str:
    """A text file, a text document or a search result, under its title. No other part has text to extract."""
    if part.get("type") in ("file", "input_file"):
        return _file_text(_inner(part))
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
