import sys
import tempfile

import pytest
import yaml

from tests import chats
from tests.inspector.logs import ask, get, preview, rewritten
from tests.servers import completion


@pytest.fixture(scope="module")
def latest(demo):
    return get(demo, "requests")["requests"][0]["id"]


def test_the_policy_on_offer_reproduces_the_logged_request(store, inspector):
    settings = {"select": {"ttl": 1}, "rules": [{"text": "Note: be brief."}], "tools": {"bash": {"ttl": 2}}}
    logged = get(inspector, f"requests/{rewritten(store, chats.agent(), **settings).id}")

    assert preview(inspector, logged["record"]["id"], logged["policy"]).json["messages"] == logged["messages"]


OWN = """# Ours.
extends: default
budget: auto
rules:
  - {text: Only plan., when: {headers: {x-role: planner}}}
  - {text: Only review., when: {headers: {x-role: reviewer}}}
"""


def newest(server):
    return get(server, f"requests/{get(server, 'requests')['requests'][0]['id']}")


def test_the_editor_has_the_users_own_file_and_unedited_it_previews_as_logged(host, upstream, tmp_path):
    def counting_more(call):
        call.reply(
            {
                **completion(),
                "usage": {"prompt_tokens": int(1.3 * chats.size(call.json)), "completion_tokens": 1},
            }
        )

    upstream.script, server = counting_more, host(3000, "rules: [Be brief.]", OWN)
    for messages in chats.prefixes(chats.agent(turns=14)):
        server.post(chats.body(messages, model="local"), x_role="planner")
    logged = newest(server)
    result = preview(server, logged["record"]["id"], logged["editor"]["text"]).json

    assert logged["record"]["ratio"] > 1
    assert logged["editor"]["text"] == logged["policy"] == OWN
    assert (result["same"], result["settings"], result["messages"]) == (True, [], logged["messages"])
    assert str(tmp_path / "policy.yaml") in logged["editor"]["advice"][0]
    assert "`--budget` overrides" in logged["editor"]["advice"][1]
    rules = yaml.safe_load(logged["editor"]["applied"])["rules"]
    assert [(rule["text"], "when" in rule) for rule in rules] == [("Be brief.", False), ("Only plan.", True)]


def test_each_request_keeps_the_policy_that_applied_to_it(host):
    server, body = host(2000), chats.body(chats.agent(turns=12))
    names = [
        server.post(body, **chosen).headers["x-graticule-request-id"]
        for chosen in ({}, {"x_graticule_policy": "off"})
    ]
    later = host(2000, policy="keep: 0.2")
    names.append(later.post(body).headers["x-graticule-request-id"])
    first, off, retried = (get(later, f"requests/{name}") for name in names)

    assert [yaml.safe_load(own["editor"]["applied"]) for own in (first, off, retried)] == [
        {"budget": 2000}, {"budget": 2000, "enabled": False}, {"budget": 2000, "keep": 0.2},
    ]  # fmt: skip
    assert (off["editor"]["text"], first["editor"]["changed_since"]) == ("extends: 'off'\n", ["keep"])
    assert all(
        preview(later, own["record"]["id"], own["policy"]).json["same"] for own in (first, off, retried)
    )
    assert preview(later, names[0], first["editor"]["text"]).json["differs_because"] == ["the policy has changed since, in keep"]  # fmt: skip


def test_a_preview_says_so_if_the_policy_changed_midway(host):
    history = chats.agent(turns=16)
    host(2500, policy="keep: 0.1").post(chats.body(history[:-4]))
    (server := host(2500, policy="keep: 0.8")).post(chats.body(history))
    logged = newest(server)

    [cause] = preview(server, logged["record"]["id"], logged["policy"]).json["differs_because"]
    assert "changed during this conversation" in cause


def test_a_preview_names_what_it_changed_and_the_pins_that_failed(store, inspector):
    record = rewritten(store, chats.agent(turns=16), budget=3000)
    logged = get(inspector, f"requests/{record.id}")["messages"]

    result = preview(inspector, record.id, "pins: [{tool: bash}, {pattern: okapi}]").json
    moved = [
        (old, new) for old, new in zip(logged, result["messages"], strict=True) if old["fate"] != new["fate"]
    ]
    assert (result["settings"], result["same"]) == (["pins"], False)
    assert moved
    assert all(new["was"]["fate"] == old["fate"] for old, new in moved)
    assert any("okapi" in warning and "matched no message" in warning for warning in result["warnings"])
    assert any(warning.startswith("pinned, but not forwarded whole") for warning in result["warnings"])


def test_a_refused_request_shows_its_parts_by_size_and_previews_at_another_budget(host):
    tools = [{"type": "function", "function": {"name": name, "description": chats.log(1, n)}} for name, n in (("small", 2), ("large", 90))]  # fmt: skip
    server = host(1000)
    assert (
        server.post(chats.body([chats.system(chats.log(2)), chats.user("Hello.")], tools=tools)).status == 400
    )
    logged = newest(server)
    name, parts = logged["record"]["id"], logged["parts"]

    assert (logged["record"]["model"], bool(logged["record"]["conversation"])) == ("gpt-4o", True)
    assert [part["kind"] for part in parts] == [
        "tool definition",
        "system message",
        "tool definition",
        "user message",
    ]
    assert (parts[0]["name"], sum(part["tokens"] for part in parts)) == (
        "large",
        logged["record"]["tokens_before"],
    )
    assert {(message["fate"], message["lines_sent"]) for message in logged["messages"]} == {("refused", 0)}
    assert ask(server, f"requests/{name}/body").json["error"]["code"] == "not_forwarded"
    assert "was refused" in server.cli("show", name, "--body").output
    assert preview(server, name, logged["policy"]).status == 422
    assert preview(server, name, logged["policy"], budget="8k").json["record"]["action"] == "untouched"
    assert "budget" in preview(server, name, logged["policy"], budget="much").json["error"]["message"]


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
