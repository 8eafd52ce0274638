"""Archived messages that match a text or a handle: one by one, or grouped by conversation."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence

from graticule.inspector.archive import HANDLE, excerpt
from graticule.inspector.parameters import Search
from graticule.inspector.titles import named
from graticule.store import queries
from graticule.store.queries import Hit
from graticule.store.store import Store

_A_GROUP = 3
_SAMPLED = 20
"""How many of a conversation's requests are read for the messages that it shares with others."""


def messages(store: Store, query: Search) -> dict[str, object]:
    hits = _hits(store, query)
    page = hits[query.offset : query.offset + query.limit]
    return {"messages": _shown(store, page, query.q), "total": len(hits), "next": _next(query, len(hits))}


def by_conversation(store: Store, query: Search) -> dict[str, object]:
    """A page of conversations with the best few matches of each, or a page of one conversation's matches."""
    hits, groups = _hits(store, query), defaultdict[str, list[Hit]](list)
    for hit in hits:
        groups[hit.conversation].append(hit)
    page = slice(query.offset, query.offset + query.limit)
    names, within = (list(groups), page) if query.conversation else (list(groups)[page], slice(_A_GROUP))
    return {
        "conversations": [
            {
                **named(store, name),
                "count": len(groups[name]),
                "messages": _shown(store, groups[name][within], query.q),
            }
            for name in names
        ],
        "total": len(hits),
        "total_conversations": len(groups),
        "next": _next(query, len(hits) if query.conversation else len(groups)),
    }


def _hits(store: Store, query: Search) -> list[Hit]:
    """Best first. The archive has each message once, under the conversation that sent it first."""
    handle = query.q.strip("()[] ").lower()
    own = [Hit(m.handle, m.conversation) for m in store.recall(handle)] if HANDLE.fullmatch(handle) else []
    hits = list(dict.fromkeys([*own, *queries.hits(store, query.q)]))
    if not (name := query.conversation):
        return hits
    latest = queries.requests(store, queries.Filter([name]), _SAMPLED)
    held = {row.handle for _, record in latest for row in store.rows(record.id)}
    handles = (hit.handle for hit in hits if hit.conversation == name or hit.handle in held)
    return [Hit(handle, name) for handle in dict.fromkeys(handles)]


def _next(query: Search, total: int) -> int | None:
    return following if (following := query.offset + query.limit) < total else None


def _shown(store: Store, hits: Sequence[Hit], words: str) -> list[dict[str, object]]:
    shown = list[dict[str, object]]()
    for handle, conversation in hits:
        for message in store.recall(handle)[:1]:
            around = excerpt(message.text, *_match(words, message.text))
            facts = {
                "handle": handle,
                "role": message.role,
                "conversation": conversation,
                "time": message.time,
            }
            shown.append({**facts, "glimpse": "".join(around), "excerpt": around})
    return shown


def _match(words: str, text: str) -> tuple[int, int]:
    """The whole query, or else the longest of its words."""
    parts = (words, *sorted(re.findall(r"[^\W_]+", words), key=len, reverse=True))
    matches = (re.search(re.escape(part), text, re.IGNORECASE) for part in parts)
    return next((match.span() for match in matches if match), (0, 0))
