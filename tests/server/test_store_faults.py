"""Whatever happens to the store, the agent keeps working and the loss is reported."""

import http.client
import json
import os
import re
import resource
import signal
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress

import pytest

from graticule.server import recorder
from graticule.store.backends import Mode
from graticule.store.records import JournalEntry, Unavailable
from graticule.store.store import Store
from tests.chats import Session, agent, body, size, user
from tests.store.databases import PASSWORD, until

LONG = body(agent(turns=12))
BUDGET = 1500


def is_stored(proxy):
    response = proxy.post(LONG)
    assert response.status == 200
    assert int(response.headers["x-graticule-tokens-after"]) <= BUDGET < size(LONG)
    return "x-graticule-fallback" not in response.headers


def assert_loss_is_reported(proxy):
    assert not any(is_stored(proxy) for _ in range(5))
    failures = re.search(
        rb"^graticule_store_failures_total (\d+)", proxy.request("GET", "/metrics").body, re.M
    )
    assert int(failures[1]) >= 5
    readiness = proxy.request("GET", "/readyz")
    assert (readiness.status, readiness.json["store"]) == (200, "failing")


def assert_recovers(proxy):
    until(lambda: is_stored(proxy))
    assert proxy.request("GET", "/readyz").json["store"] == "ok"


def configured(url, **settings):
    return "store: " + json.dumps({"url": url, **settings})


@contextmanager
def locked(folder, url=None):
    with closing(Store(folder, url)) as other, other.db(Mode.EXCLUSIVE):
        yield


def test_kill_9_under_load_loses_no_record_of_an_answered_request(serve, store_url, tmp_path):
    (config := tmp_path / "config.yaml").write_text(configured(store_url, audit=True))
    proxy, answered = serve("--config", config), []

    def ask_until_it_dies(client):
        with suppress(OSError, http.client.HTTPException):
            while True:
                response = proxy.post(body([user(f"Question {len(answered)} of client {client}.")]))
                answered.append(response.headers["x-graticule-request-id"])

    with ThreadPoolExecutor(6) as threads:
        clients = threads.map(ask_until_it_dies, range(6))
        try:
            until(lambda: len(answered) > 40)
        finally:
            proxy.process.kill()
        list(clients)

    with closing(Store(proxy.data, store_url)) as store:
        assert set(answered) <= {record.id for _, record in store.records() if record.status == 200}
    assert proxy.cli("verify", "--config", config).output.startswith("Verified")


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="limits another process, as only Linux can")
def test_a_full_disk(serve):
    proxy = serve("--budget", BUDGET)
    assert is_stored(proxy)
    before = resource.prlimit(proxy.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(proxy.process.pid, resource.RLIMIT_FSIZE, (10_000, before[1]))
    assert_loss_is_reported(proxy)

    resource.prlimit(proxy.process.pid, resource.RLIMIT_FSIZE, before)
    assert_recovers(proxy)
    assert len(proxy.records()) == 2


def test_a_locked_database(host, store_url, caplog):
    proxy = host(BUDGET, configured(store_url, lock_timeout=0.6))
    with locked(proxy.data, store_url):
        assert_loss_is_reported(proxy)

    assert_recovers(proxy)
    assert len(re.findall("database is locked|lock timeout", caplog.text)) == 1
    assert re.search(r"works again; \d+ writes were lost", caplog.text)


def test_records_outwait_a_lock_that_requests_do_not_wait_for(host, monkeypatch):
    monkeypatch.setattr(recorder, "_WAIT_SECONDS", 0.1)
    proxy = host(BUDGET)
    with locked(proxy.data):
        assert not any(is_stored(proxy) for _ in range(5))

    assert_recovers(proxy)
    assert [record["status"] for record in proxy.records()][:5] == [200] * 5


def test_a_database_that_is_damaged_in_use_and_then_moved_away(host, caplog):
    proxy = host(BUDGET)
    assert is_stored(proxy)
    with closing(sqlite3.connect(path := proxy.data / "graticule.db")) as db:
        # The header changes too, as the proxy would otherwise go on from its cache.
        db.executescript("PRAGMA user_version = 1; PRAGMA wal_checkpoint(TRUNCATE)")
    with path.open("r+b") as file:
        file.seek(4096)
        file.write(b"\xa5" * (path.stat().st_size - 4096))
    assert_loss_is_reported(proxy)
    assert "malformed" in caplog.text

    for damaged in proxy.data.glob("graticule.db*"):
        damaged.unlink(missing_ok=True)
    assert_recovers(proxy)


def test_a_database_that_is_damaged_at_the_start_is_left_as_it_is(serve, tmp_path):
    (tmp_path / "data").mkdir()
    (path := tmp_path / "data" / "graticule.db").write_bytes(rubbish := b"rubbish" * 2000)
    proxy = serve("--budget", BUDGET)
    assert_loss_is_reported(proxy)
    assert "file is not a database" in proxy.cli("logs").output
    assert path.read_bytes() == rubbish

    path.rename(tmp_path / "damaged.db")
    assert_recovers(proxy)
    assert path.stat().st_mode & 0o777 == 0o600


def test_postgresql_going_away_and_coming_back(host, postgres, caplog):
    proxy = host(BUDGET, f"store: {(url := postgres.new_store())}")
    assert is_stored(proxy)
    with postgres.away():
        assert_loss_is_reported(proxy)

    assert is_stored(proxy)
    assert len(proxy.cli("logs", "--json", "--store", url).output.splitlines()) == 2
    assert "the store failed" in caplog.text
    assert PASSWORD not in caplog.text


def test_a_postgresql_that_has_frozen_is_waited_for_only_once(postgres, tmp_path):
    def attempt():
        try:
            store.save(transaction)
        except Unavailable as error:
            return error

    transaction = Session().rewrite([user("Hello.")]).transaction
    with closing(Store(tmp_path, postgres.new_store(), lock_timeout=0.1)) as store:
        with store.db() as db:
            (server_process,) = db.execute("SELECT pg_backend_pid()").fetchone()
        os.kill(server_process, signal.SIGSTOP)
        try:
            first, second = attempt(), attempt()
        finally:
            os.kill(server_process, signal.SIGCONT)

        assert "no answer in" in str(first.__cause__)
        assert (str(second), second.__cause__) == (str(first), None)
        until(lambda: attempt() is None)
        assert store.journal(list(transaction.journal), JournalEntry) == transaction.journal
