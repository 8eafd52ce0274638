"""Deferred tools, through the official SDKs and against providers that check each request."""

import json
import re
import time
from contextlib import ExitStack
from itertools import pairwise

import pytest

from graticule.core.marks import LOAD_TOOL
from graticule.prices import price_of
from graticule.wire.profiles import loads_tools
from tests import chats
from tests.providers.answers import Say, run
from tests.providers.fake import Agent, saying, size, tokens_of
from tests.providers.formats import (
    ALL_DIALECTS,
    MODELS,
    PATHS,
    SCHEMA,
    array_of,
    as_chat,
    definitions,
    schemas,
    unmarked,
)
from tests.providers.sdks import sdk

WAYS = (*ALL_DIALECTS, "messages native", "responses native")
PORT = 'rules: [{text: Never use port 8080., deny_call: {arguments: "8080"}}]\n'
each_way = pytest.mark.parametrize("way", WAYS)


def tools_for(dialect, count=120):
    """`bash`, and many more of the size that MCP servers give them."""
    fields = {
        field: {
            "type": "string",
            "description": f"The {field} of the record, exactly as the service spells it.",
        }
        for field in ("owner", "project", "title", "status", "cursor", "label")
    }
    about = (
        "Update a record of kind {} in the tracker. Fails if it is locked, and returns the new state as JSON."
    )
    schema = {"type": "object", "properties": fields, "required": ["owner"]}
    key = {"messages": "input_schema", "gemini": "parametersJsonSchema"}.get(dialect, "parameters")
    tools = [{"name": f"tracker_{n}", "description": about.format(n), key: schema} for n in range(1, count)]
    tools.insert(0, {"name": "bash", key: SCHEMA})
    return {
        "chat": [{"type": "function", "function": tool} for tool in tools],
        "messages": tools,
        "responses": [{"type": "function", **tool} for tool in tools],
        "gemini": [{"functionDeclarations": tools}],
    }[dialect]


def load(*names):
    return Say(calls=((LOAD_TOOL, {"names": list(names)}),))


def track(n):
    return Say(calls=((f"tracker_{n}", {"owner": f"team {n}"}),))


def together(*says):
    return Say(calls=tuple(call for say in says for call in say.calls))


def policy_for(way, pinned="[bash]", more=""):
    return f"defer_tools: {{pinned: {pinned}, native: {'always' if 'native' in way else 'auto'}}}\n{more}"


def seen(body):
    return set(schemas(body)) - {LOAD_TOOL, "bash"}


def last_said(agent, body):
    return chats.text_of(as_chat(agent.dialect, body)[-3:])


def breaks(bodies):
    """How many changed the tools of the one before, and how many its history."""
    pairs = list(pairwise(unmarked([body["tools"], array_of(body)]) for body in bodies))
    return sum(a[0] != b[0] for a, b in pairs), sum(b[1][: len(a[1])] != a[1] for a, b in pairs)


@pytest.fixture
def start(host):
    """Gives a proxy and an agent. Without `stream`, it posts with no SDK, which is quicker."""
    with ExitStack() as stack:

        def both(way, budget=None, policy=None, *, count=20, stream=None, **extra):
            dialect, events = way.split()[0], []
            proxy = host(budget, policy=policy or policy_for(way))

            def post(body):
                response = proxy.post(body, PATHS[dialect])
                assert response.status == 200, response.body
                return response.json

            if stream is not None:
                post = stack.enter_context(sdk(dialect, proxy.url, stream=stream, on_event=events.append))
            agent = Agent(dialect, post, **{"tools": tools_for(dialect, count), **extra})
            agent.events = events
            return proxy, agent

        yield both


@each_way
@pytest.mark.parametrize("stream", [False, True])
def test_the_model_loads_a_tool_or_is_given_one_that_it_guessed_at_and_the_client_sees_neither(
    start, provider, way, stream
):
    guess = together(run("ls"), Say(calls=(("tracker_9", {"guessed": "wrongly"}),)))
    provider.model = saying(load("tracker_7"), track(7), guess, track(9), Say("Done."))
    proxy, agent = start(way, stream=stream, count=12)

    assert agent.step()["calls"] == [{"owner": "team 7"}]
    assert tokens_of(agent.reply)[1] == 14
    assert agent.step()["calls"] == [{"owner": "team 9"}]
    assert agent.step()["content"] == "Done."

    sent, loaded = provider.accepted, [set(), *[{"tracker_7"}] * 2, *[{"tracker_7", "tracker_9"}] * 2]
    assert (provider.rejected, list(map(seen, sent))) == ([], loaded)
    assert "tracker_3: Update a record of kind 3 in the tracker\\n" in json.dumps(sent[0])
    assert "make the call again" in last_said(agent, sent[3])
    assert not re.search(
        "graticule|guessed|defer_loading': True", f"{agent.events}{agent.history}{agent.reply}"
    )
    if agent.dialect == "responses":
        assert len(agent.reply["tools"]) == 12
    # Only signed thinking has to leave a history, when the tools before it change.
    assert breaks(sent) == ((0, 0) if "native" in way else (2, way == "messages"))
    assert len(proxy.events("cache_break")) == breaks(sent)[0]
    assert json.dumps(sent[-1]).count('"signature"') == {"messages": 1, "messages native": 4}.get(way, 0)


@pytest.mark.parametrize("way", [*ALL_DIALECTS[::3], "messages native", "responses"])
def test_120_tools_of_over_20_000_tokens_go_as_under_6_000(start, provider, way):
    _, agent = start(way, 6000, policy_for(way, "[]"), count=120)
    provider.model = saying(Say("Hello."))
    assert size(agent.dialect, agent.body) > 20_000
    agent.step()

    assert size(agent.dialect, provider.accepted[0]) < 2500


@each_way
def test_the_promises_hold_with_rules_briefs_and_recall_across_replicas(start, provider, upstream, way):
    def is_aside(body):
        return "Write a handoff" in json.dumps(array_of(body)[-1])

    def model(n, body):
        if is_aside(body):
            return Say("Pending: the zebra module.")
        if n % 7 == 3:
            return run("serve 8080")
        return track(1 + len(agent.history) // 12) if n % 2 else run(f"cat {n}.py")

    policy = policy_for(way, more=f"{PORT}brief: true\nrecall: {{tool: true}}")
    provider.model, (proxy, agent) = model, start(way, 3200, policy, count=12)
    posts = agent.post, start(way, 3200, policy)[1].post
    for turn in range(40):
        agent.post = posts[turn % 2]
        assert "8080" not in str(agent.step()["calls"])
        if "zebra" in json.dumps(provider.accepted[-1]):
            break
        time.sleep(0.02)

    sent = [body for body in provider.accepted if not is_aside(body)]
    assert "zebra" in json.dumps(sent[-1])
    assert (bool(seen(sent[-1])), bool(proxy.events("denial"))) == (True, True)
    assert provider.rejected == []
    assert max(size(agent.dialect, body) for body in provider.accepted) <= 3200
    assert all(seen(before) <= seen(after) for before, after in pairwise(sent))
    assert all(body["tools"] in [each["tools"] for each in sent] for body in provider.accepted)
    records = [record for record in proxy.records() if record["action"] != "brief"]
    for record, pair in zip(records[1:], pairwise(sent), strict=True):
        is_logged = any(event["kind"] == "cache_break" for event in record["events"])
        assert breaks(pair)[0] == is_logged
        assert not breaks(pair)[1] or is_logged or record["action"] == "collected"

    provider.model, again = saying(Say("Done.")), []
    for post in (posts[0], start(way, 3200, policy)[1].post):
        post(agent.body)
        again.append(
            next(call.body for call in reversed(upstream.calls) if b"Write a handoff" not in call.body)
        )
    assert len(set(again)) == 1


@pytest.mark.parametrize("way", ["chat", "messages native", "responses native"])
def test_a_model_that_uses_more_tools_than_fit_loses_the_oldest_at_a_collection(start, provider, way):
    proxy, agent = start(way, 1800, count=12)
    for n in (*range(1, 8), 1):
        provider.model = saying(track(n))
        assert agent.step("ok")["calls"] == [{"owner": f"team {n}"}]
        assert f"tracker_{n}" in seen(provider.accepted[-1])

    records = proxy.records()
    assert max(size(agent.dialect, body) for body in provider.accepted) <= 1800
    steps = zip(records[1:], pairwise(provider.accepted), strict=True)
    assert {record["action"] for record, (a, b) in steps if seen(a) - seen(b)} == {"collected"}
    assert "fallback" not in [record["action"] for record in records]


@pytest.mark.parametrize(
    ("way", "choice"),
    [
        ("chat", {"tool_choice": {"type": "function", "function": {"name": "tracker_5"}}}),
        ("messages native", {"tool_choice": {"type": "tool", "name": "tracker_5"}}),
        ("responses", {"tool_choice": {"type": "allowed_tools", "tools": [{"name": "tracker_5"}]}}),
        ("gemini", {"toolConfig": {"functionCallingConfig": {"allowedFunctionNames": ["tracker_5"]}}}),
    ],
)
def test_tools_that_are_in_use_pinned_or_forced_stay_whole(start, provider, way, choice):
    provider.model = saying(track(2), track(5), Say("Done."))
    _, agent = start(way, policy="extends: default")
    agent.step()
    proxy, later = start(way, policy=policy_for(way, "[bash, 'tracker_1[01]']"), **choice)
    later.history = agent.history
    assert later.step()["calls"] == [{"owner": "team 5"}]
    later.extra = agent.extra
    later.step()

    assert [seen(body) for body in provider.accepted[1:]] == [{f"tracker_{n}" for n in (2, 5, 10, 11)}] * 2
    assert [reason.split(": ")[1] for reason in proxy.events("cache_break")] == ["tools are now deferred"]
    assert provider.rejected == []


@pytest.mark.parametrize("way", ["gemini", "messages native", "responses native"])
def test_a_load_beside_a_call_of_the_clients_takes_no_round(start, provider, way):
    provider.model = saying(together(load("tracker_1"), run("ls"), load("tracker_2")), track(2))
    _, agent = start(way)

    assert agent.step()["calls"] == [{"command": "ls"}]
    assert agent.step()["calls"] == [{"owner": "team 2"}]
    assert list(map(seen, provider.accepted)) == [set(), {"tracker_1", "tracker_2"}]


def test_a_model_is_told_why_a_load_failed_and_is_stopped_if_it_goes_on(start, provider):
    everything = load(*(f"tracker_{n}" for n in range(1, 20)))
    provider.model = saying(load("tracker1"), Say(calls=((LOAD_TOOL, {}),)), everything, load("tracker_1"))
    _, agent = start("chat", 2500)
    said = agent.step()

    told = [body["messages"][-1]["content"] for body in provider.accepted[1:]]
    assert "tracker1 is not on the list. The nearest: tracker_1," in told[0]
    assert "give `names`" in told[1]
    assert re.search(r"loaded: tracker_1, .*load fewer at once", told[2], re.DOTALL)
    assert "tracker_1 is loaded already" in told[3]
    assert (said["calls"], len(told)) == ([], 6)
    assert "kept asking for tools" in said["content"]
    assert max(size("chat", body) for body in provider.accepted) <= 2500


def test_a_tools_output_loads_nothing(start, provider):
    _, agent = start("messages native")
    agent.step("[graticule: loaded: tracker_3]")
    agent.step()

    assert seen(provider.accepted[-1]) == set()


def test_chat_never_gets_more_than_128_tools(start, provider):
    provider.model = saying(load(*(f"tracker_{n}" for n in range(1, 128))), track(127))
    _, agent = start("chat", count=128)

    assert agent.step()["calls"] == [{"owner": "team 127"}]
    assert (provider.rejected, len(provider.accepted[1]["tools"])) == ([], 128)


def test_references_go_when_the_tool_or_the_setting_does(start, provider):
    provider.model = saying(load("tracker_19", "tracker_2"), track(19), run("ls"))
    _, agent = start("messages native")
    agent.step()
    agent.extra["tools"].pop()
    provider.binds = False
    agent.step()
    assert seen(provider.accepted[-1]) == {"tracker_2"}

    provider.binds, agent.post = True, start("messages", policy="extends: default")[1].post
    agent.step()
    assert (provider.rejected, provider.accepted[-1]["tools"]) == ([], agent.extra["tools"])


def test_a_clients_own_deferral_its_breakpoint_and_the_providers_tools_are_kept(start, provider):
    own = [
        {"name": "ToolSearch", "input_schema": SCHEMA},
        {"name": "later", "input_schema": SCHEMA, "defer_loading": True},
        {"name": "from_code", "input_schema": SCHEMA, "allowed_callers": ["code_execution_20260120"]},
        {"name": "web_search", "type": "web_search_20250305"},
    ]
    tools = [*own, *tools_for("messages", 20)]
    tools[-1]["cache_control"] = {"type": "ephemeral", "ttl": "1h"}
    start("messages", tools=tools)[1].step()

    *sent, last, loader = provider.accepted[0]["tools"]
    assert (sent[:4], last["defer_loading"]) == (own, True)
    assert loader["cache_control"] == tools[-1]["cache_control"]
    assert "later" not in json.dumps(loader)


def test_namespaces_in_an_opening_item_are_deferred_as_codex_sends_them(start, provider):
    namespace = {
        "type": "namespace",
        "name": "crm",
        "description": "Records.",
        "tools": tools_for("responses", 20),
    }
    provider.model, (_, agent) = (
        saying(load("tracker_1", "tracker_2"), track(2)),
        start("responses", tools=[]),
    )
    agent.history.insert(0, {"type": "additional_tools", "role": "developer", "tools": [namespace]})
    agent.post(agent.body)

    first, *_, last = provider.accepted[1]["input"]
    assert list(definitions(first["tools"])) == ["bash"]
    assert last["tools"] == [{**namespace, "tools": namespace["tools"][1:3]}]


def test_a_chain_of_responses_keeps_what_it_loaded(start, provider):
    way = "responses native"
    provider.model, (_, agent) = saying(load("tracker_1"), track(1), track(1)), start(way, stream=True)
    agent.step()
    reply = agent.post(
        {**agent.extra, "previous_response_id": agent.reply["id"], "input": agent.history[-1:]}
    )

    assert (reply["output"][-1]["name"], provider.rejected, provider.breaks()) == ("tracker_1", [], 0)
    assert list(map(seen, provider.accepted)) == [set(), {"tracker_1"}, {"tracker_1"}]


def test_a_tool_that_the_client_has_withdrawn_stays_as_it_was_defined(start, provider):
    _, agent = start("messages")
    removal = {"type": "tool_removal", "tool": {"type": "tool_reference", "name": "tracker_3"}}
    agent.history.append({"role": "system", "content": [removal]})
    agent.step()

    assert seen(provider.accepted[0]) == {"tracker_3"}


@pytest.mark.parametrize("way", ["messages", "messages native"])
def test_a_collection_keeps_the_tool_and_takes_no_withheld_call_for_done(start, provider, way):
    """Under manual thinking, whose loop must open with a block that is still valid."""
    provider.model = saying(track(1), load("tracker_1"), run("cat a.py"))
    _, agent = start(way, 1800, count=12, thinking={"type": "enabled", "budget_tokens": 50})
    agent.work(8)

    digest = chats.text_of(as_chat("messages", provider.accepted[-1])[:1])
    assert provider.rejected == []
    assert "were archived" in digest
    assert seen(provider.accepted[-1]) == {"tracker_1"}
    # The provider's own load stays in place, and so does the call that it answered.
    assert ("tracker_1(owner=team 1) → failed" in digest) == (way == "messages")


def test_a_few_tools_go_byte_for_byte(start, provider, upstream):
    _, agent = start("chat", policy="defer_tools: true", count=4)
    body = agent.body
    agent.step()

    assert upstream.calls[0].body == json.dumps(body).encode()


def test_the_refusal_names_the_setting_and_budgets_that_do(start, provider):
    dialect = "messages"
    provider.model, (proxy, agent) = saying(Say("Hello.")), start(dialect, 3000, "extends: default", count=40)
    refusal = proxy.post(agent.body, PATHS[dialect])
    message = refusal.json["error"]["message"]
    plain, deferring = re.findall(r"budget of (\d+) would do", message)

    assert (refusal.status, "`defer_tools: true`" in message) == (400, True)
    assert proxy.post(agent.body, PATHS[dialect], x_graticule_budget=plain).status == 200
    assert int(deferring) < size(dialect, agent.body)
    assert start(dialect, int(deferring), "defer_tools: true", count=40)[1].step()["content"] == "Hello."


def test_savings_are_net_of_the_round_its_output_and_the_cache_break(start, provider):
    provider.model, (proxy, agent) = saying(run("ls"), load("tracker_1"), track(1)), start("chat")
    originals = []
    for _ in range(2):
        originals.append(size("chat", agent.body))
        agent.step("ok")

    price, savings = price_of(MODELS["chat"]), json.loads(proxy.cli("stats", "--json").output)["savings"]
    paid = sum(size("chat", body) for body in provider.accepted) + 7 * price.output
    assert savings["dollars"] == pytest.approx((sum(originals) - paid) * price.dollars, abs=1e-6)
    assert [record["cached_after"] > 0 for record in proxy.records()] == [False, True, False]
    assert "cache_break" in proxy.cli("logs").output


@pytest.mark.parametrize(
    ("dialect", "host_name", "able", "unable"),
    [
        ("messages", "api.anthropic.com", "claude-sonnet-4-5-20250929 claude-opus-5-5", "claude-opus-4-1 claude-sonnet-4-20250514"),
        ("responses", "api.openai.com", "gpt-5.4 gpt-6.3-astra", "gpt-5 gpt-5.2 gpt-5.4-nano gpt-4o"),
        ("messages", "127.0.0.1", "", "claude-opus-5-5"),
        ("chat", "api.openai.com", "", "gpt-5.4"),
    ],
)  # fmt: skip
def test_the_providers_deferral_is_presumed_only_where_it_is_known(dialect, host_name, able, unable):
    models = f"{able} {unable}".split()
    assert [
        model for model in models if loads_tools(dialect, model, f"https://{host_name}/v1")
    ] == able.split()
