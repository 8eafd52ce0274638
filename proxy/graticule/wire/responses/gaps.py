"""A blank line before a message that follows another round's, since SDKs join all the text of a reply."""

from __future__ import annotations

from graticule.wire.content import is_text
from graticule.wire.replies import GAP
from graticule.wire.request import Json


def spaced_item(item: Json) -> Json:
    parts = item.get("content") or []
    return {**item, "content": [*map(_spaced_part, parts[:1]), *parts[1:]]}


def spaced_event(event: Json, *, is_first_delta: bool) -> Json:
    """An event of such a message. Each that repeats its text must agree with the deltas."""
    match event["type"].removeprefix("response."):
        case "output_item.done":
            return {**event, "item": spaced_item(event["item"])}
        case _ if event.get("content_index"):
            return event
        case "output_text.delta" if is_first_delta:
            return {**event, "delta": GAP + event["delta"]}
        case "output_text.done":
            return {**event, "text": GAP + event["text"]}
        case "content_part.done":
            return {**event, "part": _spaced_part(event["part"])}
        case "output_text.annotation.added":
            return {**event, "annotation": _shifted(event["annotation"])}
    return event


def _spaced_part(part: Json) -> Json:
    if not is_text(part):
        return part
    notes = {"annotations": list(map(_shifted, part["annotations"]))} if part.get("annotations") else {}
    return {**part, "text": GAP + part["text"], **notes}


def _shifted(annotation: Json) -> Json:
    offsets = (key for key in ("start_index", "end_index") if type(annotation.get(key)) is int)
    return annotation | {key: annotation[key] + len(GAP) for key in offsets}
