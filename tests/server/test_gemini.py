"""What is particular to Gemini. The promises, rules and recall are tested with the other dialects'."""

import json

import pytest
from google.genai import errors

from tests import chats
from tests.providers import answers
from tests.providers.answers import Say, run
from tests.providers.fake import size
from tests.providers.formats import MODELS, PATHS, in_dialect
from tests.providers.sdks import gemini_client, sdk
from tests.server.test_rounds import BAD, PORT, RECALL, SIGNED
from tests.servers import KEY

MODEL, PATH = MODELS["gemini"], PATHS["gemini"]
STREAM = PATH.replace("generateContent", "streamGenerateContent")


def bash(command: str) -> str:
    """Runs a command."""
    return chats.source(command)


def test_the_sdks_chat_keeps_each_chunk_apart_and_runs_its_own_tool_loop(host, provider):
    def model(n, _):
        return (
            Say(f"Done with {n}.") if n % 6 == 5 else BAD if n % 6 == 2 else run(f"cat {n}.py", f"Step {n}.")
        )

    provider.model = model
    with gemini_client(host(3000, PORT).url) as client:
        chat = client.chats.create(model=MODEL, config={"tools": [bash], "system_instruction": "Be good."})
        for n in range(4):
            text = "".join(
                part.text or "" for c in chat.send_message_stream(f"Part {n}.") for part in c.parts or ()
            )
            assert text.endswith(f"Done with {6 * n + 5}.")
        assert "--port 8080" not in str(chat.get_history())

    provider.assert_bounded("gemini", 3000, collections=1)


def test_tokens_are_counted_as_they_would_be_sent_in_either_form(host, upstream, provider):
    proxy, body = host(3000, policy=RECALL), in_dialect("gemini", chats.agent()[1:])
    with gemini_client(proxy.url) as client:
        assert 0 < client.models.count_tokens(model=MODEL, contents=body["contents"]).total_tokens <= 3000
    wrapped = proxy.post({"generateContentRequest": body}, PATH.replace("generateContent", "countTokens"))
    proxy.post(body, PATH)

    assert [list(call.json) for call in upstream.calls[:2]] == [["contents"], ["generateContentRequest"]]
    assert wrapped.json["totalTokens"] == size("gemini", provider.accepted[0])


def test_a_key_in_the_header_or_the_query_names_the_same_caller_and_is_never_stored(host, provider):
    proxy, key = host(), "0a1b2c3d4e5f6g7h8i9j"
    body = in_dialect("gemini", [chats.user(f"Is {key} right?")])
    proxy.post(body, PATH, authorization="", x_goog_api_key=key)
    proxy.post(body, f"{PATH}?key={key}", authorization="")
    proxy.post(body, f"{PATH}?key={KEY}", authorization="")
    first, second, third = proxy.records()

    assert first["conversation"] == second["conversation"] != third["conversation"]
    assert all(key not in proxy.cli("show", record["id"], "--json").output for record in (first, second))


def test_unsigned_steps_get_the_placeholder_where_eviction_joins_them_to_the_current_turn(host, provider):
    old = in_dialect("gemini", [chats.user("Fix it."), *chats.step("Kept.", tool="pinned"), *chats.work(2)])
    new = in_dialect("gemini", [*chats.says("Go on."), *chats.work(30)])
    unsigned = json.loads(json.dumps(old["contents"]).replace("thoughtSignature", "partMetadata"))
    host(3000, policy="pins: [{tool: pinned}]").post({"contents": unsigned + new["contents"]}, PATH)

    assert provider.rejected == []
    assert "skip_thought_signature_validator" in str(provider.accepted[0])


def test_fields_may_be_spelled_in_snake_case(host, upstream):
    data = json.dumps(in_dialect("gemini", chats.agent(*chats.step(chats.log(0, 900)), turns=0)))
    for name in ("system_instruction", "function_call", "function_response", "thought_signature"):
        data = data.replace(name.replace("_" + name.split("_")[1], name.split("_")[1].title()), name)
    host(3000).post(data.encode(), PATH)
    (result,) = upstream.calls[0].json["contents"][-1]["parts"]

    assert list(result) == ["function_response"]
    assert chats.exact(result["function_response"]["response"]["output"]) < 3000


def test_an_overflow_is_retried_and_an_error_in_a_stream_reaches_the_sdk(host, provider):
    def failing(call, events):
        call.send(events[0] + b'{"error": {"code": 503, "message": "Overloaded.", "status": "UNAVAILABLE"}}')
        call.send(b"")

    provider.window, provider.deliver = 4000, failing
    for proxy in (host(), host(config=PORT, data="governed")):
        with (
            sdk("gemini", proxy.url, stream=True) as post,
            pytest.raises(errors.ServerError, match="Overloaded"),
        ):
            post(in_dialect("gemini", chats.agent()))
        assert (proxy.records()[-1]["error"], len(proxy.events("retry"))) == ("Overloaded.", 1)


def test_a_reply_that_is_continued_repeats_its_request_and_is_checked_at_its_end(host, upstream):
    def script(call):
        say = Say(["Half, ", "and all.", "All. DONE"][len(upstream.calls) - 1])
        reply, _ = answers.gemini({"model": MODEL}, say, 0, 9000)
        if len(upstream.calls) == 1:
            reply["candidates"][0] |= {"finishReason": "CONTINUATION", "continuationToken": "dG9rZW4="}
        call.reply(reply)

    upstream.script = script
    with sdk("gemini", host(3000, policy=SIGNED).url) as post:
        reply = post(in_dialect("gemini", chats.agent()))
    first, second, third = (call.json for call in upstream.calls)

    assert second == {**first, "continuationToken": "dG9rZW4="}
    assert "continuationToken" not in third
    assert "All. DONE" in str(reply)


def test_a_blocked_prompt_is_passed_on_under_rules(host, upstream):
    upstream.script = lambda call: call.reply({"promptFeedback": {"blockReason": "SAFETY"}})
    response = host(policy=SIGNED).post(in_dialect("gemini", [chats.user("Hi")]), PATH)
    assert response.json == {"promptFeedback": {"blockReason": "SAFETY"}}


def test_a_stream_that_is_one_json_array_is_bounded_but_refused_under_rules(host, upstream):
    upstream.script, body = lambda call: call.reply(b"[{}]"), in_dialect("gemini", chats.agent())
    assert host(3000).post(body, STREAM).body == b"[{}]"
    assert size("gemini", upstream.calls[0].json) <= 3000
    assert "alt=json" in host(config=PORT).post(body, STREAM).json["error"]["message"]


@pytest.mark.parametrize(
    "extra",
    [{"tools": [{"googleSearch": {}}]}, {"cachedContent": "cachedContents/1"}],
    ids=["search", "cache"],
)
def test_the_recall_tool_is_not_offered_where_gemini_takes_no_function(host, upstream, extra):
    host(policy=RECALL).post(in_dialect("gemini", [chats.user("Hi")], **extra), PATH)
    assert b"graticule_recall" not in upstream.calls[0].body


@pytest.mark.parametrize(
    ("contents", "named"),
    [
        ([], "'contents'"),
        ([{"role": "assistant", "parts": []}], "contents[0].role"),
        ([{"parts": "Hi"}], "contents[0].parts"),
        ([{"role": "model", "parts": [{"functionCall": {}}]}], "contents[0].parts[0].functionCall.name"),
    ],
)
def test_bad_input_is_named_in_googles_format(host, contents, named):
    error = host().post({"contents": contents}, PATH).json["error"]
    assert (error["code"], error["status"], named in error["message"]) == (400, "INVALID_ARGUMENT", True)
