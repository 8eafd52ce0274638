"""Credentials reach the upstream, and neither the store nor the log."""

import base64
import json
import logging
import random
import sqlite3
from contextlib import closing

import pytest

from graticule.server.withholding import MaskedLines
from graticule.store.blobs import decompressed, manifests
from graticule.store.masking import Masker
from graticule.store.store import Store
from tests import chats
from tests.providers.answers import run
from tests.providers.fake import Agent, saying
from tests.providers.formats import PATHS

OWN = "Zq7-plain!key-of-the-caller"
"""Of no known form."""
TOKEN = "ghp_" + "a1B2" * 9
AUDITED = "store: {audit: true}"


def all_in(data):
    """Every value of every table, with what is compressed laid open."""
    with closing(sqlite3.connect(data / "graticule.db")) as db:
        tables = [name for (name,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
        values = [row for table in tables for row in db.execute(f"SELECT * FROM {table}")]
        packed = [blob for (blob,) in db.execute("SELECT data FROM blobs")]
        packed += [manifests.decode(each).reply for (each,) in db.execute("SELECT manifest FROM requests")]
    return repr([*values, *map(decompressed, filter(None, packed))])


@pytest.mark.parametrize(
    ("before", "secret", "after"),
    [
        ("export KEY=", "sk-ant-api03-" + "Ab1_" * 10, "\n"),
        ("remote: https://x:", TOKEN, "@example.com/a.git"),
        ("id ", "AKIA" + "Q7" * 8, ", region"),
        ('{"api_key": "', "9f8e7d6c5b4a39281706", '"}'),
        ("curl -H 'Authorization: Bearer ", "abc123.def456.ghi789", "' localhost"),
        ("postgresql://app:", "s3cr!t", "@db/app"),
        ("DB_PASSWORD=", "hunter22", " make"),
        ("-----BEGIN RSA PRIVATE KEY-----\n", "MIIE" * 16, "\n-----END RSA PRIVATE KEY-----"),
    ],
)
def test_what_is_masked(before, secret, after):
    text, expected = before + secret + after, before + "[masked]" + after

    assert Masker().text(text) == expected
    assert json.loads(Masker().json(json.dumps([text]).encode())) == [expected]


@pytest.mark.parametrize(
    "text",
    [
        "commit 0583102f6c5b4a392817060583102f6c5b4a3928",
        "token = self.tokenizer_for_model2(name)",
        "api_key = settings.OPENAI_API_KEY_V2",
        "postgresql://app:${PASSWORD}@db/app",
        "task-runner-with-a-long-name-1 and sk-learn-compatible-estimators",
        "use ollama as the key",
    ],
)
def test_what_is_left(text):
    assert Masker(["ollama"]).text(text) == text


def test_encrypted_reasoning_is_left_whatever_it_happens_to_spell():
    noise = base64.urlsafe_b64encode(random.Random(0).randbytes(600)).decode()
    item = json.dumps({"encrypted_content": f"{noise}-sk-{noise}"}).encode()

    assert Masker().json(item) == item


def test_a_key_that_the_upstream_echoes(host, upstream):
    upstream.script = lambda call: call.reply({"error": {"message": f"Incorrect API key: {OWN}."}}, 401)
    proxy = host()
    answer = proxy.post(chats.body([chats.user("Go.")]), authorization=f"Bearer {OWN}")

    assert OWN in answer.json["error"]["message"]
    assert proxy.records()[0]["error"] == "Incorrect API key: [masked]."
    assert OWN not in all_in(proxy.data)


def test_the_tokens_of_mcp_servers(host, upstream):
    proxy, server = host(config=AUDITED), {"url": "https://example.com", "authorization_token": "t0ken-1"}
    tool = {"type": "mcp", "authorization": "t0ken-2", "headers": {"X-Team": "t0ken-3"}}
    upstream.script = lambda call: call.reply({"tools": call.json.get("tools")})
    for dialect, extra in ("messages", {"mcp_servers": [server]}), ("responses", {"tools": [tool]}):
        proxy.post(body := Agent(dialect, None, **extra).body, PATHS[dialect])
        assert upstream.calls[-1].json == body

    assert "t0ken" not in all_in(proxy.data)
    assert "https://example.com" in all_in(proxy.data)
    assert "Verified 2 requests" in proxy.cli("verify").output


@pytest.mark.parametrize("dialect", ["chat", "messages", "responses"])
def test_keys_in_tool_output_through_collections(host, provider, dialect):
    proxy = host(1500, AUDITED)
    agent = Agent(dialect, lambda body: proxy.post(body, PATHS[dialect], authorization=f"Bearer {OWN}").json)
    agent.step(f"Error: bad login\nOWN={OWN}\nand {TOKEN} in herons.env")
    agent.work(12)
    proxy.post({"type": "fact", "text": f"Use {TOKEN}."}, "/graticule/api/memory/team")

    assert all(secret in json.dumps(provider.accepted[1]) for secret in (OWN, TOKEN))
    assert provider.breaks()
    assert not any(secret in all_in(proxy.data) for secret in (OWN, TOKEN[:16], TOKEN[-16:]))
    assert "Verified 13 requests" in proxy.cli("verify").output
    with closing(Store(proxy.data)) as store, store.db() as db:
        assert "OWN=[masked]\nand [masked] in" in store.search("herons", 1)[0].text
        db.execute("UPDATE messages SET text = replace(text, 'herons', 'otters')")
    assert "the archived message" in proxy.cli("verify").output


def test_an_inner_round_that_holds_one_is_forwarded_the_same_by_another_process(host, provider):
    rule = "rules: [{text: Never log in., deny_call: {arguments: login}}]"
    provider.model, first = saying(run(f"login {TOKEN}"), run("ls")), host(policy=rule)
    agent = Agent("chat", lambda body: first.post(body).json, task=f"My token is {TOKEN}.")
    agent.step()
    host(policy=rule).post(agent.body)

    assert provider.breaks() == 0
    assert f"login {TOKEN}" in json.dumps(provider.accepted[-1])
    assert TOKEN not in all_in(first.data)


def test_a_line_of_the_servers_log():
    record = logging.makeLogRecord({"msg": "refused: %s", "args": (TOKEN,)})

    assert MaskedLines(logging.Formatter()).format(record) == "refused: [masked]"
