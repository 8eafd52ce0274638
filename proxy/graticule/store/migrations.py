"""The schema, as the steps that build it. Steps are only ever appended."""

from __future__ import annotations

import sqlite3

from graticule.store.records import StoreError

MIGRATIONS: list[list[str]] = [
    [
        """CREATE TABLE requests (
            seq INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE, time REAL NOT NULL,
            caller TEXT NOT NULL, conversation TEXT NOT NULL, record BLOB NOT NULL, manifest BLOB NOT NULL,
            model TEXT NOT NULL, action TEXT NOT NULL, status INTEGER, parent TEXT, shadow INTEGER NOT NULL,
            scope TEXT, tokens_before INTEGER NOT NULL, tokens_after INTEGER NOT NULL,
            cached_before INTEGER NOT NULL, cached_after INTEGER NOT NULL,
            usage_prompt INTEGER, usage_cached INTEGER, usage_written INTEGER)""",
        "CREATE INDEX requests_by_time ON requests (time)",
        "CREATE INDEX requests_by_conversation ON requests (conversation, seq)",
        "CREATE TABLE blobs (caller TEXT NOT NULL, key BLOB NOT NULL, data BLOB NOT NULL, PRIMARY KEY (caller, key))",
        """CREATE TABLE messages (
            id INTEGER PRIMARY KEY, caller TEXT NOT NULL, key BLOB NOT NULL, role TEXT NOT NULL,
            conversation TEXT NOT NULL, time REAL NOT NULL, text TEXT NOT NULL, exact BLOB, UNIQUE (key, caller))""",
        "CREATE VIRTUAL TABLE message_words USING fts5 (text, content=messages, content_rowid=id, detail=none)",
        # Indexing one message costs much the same as indexing dozens, so it waits for them, or for a search.
        """CREATE VIEW unindexed AS
            SELECT id, text FROM messages WHERE id > (SELECT coalesce(max(id), 0) FROM message_words_docsize)""",
        """CREATE TRIGGER message_added AFTER INSERT ON messages WHEN new.id % 64 = 0 BEGIN
            INSERT INTO message_words (rowid, text) SELECT * FROM unindexed; END""",
        """CREATE TRIGGER message_removed AFTER DELETE ON messages
            WHEN EXISTS (SELECT 1 FROM message_words_docsize WHERE id = old.id) BEGIN
            INSERT INTO message_words (message_words, rowid, text) VALUES ('delete', old.id, old.text); END""",
        """CREATE TABLE journal (
            prefix BLOB PRIMARY KEY, conversation TEXT NOT NULL, used REAL NOT NULL, entry BLOB NOT NULL)""",
        "CREATE TABLE policies (fingerprint TEXT PRIMARY KEY, policy BLOB NOT NULL, owner TEXT NOT NULL)",
        """CREATE TABLE memories (
            id TEXT PRIMARY KEY, caller TEXT NOT NULL, scope TEXT NOT NULL, type TEXT NOT NULL, text TEXT NOT NULL,
            author TEXT NOT NULL, created REAL NOT NULL, used REAL NOT NULL, uses INTEGER NOT NULL,
            source TEXT NOT NULL)""",
        "CREATE INDEX memories_by_scope ON memories (caller, scope, created, used)",
        """CREATE TABLE leaves (
            position INTEGER PRIMARY KEY, kind TEXT NOT NULL, name TEXT NOT NULL, digest BLOB NOT NULL,
            time REAL NOT NULL, signature BLOB NOT NULL)""",
        """CREATE TABLE checkpoint (
            size INTEGER NOT NULL, root BLOB NOT NULL, signature BLOB NOT NULL, peaks BLOB NOT NULL)""",
    ],
]


def migrate(db: sqlite3.Connection) -> None:
    if _version(db) == len(MIGRATIONS):
        return
    with db:
        db.execute("BEGIN IMMEDIATE")
        for step in MIGRATIONS[_version(db) :]:
            for statement in step:
                db.execute(statement)
        db.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")


def _version(db: sqlite3.Connection) -> int:
    version: int = db.execute("PRAGMA user_version").fetchone()[0]
    if version > len(MIGRATIONS):
        raise StoreError(f"the store has format {version}, and this release reads up to {len(MIGRATIONS)}")
    return version
