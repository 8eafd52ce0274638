"""Gemini's parts. They have no `type`, and each field goes by two names: `functionCall` or `function_call`."""

from __future__ import annotations

import json
import re
from functools import cache
from typing import Any

from graticule.core.conversation import Call
from graticule.wire.document import expect
from graticule.wire.request import Json

CALL, RESULT, SIGNATURE = "functionCall", "functionResponse", "thoughtSignature"


@cache
def _snake(name: str) -> str:
    return re.sub("[A-Z]", lambda capital: f"_{capital[0].lower()}", name)


def spelling(holder: Json, name: str) -> str:
    return _snake(name) if _snake(name) in holder else name


def get(holder: Any, name: str) -> Any:
    return holder.get(spelling(holder, name)) if isinstance(holder, dict) else None


def parts_in(content: Json, where: str = "content") -> list[Json]:
    parts = content.get("parts") or []
    parts = [parts] if isinstance(parts, dict) else expect(parts, list, f"{where}.parts")
    for index, part in enumerate(parts):
        if expect(part, dict, f"{where}.parts[{index}]").get("text") is not None:
            expect(part["text"], str, f"{where}.parts[{index}].text")
    return parts


def is_spoken(part: Json) -> bool:
    return part.get("text") is not None and not part.get("thought")


def call_of(part: Json, where: str = "part") -> Call | None:
    """Its name serves as its id. Ids are optional, and clients make some up for the results alone."""
    if (call := get(part, CALL)) is None:
        return None
    name = expect(expect(call, dict, f"{where}.{CALL}").get("name"), str, f"{where}.{CALL}.name")
    return Call(name, name, json.dumps(call.get("args") or {}, ensure_ascii=False))


def typed(part: Json) -> Json:
    """In the form that the other dialects share, in which it is counted and read."""
    if is_spoken(part):
        return {"type": "text", "text": part["text"]}
    media = get(part, "inlineData") or get(part, "fileData")
    if not isinstance(media, dict):
        return {"type": "part", "part": {k: v for k, v in part.items() if k != spelling(part, SIGNATURE)}}
    # The Python SDK writes base64 in its URL-safe alphabet.
    kind, data = str(get(media, "mimeType")), str(media.get("data") or "").replace("-", "+").replace("_", "/")
    url = f"data:{kind};base64,{data}" if data else str(get(media, "fileUri"))
    if kind.startswith("image/"):
        return {"type": "input_image", "image_url": url, "tariff": "gemini"}
    if kind.startswith("audio/") and data:
        return {"type": "input_audio", "input_audio": {"data": data}}
    return {"type": "input_file", "file_data" if data else "file_url": url, "tariff": "gemini"}


def result_text(response: Any) -> tuple[str | None, str]:
    """The key that holds all of a function's response, if one does, and the response as text."""
    if isinstance(response, dict) and len(response) == 1:
        ((key, value),) = response.items()
        if isinstance(value, str):
            return key, value
    return None, json.dumps(response, ensure_ascii=False) if response else ""
