import json
from contextlib import closing

import pytest

from graticule.inspector.conversation import MAX_COLUMNS
from graticule.store.records import LoggedEvent
from graticule.store.store import Store
from tests import chats
from tests.inspector import sessions
from tests.inspector.logs import ask, conversing, get, log, preview, rewritten
from tests.providers.answers import Say, run
from tests.providers.fake import Agent, saying
from tests.servers import completion
from tests.store.databases import until


def ids(page, name="requests"):
    return [item["id"] for item in page[name]]


def test_pages_run_newest_first_and_do_not_shift_as_requests_arrive(store, inspector):
    logged = [log(store, conversation=f"c{n % 3}").id for n in range(5)]

    first = get(inspector, "requests?limit=3")
    recent = get(inspector, "conversations?limit=2")
    older = get(inspector, f"conversations?before={recent['next']}")
    log(store)
    second = get(inspector, f"requests?limit=3&before={first['next']}")

    assert ids(first) + ids(second) == logged[::-1]
    assert second["next"] is None
    assert (ids(recent, "conversations"), ids(older, "conversations")) == (["c1", "c0"], ["c2"])


def test_filters_choose_the_same_requests_for_lists_and_totals(store, inspector):
    log(store)
    odd = log(store, model="Local_7b", action="collected", status=429, time=2000.0, conversation="beef")

    for query in ("model=Local_7b", "action=collected", "outcome=failed", "since=1500", "conversation=beef", "q=bee", "q=local", "q=_", f"q={odd.id}"):  # fmt: skip
        assert ids(get(inspector, f"requests?{query}")) == [odd.id], query
        assert ids(get(inspector, f"conversations?{query}"), "conversations") == ["beef"], query
        assert get(inspector, f"totals?{query}")["requests"] == 1, query


def test_errors_are_json_that_names_the_cause(demo):
    cases = [
        ("requests?limit=0", 400, "limit"),
        ("requests?limit=many", 400, "limit"),
        (f"requests?before={10**30}", 400, "before"),
        ("requests?action=eaten", 400, "eaten"),
        ("requests?modle=x", 400, "modle"),
        ("totals?since=nan", 400, "since"),
        ("totals?q=%00", 400, "`q`"),
        ("messages", 400, "`q`"),
        ("messages/xyz", 400, "hex digits"),
        ("messages/0000000000", 404, "0000000000"),
        ("search?q=a&offset=-1", 400, "offset"),
        ("requests/nope/find?q=%20", 400, "`q`"),
        ("requests/nope/body?side=left", 400, "left"),
        ("requests/nope", 404, "request nope"),
        ("conversations/nope", 404, "conversation nope"),
        ("nope", 404, "/api/nope"),
        ("../../app.py", 404, "Not Found"),
    ]
    for path, status, cause in cases:
        response = ask(demo, path)
        assert response.status == status, path
        assert cause in response.json["error"]["message"], path


def test_a_broken_store_is_a_503(store, inspector):
    with store.db() as db:
        db.execute("DROP TABLE requests")

    response = ask(inspector, "requests")
    assert (response.status, response.json["error"]["code"]) == (503, "store_failed")


@pytest.mark.parametrize("path", ["", "js/main.js", "api/requests", "api/nope"])
def test_every_answer_is_locked_down(demo, path):
    headers = demo.request("GET", f"/graticule/{path}").headers

    assert headers["content-security-policy"].startswith("default-src 'none'; script-src 'self';")
    assert "unsafe" not in headers["content-security-policy"]
    assert (headers["x-content-type-options"], headers["cache-control"]) == ("nosniff", "no-store")


def test_the_pulse_changes_when_a_request_arrives_and_when_it_is_answered(store, inspector):
    pulses = [get(inspector, "pulse")["pulse"]]
    record = log(store, status=None)
    pulses.append(get(inspector, "pulse")["pulse"])
    record.status = 200
    store.finish(record, {})
    pulses += [get(inspector, "pulse")["pulse"] for _ in range(2)]

    assert len(set(pulses)) == 3


def test_a_request_gives_each_change_its_stage_and_reason_and_the_digest_whole(demo):
    request = get(demo, f"requests/{ids(get(demo, 'requests'))[0]}")

    changed = [m for m in request["messages"] if m["fate"] not in ("kept", "added")]
    assert len(changed) > 20
    assert all(message["stage"] and message["reason"] for message in changed)
    task, digest = request["messages"][1]["forwarded"]
    assert (task["added"], digest["added"]) == (False, True)
    assert digest["text"].rstrip().endswith(">")
    assert request["attention"]["after"]["low"] > request["attention"]["before"]["low"]
    assert request["attention"]["after"]["tenured"] <= request["attention"]["before"]["tenured"]


def test_an_original_comes_back_exactly(store, inspector):
    text = "half a pair \ud83d, a NUL \0 and 日本語"
    record = rewritten(store, [chats.user(text)])

    handle = get(inspector, f"requests/{record.id}")["messages"][0]["handle"]
    assert get(inspector, f"messages/{handle}")["text"] == text


def test_the_state_has_the_rules_in_force_and_the_awe_lists(store, inspector):
    record = rewritten(
        store, chats.agent(*chats.says("Never touch the lock file.")), rules=[{"text": "Be brief."}]
    )

    state = get(inspector, f"requests/{record.id}/state")
    assert [(rule["source"], rule["text"]) for rule in state["rules"]] == [("policy", "Be brief."), ("user", "Never touch the lock file.")]  # fmt: skip
    assert [own["name"] for own in state["awe"]["lists"]] == ["T1", "T2", "B1", "B2"]
    scores = [entry["score"] for entry in state["awe"]["lists"][0]["entries"]]
    assert scores
    assert scores == sorted(scores, reverse=True)


def test_the_map_of_a_long_conversation_is_sampled_but_has_every_collection(store, inspector):
    actions = ["collected" if n % 17 == 9 else "appended" for n in range(200)]
    for action in actions:
        log(store, action=action)

    sampled = [column["index"] for column in get(inspector, "conversations/c0")["map"]["columns"]]
    assert len(sampled) <= MAX_COLUMNS
    assert {0, 199, *range(9, 200, 17)} <= set(sampled)


def test_an_intervention_is_listed_once_however_many_records_repeat_it(store, inspector):
    events = [
        LoggedEvent(3, "loops", "note", "goes round"),
        LoggedEvent(3, "layer", "digest", "no intervention"),
    ]
    first = log(store, events=events)
    log(store, events=events)
    log(store, events=[*events, LoggedEvent(9, "loops", "note", "goes round")])

    [listed] = get(inspector, "conversations/c0")["interventions"]
    assert (listed["request"], listed["turn"], listed["times"]) == (first.id, 3, 2)


@pytest.mark.parametrize("dialect", ["chat", "messages", "responses"])
def test_a_governed_conversation_can_be_inspected_and_previewed(inspector, host, provider, dialect):
    provider.model = saying(run("git push -f"), run("ls"), Say("Done."))
    proxy = host(policy="extends: governed")
    path = {"chat": "/v1/chat/completions", "messages": "/v1/messages", "responses": "/v1/responses"}[dialect]
    Agent(dialect, lambda body: proxy.post(body, path).json).work(2)

    records = get(inspector, "requests")["requests"]
    conversation = get(inspector, f"conversations/{records[0]['conversation']}")
    assert (conversation["totals"]["requests"], conversation["totals"]["inner_rounds"]) == (2, 1)
    assert any("Never force-push" in event["reason"] for event in conversation["interventions"])
    for record in records:
        request = get(inspector, f"requests/{record['id']}")
        assert "Never force-push" in json.dumps(request["messages"])
        assert get(inspector, f"requests/{record['id']}/state")["rules"][0]["enforced"]
        assert preview(inspector, record["id"], request["policy"]).json["same"]
        assert request["reply"]
    assert len(provider.accepted) == 3


@pytest.mark.parametrize(
    "opening",
    [
        [sessions.OPENING, sessions.REQUEST],
        ["<command-name>/model</command-name>\n<command-args>opus</command-args>", "hi", sessions.REQUEST],
        ["# AGENTS.md instructions for /src\n\n<INSTRUCTIONS>\nUse tabs.\n</INSTRUCTIONS>", sessions.REQUEST],
        [f"<task>\n{sessions.REQUEST}\n</task>\n<environment_details>\nOpen tabs\n</environment_details>"],
    ],
)
def test_the_title_is_the_first_real_request(store, inspector, opening):
    rewritten(
        store, [chats.user(opening[0]), *(message for text in opening[1:] for message in chats.says(text))]
    )

    assert get(inspector, "conversations")["conversations"][0]["title"] == sessions.REQUEST


def test_chats_that_open_alike_have_their_own_titles_and_rules(store, inspector):
    rules = [f"Never touch the {name} module." for name in ("alpha", "beta", "gamma")]
    last = [
        conversing(store, [chats.user("hi"), *chats.says(rule), *chats.work(1)])[-1].record for rule in rules
    ]

    assert [own["title"] for own in get(inspector, "conversations")["conversations"]] == rules[::-1]
    for record, rule in zip(last, rules, strict=True):
        assert [own["text"] for own in get(inspector, f"requests/{record.id}/state")["rules"]] == [rule]


def test_a_fork_and_its_origin_name_each_other(store, inspector):
    history = chats.agent(turns=4)
    origin = conversing(store, history, 9000)[-1].record.conversation
    other = [*history[:-4], *chats.says("Try it another way.")]
    fork = chats.Session(9000, store=store).rewrite(other).record.conversation

    assert [(own["id"], own["title"], own["turn"]) for own in get(inspector, f"conversations/{origin}")["forks"]] == [(fork, "Try it another way.", 3)]  # fmt: skip
    assert get(inspector, f"conversations/{fork}")["origin"]["title"] == "Fix the failing build."


def test_a_collection_has_one_number_everywhere(store, inspector):
    record = conversing(store, chats.agent(turns=12))[-1].record
    conversation = get(inspector, f"conversations/{record.conversation}")

    assert conversation["collections"]
    for collection in conversation["collections"]:
        request = get(inspector, f"requests/{collection['id']}")
        [digest] = [event for event in request["record"]["events"] if event["kind"] == "digest"]
        [point] = [own for own in conversation["requests"] if own["id"] == collection["id"]]
        assert collection["turn"] == point["turn"] == request["turn"] == digest["turn"]


def test_search_is_grouped_counted_paged_and_kept_to_one_conversation(store, inspector):
    shared = chats.step("The zebra is shared.")
    few = rewritten(store, [chats.user("Count the first herd."), *shared])
    own = [message for n in range(7) for message in chats.step(f"A Zebra, number {n}.")]
    many = rewritten(store, [chats.user("Count the second herd."), *shared, *own])

    pages = [get(inspector, f"search?q=zebra&limit=1&offset={offset}") for offset in (0, 1)]
    groups = {group["title"]: group for page in pages for group in page["conversations"]}
    assert [(page["total"], page["total_conversations"], page["next"]) for page in pages] == [
        (8, 2, 1),
        (8, 2, None),
    ]
    assert {title: group["count"] for title, group in groups.items()} == {"Count the first herd.": 1, "Count the second herd.": 7}  # fmt: skip
    [hit] = groups["Count the first herd."]["messages"]
    assert hit["excerpt"] == ["The ", "zebra", " is shared."]
    assert [
        get(inspector, f"search?q=zebra&conversation={r.conversation}")["total"] for r in (few, many)
    ] == [1, 8]
    assert len(get(inspector, f"messages?q=zebra&conversation={many.conversation}&offset=5")["messages"]) == 3
    assert [found["handle"] for found in get(inspector, f"messages?q={hit['handle']}")["messages"]] == [
        hit["handle"]
    ]


def test_a_brief_shows_with_its_call_and_whether_the_prompt_has_it(host, upstream):
    upstream.script = lambda call: call.reply(completion(chats.assistant("Pending: the zebra module.")))
    server = host(2400, policy="extends: briefed")
    for messages in chats.prefixes(chats.agent(turns=12)):
        name = server.post(chats.body(messages)).headers["x-graticule-request-id"]
        until(lambda: get(server, "requests?outcome=pending")["requests"] == [])
    [call, *_] = get(server, f"conversations/{get(server, f'requests/{name}')['record']['conversation']}")[
        "briefs"
    ]

    assert (call["text"], call["status"]) == ("Pending: the zebra module.", 200)
    assert "Write a handoff" in json.dumps(get(server, f"requests/{call['id']}/prompt"))
    brief = get(server, f"requests/{name}/state")["brief"]
    assert (brief["text"], brief["lines_sent"]) == (call["text"], 1)


def test_without_text_the_decisions_still_show(store, inspector):
    with closing(Store(store.folder, text=False)) as textless:
        record = rewritten(textless, chats.agent())

    request = get(inspector, f"requests/{record.id}")
    assert not request["has_text"]
    assert {"kept", "archived"} <= {message["fate"] for message in request["messages"]}
    assert get(inspector, f"conversations/{record.conversation}")["title"] == ""
    assert ask(inspector, f"requests/{record.id}/state").json["error"]["code"] == "no_text"
    assert preview(inspector, record.id, "").json["error"]["code"] == "no_text"
