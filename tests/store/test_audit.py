"""The verifiable record, through the real commands."""

import shutil
import sqlite3
from contextlib import closing
from hashlib import sha256

import pytest

from graticule.store.blobs import zstd
from graticule.store.merkle import Tree
from graticule.store.store import Store
from tests import chats
from tests.chats import body, user
from tests.servers import cli

AUDITED = "store: {audit: true}\nrules: [Be brief.]"


@pytest.fixture
def proxy(host):
    host(config=AUDITED).post(body([user("First.")]))
    restarted = host(config=AUDITED)
    restarted.post({"type": "anchor", "text": "Be kind."}, "/graticule/api/memory/team")
    for text in ("Second.", "Third."):
        restarted.post(body([user(text)]))
    return restarted


def tamper(proxy, script):
    with closing(sqlite3.connect(proxy.data / "graticule.db")) as db:
        db.create_function("packed", 1, lambda text: zstd.compress(text.encode()))
        db.executescript(script)


def test_the_root_is_that_of_the_recursive_definition():
    def root(leaves):
        if len(leaves) == 1:
            return sha256(b"\0" + leaves[0]).digest()
        half = 1 << (len(leaves) - 1).bit_length() - 1
        return sha256(b"\1" + root(leaves[:half]) + root(leaves[half:])).digest()

    tree, leaves = Tree(), [b"%d" % n for n in range(40)]
    for n, leaf in enumerate(leaves, 1):
        assert (tree := tree.with_leaf(leaf)).root == root(leaves[:n])


@pytest.mark.parametrize(
    ("script", "finding"),
    [
        (
            "UPDATE requests SET record = CAST(replace(record, 'gpt-4o', 'gpt-4x') AS BLOB) WHERE seq = 2",
            "request {id} was altered",
        ),
        ("UPDATE requests SET tokens_after = 1 WHERE seq = 2", "request {id}: a figure was altered"),
        ("DELETE FROM requests WHERE seq = 2", "request {id} was removed"),
        ("UPDATE requests SET seq = 9 WHERE seq = 2", "request {id} was reordered"),
        ("UPDATE messages SET text = 'Fourth.' WHERE text = 'Second.'", "request {id}: the archived message"),
        ("UPDATE blobs SET data = packed('{{}}')", "request {id}: its stored text was altered"),
        ("UPDATE requests SET id = 'forged' WHERE seq = 2", "request forged is not in the log"),
        (
            "UPDATE leaves SET digest = x'' WHERE name = '{id}'; DELETE FROM requests WHERE seq = 2",
            "request {id}: its entry",
        ),
        (
            "DELETE FROM leaves WHERE name = '{id}'; DELETE FROM requests WHERE seq = 2",
            "of the log was removed",
        ),
        ("UPDATE memories SET text = 'Be rude.'", "was altered"),
        ("UPDATE memories SET type = 'fact'", "was altered"),
        ("UPDATE policies SET policy = x'00'", "was altered"),
        ("UPDATE checkpoint SET size = size - 1", "the checkpoint was altered"),
        ("UPDATE checkpoint SET root = 'x', size = 'y'", "the checkpoint was altered"),
        ("UPDATE leaves SET digest = 'x', signature = 5 WHERE name = '{id}'", "request {id}: its entry"),
        ("DELETE FROM checkpoint", "no audit log"),
    ],
)
def test_verify_names_what_was_changed(proxy, script, finding):
    second = proxy.records()[1]["id"]
    assert proxy.cli("verify").output.startswith("Verified 3 requests")
    tamper(proxy, script.format(id=second))
    result = proxy.cli("verify")

    assert result.exit_code == 1
    assert finding.format(id=second) in result.output


def test_neither_retention_nor_forgetting_breaks_it(proxy):
    proxy.post(body([user("Fourth.")]), x_graticule_memory="team")
    first, second, *_ = proxy.records()
    with closing(Store(proxy.data)) as store:
        store.expire(before=first["time"] + 1e-5, max_bytes=10**9)
    proxy.cli("forget", second["id"])
    proxy.cli("forget", "--scope", "team")

    assert proxy.cli("verify").output.startswith("Verified 1 requests")


def test_a_saved_checkpoint_exposes_a_return_to_an_older_copy(proxy, tmp_path):
    with closing(sqlite3.connect(proxy.data / "graticule.db")) as db:
        (older := tmp_path / "older").mkdir()
        db.execute("VACUUM INTO ?", (str(older / "graticule.db"),))
    shutil.copy(proxy.data / "graticule.key.pub", older)
    proxy.post(body([user("Later.")]))
    saved = ("--checkpoint", tmp_path / "saved.json")

    assert proxy.cli("verify", *saved).exit_code == proxy.cli("verify", *saved).exit_code == 0
    assert cli("verify", "--data-dir", older).exit_code == 0
    assert "does not extend the saved checkpoint" in cli("verify", "--data-dir", older, *saved).output


def test_a_forged_tree_is_not_built_upon_and_the_agent_keeps_working(proxy):
    tamper(proxy, "UPDATE checkpoint SET peaks = zeroblob(length(peaks))")
    response = proxy.post(body([user("Later.")]))
    assert (response.status, response.headers["x-graticule-fallback"]) == (200, "store")


def test_records_from_before_the_log_are_counted_apart(host):
    host().post(body([user("Early.")]))
    proxy = host(config=AUDITED)
    proxy.post(body([user("Late.")]))

    assert proxy.cli("verify").output.endswith("1 more are older than the log.\n")


def test_a_policy_can_require_its_rules_to_be_signed(host, provider, tmp_path):
    (rules := tmp_path / "rules.yaml").write_text("rules:\n  - Never push to main.\n")
    (policy := tmp_path / "signed.yaml").write_text(text := "rules_file: rules.yaml\nsigned_by: team.key.pub")
    assert "is not signed" in cli("check", policy).output
    cli("sign", rules, "--key", tmp_path / "team.key")
    rules.write_bytes(b"\xef\xbb\xbf" + rules.read_bytes().replace(b"\n", b"\r\n"))
    proxy = host(policy=text)

    rules.write_text("rules:\n  - Always push to main.\n")
    proxy.post(body([user("Hi")]))
    assert "Never push to main." in chats.text_of(provider.accepted[0]["messages"])
    assert "has changed since" in cli("check", policy).output
