"""Each message's text, once for each caller, to be recalled by its handle or found by its words."""

from __future__ import annotations

import re
from collections.abc import Iterable

from graticule.core.conversation import HANDLE_LENGTH, Message
from graticule.store.backends import Connection, chunks, marks
from graticule.store.records import Archived, Record

_COLUMNS = "key, role, text, exact, conversation, time"
_HOLDS = "lower(text) LIKE ? ESCAPE '!'"
_BATCH = 500


def spellings(text: str) -> tuple[str, bytes | None]:
    """As a database can search it, and as it really is if that differs: NUL and lone surrogates must come back."""
    plain = (text if text.isascii() else text.encode("utf-8", "replace").decode()).replace("\0", " ")
    return plain, None if plain == text else text.encode("utf-8", "surrogatepass")


def add(db: Connection, caller: str, record: Record, messages: Iterable[Message]) -> None:
    new = {message.key: message for message in messages}
    for batch in chunks(list(new), _BATCH):
        query = f"SELECT key FROM messages WHERE caller = ? AND key IN ({marks(len(batch))})"
        for (key,) in db.execute(query, (caller, *batch)):
            del new[key]
    db.executemany(
        f"INSERT INTO messages (caller, {_COLUMNS}) VALUES ({marks(7)}) ON CONFLICT DO NOTHING",
        (
            (caller, key, message.role.value, *spellings(message.readable), record.conversation, record.time)
            for key, message in sorted(new.items())
        ),
    )


def recall(db: Connection, handle: str) -> list[Archived]:
    bounds = [bytes.fromhex(handle.ljust(64, digit)) for digit in "0f"]
    first = "SELECT min(id) FROM messages WHERE key BETWEEN ? AND ? GROUP BY key ORDER BY key LIMIT 5"
    rows = db.execute(f"SELECT {_COLUMNS} FROM messages WHERE id IN ({first}) ORDER BY key", bounds)
    return [_archived(*row) for row in rows]


def search(db: Connection, text: str, limit: int) -> list[Archived]:
    # The databases fold only ASCII letters.
    folded = spellings(text)[0].encode().lower().decode()
    pattern, rows = "%" + re.sub(r"[!%_]", r"!\g<0>", folded) + "%", []
    if words := re.findall(r"[^\W_]+", text):
        matching, values = db.with_words(words)
        query = (
            f"SELECT {_COLUMNS} FROM ({matching}) AS found JOIN messages USING (id) "
            f"ORDER BY {_HOLDS} DESC, rank LIMIT ?"
        )
        rows = db.execute(query, (*values, pattern, limit)).fetchall()
    if not rows:
        query = f"SELECT {_COLUMNS} FROM messages WHERE {_HOLDS} ORDER BY id DESC LIMIT ?"
        rows = db.execute(query, (pattern, limit)).fetchall()
    return [_archived(*row) for row in rows]


def _archived(
    key: bytes, role: str, text: str, exact: bytes | None, conversation: str, time: float
) -> Archived:
    text = text if exact is None else exact.decode("utf-8", "surrogatepass")
    return Archived(key.hex()[:HANDLE_LENGTH], role, text, conversation, time)
