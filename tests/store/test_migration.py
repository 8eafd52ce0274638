"""The store that format 1's release wrote, in both databases."""

import sqlite3
import time
from contextlib import closing

import msgspec
import pytest

from graticule.store import migrations
from graticule.store.backends import Mode, marks
from graticule.store.blobs import compressed, key_of
from graticule.store.transfer import TABLES
from tests.chats import Session, step
from tests.release import stores
from tests.store.checks import ROOMY, left_in, problems_in


@pytest.fixture
def released(open_store, store_url, tmp_path, monkeypatch):
    """With a blob that nothing holds, as a retry left them."""
    seen = stores.unpacked(1, tmp_path)
    with closing(sqlite3.connect(tmp_path / "graticule.db")) as old, monkeypatch.context() as patch:
        old.execute("INSERT INTO blobs VALUES ('', ?, ?)", (key_of(b"stray"), compressed(b"stray")))
        old.commit()
        if store_url:
            patch.setattr(migrations, "MIGRATIONS", migrations.MIGRATIONS[:1])
            with open_store().db(Mode.EXCLUSIVE) as new:
                for table in TABLES[: TABLES.index("refs")]:
                    for row in old.execute(f"SELECT * FROM {table}"):
                        new.execute(f"INSERT INTO {table} VALUES ({marks(len(row))})", row)
                for table, column in ("requests", "seq"), ("messages", "id"):
                    new.execute(f"SELECT setval('{table}_{column}_seq', max({column})) FROM {table}")
    return seen


def test_it_opens_whole(released, open_store):
    store = open_store()
    records = [record for _, record in store.records()]

    for old, new in zip(released["records"], msgspec.to_builtins(records), strict=True):
        assert old.items() <= msgspec.json.decode(msgspec.json.encode(new)).items()
    assert msgspec.json.decode(store.bodies(records[-1].id)[1]) == released["prompt"]
    assert stores.ANCHOR.encode() in store.policy_of(records[-1].id)
    assert problems_in(store) == []


def test_it_expires_beside_newer_records_and_leaves_nothing(released, open_store):
    store, cutoff = open_store(), time.time()
    caller = stores_caller(store)
    newer = Session(store=store).rewrite([*released["history"], *step("More.")], caller)

    assert store.expire(before=cutoff, max_bytes=ROOMY) == len(released["records"])
    assert store.bodies(newer.record.id)[1] == newer.body
    assert problems_in(store) == []
    store.expire(before=time.time(), max_bytes=ROOMY)
    assert left_in(store) == []


def stores_caller(store):
    with store.db() as db:
        return db.execute("SELECT caller FROM requests").fetchone()[0]
