import sys
import tempfile

import pytest

from tests import chats
from tests.inspector.logs import get, preview, rewritten


@pytest.fixture(scope="module")
def latest(demo):
    return get(demo, "requests")["requests"][0]["id"]


def test_the_policy_on_offer_reproduces_the_logged_request(store, inspector):
    settings = {"select": {"ttl": 1}, "rules": [{"text": "Note: be brief."}], "tools": {"bash": {"ttl": 2}}}
    logged = get(inspector, f"requests/{rewritten(store, chats.agent(), **settings).id}")

    assert preview(inspector, logged["record"]["id"], logged["policy"]).json["messages"] == logged["messages"]


def test_a_preview_follows_the_edit_and_writes_nothing(store, inspector):
    record = rewritten(store, chats.agent(), budget=8000)
    with store.db() as db:
        version = db.execute("PRAGMA data_version").fetchone()
        result = preview(inspector, record.id, "extends: strict\nbudget: 1k").json
        assert db.execute("PRAGMA data_version").fetchone() == version

    assert result["record"]["tokens_after"] <= 1000 < record.tokens_after


@pytest.mark.parametrize(
    ("policy", "cause"),
    [
        ("stages: [tabnanny:check]", "Line 1: `stages`: a preview may not load code"),
        ("<<: {stages: [tabnanny:check]}", "may not load code"),
        ("rules_file: rules.yaml", "`rules_file`: a preview may not read files"),
        ("extends: ../other.yaml", "may extend only a preset"),
        ("extends: policy", "may extend only a preset"),
        ("scale: 1\nkep: 0.5", "Line 2: unknown key `kep`; did you mean `keep`?"),
        ("budget: [", "not valid YAML"),
        ("\0", "not valid YAML"),
    ],
)
def test_a_policy_that_is_wrong_or_would_load_anything_is_refused(demo, latest, policy, cause):
    response = preview(demo, latest, policy)

    assert response.status == 400
    assert cause in response.json["error"]["message"]
    assert tempfile.gettempdir() not in response.json["error"]["message"]
    assert "tabnanny" not in sys.modules


def test_a_rule_whose_condition_fails_stays_out_of_a_preview(store, inspector):
    record = rewritten(store, [chats.user("Hello.")])

    seen = preview(inspector, record.id, "extends: governed").body.decode()
    assert "Never force-push" in seen
    assert "You are the planner" not in seen


def test_a_budget_that_the_proxy_would_refuse_says_so(store, inspector):
    record = rewritten(store, [chats.system(chats.log(1)), chats.user("Hello.")])

    response = preview(inspector, record.id, "budget: 256")
    assert (response.status, response.json["error"]["code"]) == (422, "refused")


@pytest.mark.parametrize(
    ("body", "kind", "status"),
    [
        ('{"policy": ""}', "text/plain", 415),
        ('{"policy": 1}', "application/json", 400),
        (b'{"policy": "\xff"}', "application/json", 400),
        (" " * 100_001, "application/json", 413),
    ],
    ids=["form", "shape", "encoding", "size"],
)
def test_a_bad_body_is_refused(demo, latest, body, kind, status):
    response = demo.request("POST", f"/graticule/api/requests/{latest}/preview", body, content_type=kind)

    assert (response.status, response.json["error"]["code"]) == (status, "bad_body")
