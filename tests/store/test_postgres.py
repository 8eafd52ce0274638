"""What only PostgreSQL has: a URL, a limit on connections, and the copy into it."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from graticule.store.store import Store
from graticule.store.transfer import TABLES
from tests.chats import agent, body, user
from tests.servers import cli
from tests.store.databases import PASSWORD


def contents(store):
    with closing(store), store.db() as db:
        return {table: set(db.execute(f"SELECT * FROM {table}")) for table in TABLES}


def test_a_copy_is_whole_still_verifies_and_can_be_continued(host, postgres):
    url, old = postgres.new_store(), host(3000, "store: {audit: true}")
    old.post({"type": "anchor", "text": "Be kind."}, "/graticule/api/memory/team")
    for messages in (agent(), [user("\x00 \ud800 é")]):
        old.post(body(messages))

    assert old.cli("copy", "--store", url).output.startswith("Copied 2 requests")
    assert contents(Store(old.data, url)) == contents(Store(old.data))
    assert old.cli("verify", "--store", url).output == old.cli("verify").output

    assert "x-graticule-fallback" not in host(config=f"store: {url}").post(body([user("Later.")])).headers
    assert old.cli("verify", "--store", url).output.startswith("Verified 3 requests")
    assert "is in use already" in old.cli("copy", "--store", url).output


def test_a_copy_leaves_out_no_table(postgres, tmp_path):
    with closing(Store(tmp_path, postgres.new_store())) as store, store.db() as db:
        tables = db.execute("SELECT tablename FROM pg_tables WHERE schemaname = current_schema()")
        assert {name for (name,) in tables} == {*TABLES, "format"}


def test_commands_find_the_store_by_flag_variable_or_file(host, postgres, tmp_path, monkeypatch):
    url = postgres.new_store()
    name = host(config=f"store: {url}").post(body([user("Hello.")])).headers["x-graticule-request-id"]

    assert name in cli("logs", "--store", url).output
    assert name in cli("logs", "--config", tmp_path / "config.yaml").output
    monkeypatch.setenv("GRATICULE_STORE", url)
    assert "Hello." in cli("search", "hello").output
    assert cli("stats").exit_code == cli("show", "last").exit_code == cli("forget", name).exit_code == 0
    assert not (tmp_path / "data").exists()


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://nobody:{password}@127.0.0.1:{port}/postgres",
        "postgresql://127.0.0.1:{port}/absent?password={password}",
        "postgresql://me:a@{password}@127.0.0.1:{port}/postgres",
        "postgresql://127.0.0.1:{password}/b@127.0.0.1:{port}/postgres",
        "postgresql://me:{password}%zz@127.0.0.1:{port}/postgres",
        "postgresql://me:{password}@[127.0.0.1",
        "mysql://me:{password}@127.0.0.1:{port}/postgres",
    ],
)
def test_no_error_shows_the_password(postgres, url):
    result = cli("logs", "--store", url.format(password=PASSWORD, port=postgres.port))

    assert (result.exit_code, result.output[:6]) == (1, "Error:")
    assert PASSWORD not in result.output


def test_many_threads_share_a_few_connections(postgres, tmp_path):
    def server_process(_):
        with store.db() as db:
            return db.execute("SELECT pg_backend_pid(), pg_sleep(0.005)").fetchone()[0]

    with (
        closing(Store(tmp_path, postgres.new_store(), connections=3)) as store,
        ThreadPoolExecutor(20) as threads,
    ):
        assert len(set(threads.map(server_process, range(60)))) <= 3
