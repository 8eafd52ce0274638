"""A call to a model that cannot be bounded says so, or is refused."""

import json

import pytest

from graticule.wire import unbounded
from tests import chats
from tests.providers.formats import PATHS, in_dialect

HISTORY = chats.agent(turns=12)
SIGNED = {
    "authorization": "AWS4-HMAC-SHA256 Credential=AKID/20270101/eu-west-1/bedrock/aws4_request, Signature=00"
}
CALLS = [
    (PATHS["responses"], in_dialect("responses", HISTORY, previous_response_id="resp_1"), {}, "begin the chain through"),
    (PATHS["responses"], {"model": "m", "input": [{"id": "msg_1"}]}, {}, "set store to false"),
    (PATHS["responses"], in_dialect("responses", HISTORY, conversation={"id": "c"}), {}, "use previous_response_id"),
    (PATHS["messages"], in_dialect("messages", HISTORY, thread={"type": "continue"}), {}, "leave `thread` out"),
    (PATHS["messages"], in_dialect("messages", HISTORY), SIGNED, "AWS signature"),
    ("/model/anthropic.claude-v9%3A0/invoke", in_dialect("messages", HISTORY), SIGNED, "AWS signature"),
    ("/model/amazon.nova/converse-stream", {"messages": []}, {}, "provider: bedrock"),
    ("/api/chat", chats.body(HISTORY), {}, "use its /v1/chat/completions"),
    ("/v1beta/interactions", {"model": "m", "input": "Hi"}, {}, "use generateContent"),
    ("/v1/threads/t/runs", {"assistant_id": "a"}, {}, "use Responses"),
    ("/v1/completions", {"model": "m", "prompt": "Hi"}, {}, "use a chat API"),
    ("/v2/chat", chats.body(HISTORY), {}, "holds a history"),
    ("/v1/messages/batches", {"requests": [{"params": chats.body(HISTORY)}]}, {}, "holds a history"),
]  # fmt: skip


def test_it_goes_on_byte_for_byte_and_says_so_with_the_remedy(host, upstream):
    proxy = host(3000)
    for path, body, headers, remedy in CALLS:
        response = proxy.post(body, path, **headers)

        assert (response.status, upstream.calls[-1].path) == (200, path)
        assert upstream.calls[-1].body == json.dumps(body).encode()
        assert remedy in response.headers["x-graticule-unbounded"]
        assert proxy.records()[-1]["unbounded"] == response.headers["x-graticule-unbounded"]

    logs, metrics = proxy.cli("logs", "-n", 0).output, proxy.request("GET", "/metrics").body.decode()
    assert all(remedy in logs and remedy in metrics for *_, remedy in CALLS)
    assert f"2 unbounded requests: {unbounded.SIGNED}" in proxy.cli("stats").output
    assert json.loads(proxy.cli("stats", "--json").output)["signs"]["unbounded_requests"] == len(CALLS)


def test_a_setting_refuses_it_except_in_shadow_mode(host, upstream):
    proxy = host(config="server: {unbounded: refuse}")
    for path, body, headers, remedy in CALLS:
        response = proxy.post(body, path, **headers)
        assert (response.status, remedy in response.json["error"]["message"]) == (400, True)

    assert (upstream.calls, [record["action"] for record in proxy.records()]) == (
        [],
        ["refused"] * len(CALLS),
    )
    assert (
        host(config="server: {unbounded: refuse}", shadow=True).post(chats.body(HISTORY), "/api/chat").status
        == 200
    )


@pytest.mark.parametrize("config", ["", "server: {unbounded: refuse}"])
def test_what_calls_no_model_with_a_history_is_left_in_peace(host, config):
    proxy = host(config=config)
    for path, body in [
        ("/v1/embeddings", {"model": "m", "input": "What is my role?"}),
        ("/v1/threads/t/messages", chats.user("Hi")),
        ("/v1/conversations", {"items": HISTORY}),
        ("/tokenize", chats.body(HISTORY)),
        ("/v1/files", b'\xff"role"'),
    ]:
        response = proxy.post(body, path)
        assert (response.status, response.headers["x-graticule-unbounded"]) == (200, None)
    assert proxy.records() == []
