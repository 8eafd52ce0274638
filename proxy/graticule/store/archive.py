"""Each message's text, once for each caller, to be recalled by its handle or found by its words."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import Any

from graticule.core.conversation import HANDLE_LENGTH, Message
from graticule.store.backends import Connection, chunks, marks
from graticule.store.masking import Masker
from graticule.store.records import Archived, Record

_COLUMNS = "key, role, text, exact, conversation, time"
_HOLDS = "lower(text) LIKE ? ESCAPE '!'"
_OWN = "caller = coalesce(?, caller)"
_BATCH = 500


def spellings(text: str) -> tuple[str, bytes | None]:
    """As a database can search it, and as it really is if that differs: NUL and lone surrogates must come back."""
    plain = (text if text.isascii() else text.encode("utf-8", "replace").decode()).replace("\0", " ")
    return plain, None if plain == text else text.encode("utf-8", "surrogatepass")


def add(db: Connection, caller: str, record: Record, messages: Iterable[Message], masker: Masker) -> None:
    new = {message.key: message for message in messages}
    for batch in chunks(list(new), _BATCH):
        query = f"SELECT key FROM messages WHERE caller = ? AND key IN ({marks(len(batch))})"
        for (key,) in db.execute(query, (caller, *batch)):
            del new[key]
    db.executemany(
        f"INSERT INTO messages (caller, {_COLUMNS}) VALUES ({marks(7)}) ON CONFLICT DO NOTHING",
        (
            (
                caller,
                key,
                message.role.value,
                *spellings(masker.text(message.readable)),
                record.conversation,
                record.time,
            )
            for key, message in sorted(new.items())
        ),
    )


def remove(db: Connection, caller: str, handles: Sequence[str]) -> int:
    """Returns the length of their text. In one statement, since SQLite adds a segment to the word index for each."""
    chosen = " OR ".join(["(key BETWEEN ? AND ? AND caller = ?)"] * len(handles))
    values = [value for handle in handles for value in (*keys_of(handle), caller)]
    deleted = db.execute(f"DELETE FROM messages WHERE {chosen} RETURNING length(text)", values)
    return sum(size for (size,) in deleted.fetchall())


def hand_over(db: Connection, handles: Iterable[str], old: str, new: str) -> None:
    """From one conversation to another."""
    query = "UPDATE messages SET conversation = ? WHERE key BETWEEN ? AND ? AND conversation = ?"
    db.executemany(query, [(new, *keys_of(handle), old) for handle in handles])


def keys_of(handle: str) -> list[bytes]:
    """The first and the last that begin with it."""
    return [bytes.fromhex(handle.ljust(64, digit)) for digit in "0f"]


def recall(db: Connection, handle: str, caller: str | None) -> list[Archived]:
    first = (
        f"SELECT min(id) FROM messages WHERE key BETWEEN ? AND ? AND {_OWN} GROUP BY key ORDER BY key LIMIT 5"
    )
    rows = db.execute(
        f"SELECT {_COLUMNS} FROM messages WHERE id IN ({first}) ORDER BY key", (*keys_of(handle), caller)
    )
    return [_archived(*row) for row in rows]


def search(db: Connection, text: str, limit: int, caller: str | None) -> list[Archived]:
    return [_archived(*row) for row in matching(db, _COLUMNS, text, limit, caller)]


def matching(db: Connection, columns: str, text: str, limit: int, caller: str | None) -> list[Any]:
    # The databases fold only ASCII letters.
    folded = spellings(text)[0].encode().lower().decode()
    pattern, rows = "%" + re.sub(r"[!%_]", r"!\g<0>", folded) + "%", []
    if words := re.findall(r"[^\W_]+", text):
        found, values = db.with_words(words)
        query = (
            f"SELECT {columns} FROM ({found}) AS found JOIN messages USING (id) "
            f"WHERE {_OWN} ORDER BY {_HOLDS} DESC, rank LIMIT ?"
        )
        rows = db.execute(query, (*values, caller, pattern, limit)).fetchall()
    if not rows:
        query = f"SELECT {columns} FROM messages WHERE {_OWN} AND {_HOLDS} ORDER BY id DESC LIMIT ?"
        rows = db.execute(query, (caller, pattern, limit)).fetchall()
    return rows


def _archived(
    key: bytes, role: str, text: str, exact: bytes | None, conversation: str, time: float
) -> Archived:
    text = text if exact is None else exact.decode("utf-8", "surrogatepass")
    return Archived(key.hex()[:HANDLE_LENGTH], role, text, conversation, time)
