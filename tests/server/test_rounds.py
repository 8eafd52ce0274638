"""Inner rounds, through the official SDKs, in each dialect, streamed or not."""

import json
import re
import threading

import pytest

from tests import chats
from tests.providers.answers import Say, run
from tests.providers.fake import Agent, looping, saying, size, tokens_of
from tests.providers.formats import ALL_DIALECTS, PATHS, as_chat
from tests.providers.sdks import ERRORS, sdk
from tests.servers import chunk

PORT = """
rules:
  - text: Never use port 8080.
    deny_call: {tool: "*", arguments: "\\\\b8080\\\\b"}
"""
SIGNED = "rules:\n  - {text: End with DONE., check_reply: {must_match: 'DONE$', must_not_match: secret}}"
RECALL = "recall: {tool: true, page_tokens: 400}"
BAD, GOOD = run("serve --port 8080", "Trying é."), run("serve --port 9090", "Better 🎉.")

each_dialect = pytest.mark.parametrize("dialect", ALL_DIALECTS)


@pytest.fixture(params=[f"{dialect}{mode}" for dialect in ALL_DIALECTS for mode in ("", " streamed")])
def connect(request):
    """Gives an agent that talks to a proxy through an SDK, and keeps the events that it was sent."""
    dialect, _, streamed = request.param.partition(" ")

    def agent_for(proxy, **headers):
        def post(body):
            with sdk(
                dialect, proxy.url, stream=bool(streamed), on_event=agent.events.append, **headers
            ) as send:
                return send(body)

        agent = Agent(dialect, post)
        agent.events, agent.streamed = [], bool(streamed)
        return agent

    return agent_for


def prompt(agent, body):
    return as_chat(agent.dialect, body)


def byte_by_byte(call, events):
    for byte in b"".join(events).replace(b"\n", b"\r\n"):
        call.send(bytes([byte]))
    call.send(b"")


def test_a_denied_call_never_reaches_the_client_and_the_model_tries_again(host, provider, connect):
    provider.model, provider.deliver, proxy = saying(BAD, GOOD), byte_by_byte, host(config=PORT)
    agent = connect(proxy)
    said = agent.step()

    assert said["calls"] == [{"command": "serve --port 9090"}]
    assert said["content"].endswith("Better 🎉.")
    assert "--port 8080" not in f"{agent.events}{agent.reply}"
    assert "breaks this rule] Never use port 8080." in prompt(agent, provider.accepted[1])[-1]["content"]
    assert tokens_of(agent.reply) == (sum(size(agent.dialect, body) for body in provider.accepted), 14)

    own, inner = proxy.records()
    assert inner["parent"] == own["id"]
    assert [event["kind"] for event in own["events"] if event["stage"] == "rounds"] == ["denial", "round"]
    assert "an inner round of" in proxy.cli("show", inner["id"]).output


def test_later_requests_hold_the_rounds_through_restarts_and_collections(host, provider, connect):
    provider.model = lambda n, _: BAD if n % 5 == 0 else run(f"cat {n}.py", f"Step {n}.")
    agent = connect(host(3000, PORT))
    agent.work(3)
    agent.post = connect(host(3000, PORT)).post
    agent.work(3)
    assert (len(provider.accepted), provider.breaks()) == (8, 0)

    agent.work(18)
    provider.assert_bounded(agent.dialect, 3000)


def test_a_regenerated_reply_has_rounds_of_its_own(host, provider, connect):
    provider.model = saying(BAD, GOOD, run("ls"))
    agent = connect(host(config=PORT))
    agent.step()
    first, agent.history = agent.history, agent.history[:1]
    agent.work(2)
    agent.history = first
    agent.step()

    assert ["--port 8080" in json.dumps(body) for body in provider.accepted[-2:]] == [False, True]
    assert provider.rejected == []


def test_a_model_that_never_complies_ends_in_a_plain_message_and_the_conversation_goes_on(
    host, provider, connect
):
    both = Say("Trying.", (*run("ls").calls, *BAD.calls))
    provider.model, proxy = saying(both, both, both, Say("Sorry.")), host(config=PORT)
    agent = connect(proxy)
    said = agent.step()

    assert (said["calls"], len(provider.accepted)) == ([], 3)
    assert said["content"].endswith("Never use port 8080.")
    assert not re.search("""_reason': 'tool_(use|calls)""", str(agent.reply))
    assert len(proxy.events("denial")) == 3
    agent.say("Use another port.")
    assert (agent.step()["content"], provider.breaks(), provider.rejected) == ("Sorry.", 0, [])


@each_dialect
def test_text_flows_at_once_while_calls_are_held(host, provider, dialect):
    text_arrived = threading.Event()

    def pausing(call, events):
        first_call = next(
            i for i, event in enumerate(events) if b'"bash"' in event and b"response.created" not in event
        )
        call.send(b"".join(events[:first_call]))
        if text_arrived.wait(20):
            call.send(b"".join(events[first_call:]))
        call.send(b"")

    provider.model, provider.deliver = saying(GOOD), pausing
    with sdk(
        dialect,
        host(config=PORT).url,
        stream=True,
        on_event=lambda e: "Bett" in str(e) and text_arrived.set(),
    ) as post:
        assert Agent(dialect, post).step()["calls"]


@each_dialect
@pytest.mark.parametrize("round_", [0, 1])
@pytest.mark.parametrize("cleanly", [False, True])
def test_a_stream_cut_midway_gives_an_error_and_no_call(host, provider, dialect, round_, cleanly):
    def cut(call, events):
        whole = len(provider.accepted) <= round_
        call.send(b"".join(events if whole else events[:-4]))
        if whole or cleanly:
            call.send(b"")

    provider.model, provider.deliver, events = saying(BAD), cut, []
    with (
        sdk(dialect, host(config=PORT).url, stream=True, on_event=events.append) as post,
        pytest.raises(ERRORS, match="upstream"),
    ):
        Agent(dialect, post).step()
    assert "serve" not in str(events).replace("server", "")


def test_an_upstream_error_in_a_later_round_reaches_the_client(host, upstream, provider, connect):
    provider.model = saying(BAD)
    error = {"type": "error", "error": {"type": "rate_limit_error", "message": "Slow down."}}
    upstream.script = lambda call: call.reply(error, 429) if provider.accepted else provider(call)
    with pytest.raises(ERRORS, match="Slow down"):
        connect(host(config=PORT)).step()


def test_a_guard_that_fails_withholds_the_call(host, provider):
    policy = "rules: [{text: No repeats., deny_call: {arguments: '^(a|aa)+$'}}]\nrounds: {retries: 0}"
    provider.model, proxy = saying(run("a" * 90 + "b")), host(policy=policy)
    said = Agent("chat", lambda body: proxy.post(body).json).step()

    assert said["calls"] == []
    assert "could not be checked against this rule] No repeats." in said["content"]


@pytest.mark.parametrize("reply", [b"not json", b'{"choices": [{"message": {"tool_calls": "8080"}}]}'])
def test_a_reply_that_cannot_be_read_is_withheld(host, upstream, reply):
    upstream.script = lambda call: call.reply(reply)
    response = host(config=PORT).post(chats.body([chats.user("Hi")]))

    assert (response.status, b"8080" in response.body) == (502, False)


def test_calls_without_an_index_are_told_apart_and_checked(host, upstream):
    def script(call):
        port = 8080 if len(upstream.calls) == 1 else 9090
        call.begin_stream()
        for n, arguments in enumerate(("{}", json.dumps({"port": port}))):
            extra = {"extra_content": {"google": {"thought_signature": "c2ln"}}}
            call.send(
                chunk(
                    {
                        "tool_calls": [
                            {"id": f"c{n}", "function": {"name": "bash", "arguments": arguments}, **extra}
                        ]
                    }
                )
            )
        call.send(b"data: [DONE]\n\n"), call.send(b"")

    upstream.script = script
    body = host(config=PORT).post(chats.body([chats.user("Hi")], stream=True)).body

    assert (b"8080" in body, body.count(b"thought_signature"), b"9090" in body) == (False, 2, True)
    assert len(upstream.calls[1].json["messages"][1]["tool_calls"]) == 2


def test_a_rule_can_bind_a_planner_and_leave_its_workers_free(host, provider):
    policy = """rules:
      - {text: Delegate., deny_call: bash, when: {headers: {X-Role: "plan*"}}}
      - {text: Think., deny_call: bash, when: {model: "o3*"}}"""
    proxy = host(policy=policy)

    def calls(model="gpt-4o", **headers):
        return len(Agent("chat", lambda body: proxy.post(body, **headers).json, model=model).step()["calls"])

    assert (calls(x_role="planner"), calls(model="o3-mini"), calls(x_role="worker")) == (0, 0, 1)
    assert "Delegate." not in str(provider.accepted[-1])


def test_the_rules_of_the_configuration_hold_under_any_policy_and_refuse_what_they_cannot_check(
    host, provider
):
    provider.model, proxy = saying(BAD), host(config=PORT)
    agent = Agent("chat", lambda body: proxy.post(body, x_graticule_policy="off").json)

    assert agent.step()["calls"] == []
    assert proxy.post({**agent.body, "n": 2}).json["error"]["param"] == "n"


@pytest.mark.parametrize("mode", ["log_only", "shadow"])
def test_a_rule_that_only_logs_withholds_nothing(host, provider, connect, mode):
    provider.model = saying(BAD)
    proxy = host(config=PORT + "    log_only: true" * (mode == "log_only"), shadow=mode == "shadow")

    assert connect(proxy).step()["calls"] == [{"command": "serve --port 8080"}]
    assert [reason[:27] for reason in proxy.events("denial")] == ["logged only: the call bash "]


def test_a_final_reply_that_fails_its_check_is_held_and_written_again(host, provider, connect):
    provider.model = saying(
        run("ls", "No mark needed."), Say("The secret is 7. DONE"), Say("Fixed."), Say("Fixed. DONE")
    )
    provider.deliver, proxy = byte_by_byte, host(policy=SIGNED)
    agent = connect(proxy)

    assert [agent.step()["content"] for _ in range(2)] == ["No mark needed.", "Fixed. DONE"]
    assert "secret" not in str(agent.events)
    assert "End with DONE." in prompt(agent, provider.accepted[-1])[-1]["content"]
    agent.say("Thanks.")
    agent.step()
    assert (len(proxy.events("check")), provider.breaks(), provider.rejected) == (2, 0, [])


def test_a_reply_that_never_passes_is_replaced_by_the_rule(host, provider, connect):
    provider.model = saying(Say("The secret is 7."))
    agent = connect(host(policy=SIGNED))

    assert (
        agent.step()["content"]
        == "[graticule: the model's reply was withheld, because it breaks this rule] End with DONE."
    )
    assert "secret" not in f"{agent.events}{agent.reply}"


def recall(*others, **arguments):
    return Say("", (("graticule_recall", arguments), *others))


def test_the_recall_tool_returns_archived_text_in_pages_and_never_leaks(host, provider, connect):
    secret = chats.source(777, 30) + "\nVAULT_PHRASE = 'plum tree'"
    proxy = host(3500, policy=RECALL)
    agent = connect(proxy)
    agent.step(secret)
    agent.work(16)

    def model(n, body):
        last = prompt(agent, body)[-1]["content"]
        if n == 17:
            return recall(query="vault phrase")
        handle = re.search(r", (\w{10})\]", last)[1]
        return [
            recall(handle=handle),
            recall(handle=handle, page=2),
            recall(handle=handle, lines="121"),
            GOOD,
        ][n - 18]

    provider.model = model
    assert agent.step()["calls"] == [{"command": "serve --port 9090"}]
    found, first, second, line = (prompt(agent, body)[-1]["content"] for body in provider.accepted[18:])
    pages = "\n".join(
        "\n".join(re.search(r"(?s)<data.*?\n.*?\n(.*)\n</data", page).groups()) for page in (first, second)
    )

    assert "plum tree" in found
    assert "plum tree" in line
    assert (secret.startswith(pages), len(pages) > 1500, "page 3 has more" in second) == (True, True, True)
    assert all("graticule_recall" in json.dumps(body["tools"]) for body in provider.accepted)
    assert "graticule_recall opens" in prompt(agent, provider.accepted[-1])[0]["content"]
    assert "graticule_recall" not in f"{agent.events}{agent.history}{agent.reply}"
    assert len(proxy.events("recall")) == 4
    provider.assert_bounded(agent.dialect, 3500, collections=1)


def test_a_recall_beside_the_clients_own_call_is_answered_with_its_next_request(host, provider, connect):
    provider.model = saying(recall(*GOOD.calls, handle="0123456789"), Say("Done."))
    agent = connect(host(policy=RECALL))

    assert agent.step("Listening.")["calls"] == [{"command": "serve --port 9090"}]
    agent.step()
    results = [m["content"] for m in prompt(agent, provider.accepted[1]) if m["role"] == "tool"]
    assert results == [
        "[graticule: no message of this conversation has that handle; try a `query`]",
        "Listening.",
    ]
    assert (provider.breaks(), provider.rejected) == (0, [])


def test_a_model_that_only_ever_recalls_is_stopped(host, provider, connect):
    provider.model = saying(recall(query="anything"))
    said = connect(host(policy=RECALL)).step()

    assert (said["calls"], len(provider.accepted)) == ([], 5)
    assert "was stopped" in said["content"]


def test_a_handle_of_another_conversation_recalls_nothing(host, provider):
    proxy = host(policy=RECALL)
    Agent("chat", lambda body: proxy.post(body).json, "My PIN is 4417.").step()
    handle = json.loads(proxy.cli("show", "last", "--json").output)["messages"][0]["handle"]
    provider.model = saying(None, recall(handle=handle), GOOD)
    Agent("chat", lambda body: proxy.post(body).json).step()

    assert "4417" not in str(provider.accepted[1:])


def test_markers_stop_naming_the_tool_once_it_is_withdrawn(host, provider):
    agent = Agent("chat", None)
    for policy, turns in ((RECALL, 18), ("", 1)):
        agent.post = lambda body, proxy=host(3000, policy=policy): proxy.post(body).json  # noqa: B008
        agent.work(turns)

    assert ["graticule_recall" in str(body["messages"]) for body in provider.accepted[-2:]] == [True, False]


def test_a_client_that_goes_on_from_a_responses_id_goes_on_from_the_round_it_was_given(
    host, upstream, provider
):
    provider.model, proxy = saying(BAD, GOOD), host(config=PORT)
    with sdk("responses", proxy.url, stream=True) as post:
        told = post({"model": "gpt-5", "input": "Serve it."})["id"]
    upstream.script = lambda call: call.reply({"output": []})
    proxy.post({"model": "gpt-5", "input": "Go on.", "previous_response_id": told}, PATHS["responses"])

    assert (told, upstream.calls[-1].json["previous_response_id"]) == ("resp_0", "resp_1")


def test_the_governed_preset_does_what_it_says(host, provider):
    provider.model = saying(
        run("git push origin main --force"), run("git commit --no-verify"), run("git push -u origin fix-f")
    )
    proxy = host(policy="extends: governed")
    agent = Agent("chat", lambda body: proxy.post(body).json)

    assert agent.step()["calls"] == [{"command": "git push -u origin fix-f"}]
    provider.model = looping(99, lambda _: run("make"))
    for _ in range(26):
        agent.step("make: *** No rule to make target 'all'.\nExit code: 2")
    seen = chats.text_of(provider.accepted[-1]["messages"])
    assert ("root cause" in seen, "Stop, and write down" in seen, provider.breaks()) == (True, True, 0)


@pytest.mark.parametrize("last", [GOOD, BAD, run("serve --port 8080")])
def test_a_blank_line_parts_the_texts_of_rounds_and_a_notice(host, provider, connect, last):
    provider.model, agent = saying(BAD, last), connect(host(config=PORT))
    text = agent.step()["content"]
    if agent.dialect == "gemini":
        deltas = [part.text or "" for chunk in agent.events for part in chunk.parts]
    else:
        deltas = [e.delta for e in agent.events if e.type in ("content.delta", "response.output_text.delta")]
        deltas += [e.text for e in agent.events if e.type == "text"]

    assert not re.search(r"\.(?:Trying|Better|\[graticule)|\n{4}|^\n", text)
    assert not agent.streamed or re.split("\n\n+", text) == "".join(deltas).split("\n\n")


JSON_SCHEMA = {"type": "json_schema", "schema": {"type": "object"}}
STRUCTURED = {
    "chat": {"response_format": {"type": "json_object"}},
    "responses": {"text": {"format": {**JSON_SCHEMA, "name": "answer"}}},
    "messages": {"output_config": {"format": JSON_SCHEMA}},
    "gemini": {"generationConfig": {"responseMimeType": "application/json"}},
}


def test_structured_output_is_that_of_the_last_round_alone(host, provider, connect):
    provider.model = saying(Say('{"a": "looking"}', recall(query="port").calls), Say('{"a": "done"}'))
    agent = connect(host(policy=RECALL))
    agent.extra |= STRUCTURED[agent.dialect]

    assert json.loads(agent.step()["content"]) == {"a": "done"}
