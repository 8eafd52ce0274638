"""JSON bodies, opened only as far as needed so that the rest is forwarded as it came."""

from __future__ import annotations

import json
from typing import Any

import msgspec
from msgspec import Raw

MAX_DEPTH = 200
MAX_BYTES = 64 * 1024 * 1024

_object = msgspec.json.Decoder(dict[str, Raw])
_array = msgspec.json.Decoder(list[Raw])
_TYPE_NAMES: dict[type, str] = {bool: "true or false", str: "a string", dict: "an object", list: "an array"}


class Refusal(Exception):
    """An error of the proxy's own, which the client gets in its dialect's format."""

    def __init__(
        self, message: str, param: str | None = None, code: str = "invalid_request", status: int = 400
    ):
        super().__init__(message)
        self.message, self.param, self.code, self.status = message, param, code, status


def _too_deep(param: str | None) -> Refusal:
    return Refusal(f"The request is nested more than {MAX_DEPTH} levels deep.", param, "too_deep")


def fields_of(body: bytes) -> dict[str, Raw]:
    try:
        return _object.decode(body)
    except RecursionError:
        raise _too_deep(None) from None
    except (msgspec.DecodeError, UnicodeError):
        value = decode(body, None, depth=0)
    if not isinstance(value, dict):
        raise Refusal("The request body must be a JSON object.")
    return {key: Raw(encode(item)) for key, item in value.items()}


def without_first_item(body: bytes, name: str, first: bytes) -> tuple[dict[str, Raw], list[Raw]] | None:
    """The fields, and the other items of one array, if the body is clean JSON and that array begins so."""
    try:
        fields = _object.decode(body)
        items = _array.decode(fields.get(name, b"[]"))
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return None
    return (fields, items[1:]) if items and bytes(items[0]) == first else None


def items_of(raw: Raw, param: str) -> list[Raw]:
    try:
        return _array.decode(raw)
    except (msgspec.DecodeError, UnicodeError):
        value = decode(raw, param, depth=1)
    if not isinstance(value, list):
        raise Refusal(f"'{param}' must be an array.", param, "invalid_type")
    return [Raw(encode(item)) for item in value]


def decode(raw: bytes | Raw, param: str | None, depth: int) -> Any:
    """A value that stands `depth` levels down in the request."""
    try:
        try:
            value = msgspec.json.decode(raw)
        except (msgspec.DecodeError, UnicodeError):
            # msgspec refuses the lone surrogates that JavaScript clients send, and a leading BOM.
            value = json.loads(bytes(raw))
    except RecursionError:
        raise _too_deep(param) from None
    except ValueError as error:
        raise Refusal(f"The request body is not valid JSON: {error}.", param, "invalid_json") from None
    level = [value]
    while level := [item for item in level if isinstance(item, dict | list)]:
        if (depth := depth + 1) > MAX_DEPTH:
            raise _too_deep(param)
        level = [child for item in level for child in (item.values() if isinstance(item, dict) else item)]
    return value


def object_in(data: bytes) -> dict[str, Any]:
    """For what an upstream sends, which may be anything: empty unless it is a JSON object."""
    try:
        value = json.loads(data)
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


def encode(value: Any) -> bytes:
    try:
        return msgspec.json.encode(value, enc_hook=_plain)
    except UnicodeError:
        # As JavaScript spells a lone surrogate, so that its clients' messages keep their bytes.
        text = json.dumps(value, separators=(",", ":"), default=_plain, ensure_ascii=False)
        return text.encode(errors="backslashreplace")


def _plain(value: Any) -> Any:
    """CompiledPolicies put an SDK's own reply objects into their histories."""
    if isinstance(value, Raw):
        return decode(value, None, 0)
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json", exclude_none=True)
    raise Refusal(f"The request holds a {type(value).__name__}, which is not JSON.", None, "invalid_type")


def assemble(fields: dict[str, Raw], name: str, items: list[bytes]) -> tuple[bytes, int]:
    """The request with one array replaced and all else as the client spelled it, and where the items begin."""
    parts: list[bytes | Raw] = []
    start = 0
    for key, raw in (fields if name in fields else {**fields, name: Raw()}).items():
        parts += (b"," if parts else b"{", encode(key), b":")
        if key == name:
            start = sum(map(len, parts)) + 1
        parts += (b"[", b",".join(items), b"]") if key == name else (raw,)
    return b"".join([*parts, b"}"]), start


def expect(value: Any, kind: type, param: str) -> Any:
    if not isinstance(value, kind):
        raise Refusal(f"'{param}' must be {_TYPE_NAMES[kind]}.", param, "invalid_type")
    return value
