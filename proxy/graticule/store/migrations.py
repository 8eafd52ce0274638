"""The schema, as the steps that build it. Steps are only ever appended."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from graticule.store.backends import Backend, Connection
from graticule.store.records import StoreError


class Step(NamedTuple):
    shared: Sequence[str]
    """With placeholders for the types that each database spells in its own way."""
    by_dialect: Mapping[str, Sequence[str]] = {}


_TABLES = [
    """CREATE TABLE requests (
        seq {serial}, id {text} NOT NULL UNIQUE, time DOUBLE PRECISION NOT NULL, caller {text} NOT NULL,
        conversation {text} NOT NULL, record {bytes} NOT NULL, manifest {bytes} NOT NULL, model {text} NOT NULL,
        action {text} NOT NULL, status BIGINT, parent {text}, shadow BIGINT NOT NULL, scope {text},
        tokens_before BIGINT NOT NULL, tokens_after BIGINT NOT NULL, cached_before BIGINT NOT NULL,
        cached_after BIGINT NOT NULL, usage_prompt BIGINT, usage_cached BIGINT, usage_written BIGINT)""",
    "CREATE INDEX requests_by_time ON requests (time)",
    "CREATE INDEX requests_by_conversation ON requests (conversation, seq)",
    """CREATE TABLE blobs (
        caller {text} NOT NULL, key {bytes} NOT NULL, data {bytes} NOT NULL, PRIMARY KEY (caller, key))""",
    """CREATE TABLE messages (
        id {number}, caller {text} NOT NULL, key {bytes} NOT NULL, role {text} NOT NULL,
        conversation {text} NOT NULL, time DOUBLE PRECISION NOT NULL, text {text} NOT NULL, exact {bytes},
        UNIQUE (key, caller))""",
    """CREATE TABLE journal (
        prefix {bytes} PRIMARY KEY, conversation {text} NOT NULL, used DOUBLE PRECISION NOT NULL,
        entry {bytes} NOT NULL)""",
    "CREATE TABLE policies (fingerprint {text} PRIMARY KEY, policy {bytes} NOT NULL, owner {text} NOT NULL)",
    """CREATE TABLE memories (
        id {text} PRIMARY KEY, caller {text} NOT NULL, scope {text} NOT NULL, type {text} NOT NULL,
        text {text} NOT NULL, author {text} NOT NULL, created DOUBLE PRECISION NOT NULL,
        used DOUBLE PRECISION NOT NULL, uses BIGINT NOT NULL, source {text} NOT NULL)""",
    "CREATE INDEX memories_by_scope ON memories (caller, scope, created, used)",
    """CREATE TABLE leaves (
        position {number}, kind {text} NOT NULL, name {text} NOT NULL, digest {bytes} NOT NULL,
        time DOUBLE PRECISION NOT NULL, signature {bytes} NOT NULL)""",
    """CREATE TABLE checkpoint (
        size BIGINT NOT NULL, root {bytes} NOT NULL, signature {bytes} NOT NULL, peaks {bytes} NOT NULL)""",
]
_SQLITE = [
    "CREATE VIRTUAL TABLE message_words USING fts5 (text, content=messages, content_rowid=id, detail=none)",
    # Indexing one message costs much the same as indexing dozens, so it waits for them, or for a search.
    """CREATE VIEW unindexed AS
        SELECT id, text FROM messages WHERE id > (SELECT coalesce(max(id), 0) FROM message_words_docsize)""",
    """CREATE TRIGGER message_added AFTER INSERT ON messages WHEN new.id % 64 = 0 BEGIN
        INSERT INTO message_words (rowid, text) SELECT * FROM unindexed; END""",
    """CREATE TRIGGER message_removed AFTER DELETE ON messages
        WHEN EXISTS (SELECT 1 FROM message_words_docsize WHERE id = old.id) BEGIN
        INSERT INTO message_words (message_words, rowid, text) VALUES ('delete', old.id, old.text); END""",
]
_POSTGRESQL = [
    "CREATE TABLE format (version BIGINT PRIMARY KEY)",
    # A tsvector may have at most 1 MB. Punctuation goes, or a path would count as one word.
    """CREATE FUNCTION words_of(text) RETURNS tsvector LANGUAGE sql IMMUTABLE AS $$
        SELECT strip(to_tsvector('simple', regexp_replace(left($1, 100000), '[[:punct:]]+', ' ', 'g'))) $$""",
    "CREATE INDEX message_words ON messages USING gin (words_of(text))",
]

_FIGURES = (
    "cache_seconds", "cache_expired", "brief_output",
    "rereads", "repeated_calls", "recalls", "dropped", "guessed_windows", "unbounded_requests",
)  # fmt: skip
_FORMAT_2 = [
    *(f"ALTER TABLE requests ADD COLUMN {name} BIGINT NOT NULL DEFAULT 0" for name in _FIGURES),
    "ALTER TABLE requests ADD COLUMN forked_from {text}",
    "CREATE INDEX requests_by_fork ON requests (forked_from) WHERE forked_from IS NOT NULL",
    "CREATE INDEX journal_by_use ON journal (used)",
    """CREATE TABLE refs (
        caller {text} NOT NULL, key {bytes} NOT NULL, kind SMALLINT NOT NULL, holders BIGINT NOT NULL,
        is_read SMALLINT NOT NULL, PRIMARY KEY (caller, key)) {clustered}""",
    # Retention does the counting later. Listing every blob now lets it find those that a retry left behind.
    "INSERT INTO refs SELECT caller, key, 0, 0, 0 FROM blobs ORDER BY caller, key",
    "CREATE INDEX refs_unheld ON refs (kind) WHERE holders = 0",
    "CREATE INDEX refs_unread ON refs (kind) WHERE kind > 2 AND is_read = 0",
    "CREATE TABLE counted (seq BIGINT NOT NULL)",
    "CREATE TABLE recounts (caller {text} NOT NULL, manifest {bytes} NOT NULL, change BIGINT NOT NULL)",
]
# The word index merges a fixed number of pages within a write, so smaller pages hold the lock for less time.
_SQLITE_2 = ["INSERT INTO message_words (message_words, rank) VALUES ('pgsz', 1000)"]

MIGRATIONS = [
    Step(_TABLES, {"sqlite": _SQLITE, "postgresql": _POSTGRESQL}),
    Step(_FORMAT_2, {"sqlite": _SQLITE_2}),
]


def pending(db: Connection) -> list[Step]:
    if (version := db.version()) > len(MIGRATIONS):
        raise StoreError(f"the store has format {version}, and this release reads up to {len(MIGRATIONS)}")
    return MIGRATIONS[version:]


def migrate(db: Connection, backend: Backend) -> None:
    """As the only writer, so that of several processes which start together one does the work."""
    if steps := pending(db):
        for step in steps:
            for statement in (*step.shared, *step.by_dialect.get(backend.dialect, ())):
                db.execute(statement.format_map(backend.types))
        db.set_version(len(MIGRATIONS))
