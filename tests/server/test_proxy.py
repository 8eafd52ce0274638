import gzip
import json
import socket
import sqlite3
import threading
from contextlib import closing

import pytest

from tests import chats, servers
from tests.chats import agent, body, size, user
from tests.servers import KEY, chunk

HELLO = body([user("Hi")])


def test_an_untouched_request_arrives_byte_for_byte_and_a_stream_returns_so(serve, upstream):
    sent = b'{ "model":"m",\n"seed": 1e400, "messages":[ {"role":"user","content":"\\ud83d \\u00e9"} ] }'
    stream = b": wait\r\n\r\ndata:" + chunk({"tool_calls": [{"function": {"name": "é🎉"}}]})[6:]

    def script(call):
        call.begin_stream()
        for byte in stream:
            call.send(bytes([byte]))
        call.send(b"")

    upstream.script = script
    assert serve().post(sent).body == stream
    assert upstream.calls[0].body == sent


@pytest.mark.parametrize("streaming", [False, True])
def test_a_client_that_hangs_up_cancels_the_upstream_call(host, upstream, streaming):
    reached, cancelled = threading.Event(), threading.Event()

    def script(call):
        if streaming:
            call.begin_stream()
            call.send(chunk({"content": "a"}))
        reached.set()
        call.connection.settimeout(20)
        if call.connection.recv(1) == b"":
            cancelled.set()

    upstream.script = script
    with host().connect() as connection:
        connection.request("POST", "/v1/chat/completions", json.dumps(HELLO))
        assert reached.wait(20)
    assert cancelled.wait(20)


def test_an_unreachable_upstream_gives_502(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with servers.proxy(f"http://127.0.0.1:{closed.getsockname()[1]}/v1", tmp_path / "data") as proxy:
            responses = [proxy.post(HELLO), proxy.request("GET", "/v1/models")]

    assert [(r.status, r.json["error"]["code"]) for r in responses] == [(502, "upstream_unreachable")] * 2


def test_a_silent_upstream_gives_504(host, upstream):
    upstream.script = lambda call: call.connection.recv(1)

    assert host(config="server: {timeout: 0.2}").post(HELLO).status == 504


def test_bad_requests_are_refused_in_openais_format_and_the_proxy_carries_on(serve, upstream):
    proxy = serve()
    with proxy.connect() as connection:
        connection.request("POST", "/v1/chat/completions", headers={"content-length": str(65 << 20)})
        assert connection.getresponse().status == 413
    assert proxy.post(gzip.compress(b" " * (65 << 20), 1), content_encoding="gzip").status == 413
    assert proxy.post(HELLO, x_graticule_budget="lots").json["error"]["param"] == "x-graticule-budget"
    assert proxy.post(HELLO, x_graticule_policy="../policies/off.yaml").status == 400
    assert "/v1" in proxy.request("GET", "/").json["error"]["message"]
    assert proxy.post({"messages": HELLO["messages"]}).json["error"]["param"] == "model"
    assert proxy.post(body([user(1)])).json["error"] == {
        "message": "'messages[0].content' must be a string, an array of parts or null.",
        "type": "invalid_request_error",
        "param": "messages[0].content",
        "code": "invalid_type",
    }

    assert not upstream.calls
    assert proxy.request("GET", "/healthz").json["status"] == "ok"


def test_a_compressed_request_is_rewritten(host, upstream):
    host(3000).post(gzip.compress(json.dumps(body(agent())).encode()), content_encoding="gzip")

    assert "content-encoding" not in upstream.calls[0].headers
    assert size(upstream.calls[0].json) <= 3000


def test_headers_override_budget_and_policy_for_one_request(host, upstream):
    proxy = host(6000)
    for headers in ({}, {"x_graticule_budget": "2k"}, {"x_graticule_policy": "off"}, {}):
        proxy.post(body(agent()), **headers)

    usual, small, off, again = upstream.calls
    assert size(small.json) <= 2000 < size(usual.json)
    assert off.json == body(agent())
    assert again.body == usual.body
    assert "x-graticule-budget" not in small.headers


def test_shadow_mode_logs_the_rewrite_and_forwards_the_original(serve, upstream):
    proxy = serve("--budget", 3000, "--shadow")
    response = proxy.post(body(agent()))

    assert upstream.calls[0].json == body(agent())
    assert int(response.headers["x-graticule-shadow-tokens"]) <= 3000
    assert "+[graticule: messages up to" in proxy.cli("show", "last").output
    assert proxy.post(body([chats.system(chats.log(0, 400)), user("Hi")])).status == 200


def test_a_new_process_with_an_empty_store_forwards_the_same(serve, upstream):
    messages = agent(*chats.says("Never use tabs."), turns=40) + chats.says("What did module_3 define?")
    warm = serve("--budget", 4000)
    for sent in chats.prefixes(messages):
        warm.post(body(sent))
    serve("--budget", 4000, data="empty").post(body(messages))

    assert upstream.calls[-1].body == upstream.calls[-2].body


def test_edits_reload_and_a_bad_edit_keeps_the_old_policy(serve, upstream, tmp_path):
    (config := tmp_path / "config.yaml").write_text("models:\n  gpt-*: {policy: mine.yaml}")
    (policy := tmp_path / "mine.yaml").write_text("rules: [Use tabs.]")
    proxy = serve("--config", config)

    def forwarded(text):
        proxy.post(body([user(text)]))
        return chats.text_of(upstream.calls[-1].json["messages"])

    assert "Use tabs." in forwarded("one")
    policy.write_text("rules: [Use spaces.]")
    assert "Use spaces." in forwarded("two")
    policy.write_text("rulez: [Use nothing.]")
    assert "Use spaces." in forwarded("three")
    assert proxy.request("GET", "/healthz").json["settings"] == "stale"
    policy.write_text("keep: 0.4")
    assert forwarded("four") == "four"


def test_a_model_can_have_its_own_upstream_and_key_which_web_pages_cannot_spend(
    serve, upstream, tmp_path, monkeypatch
):
    monkeypatch.setenv("OWN_KEY", "held-key")
    (config := tmp_path / "config.yaml").write_text(
        f"upstreams:\n  own: {{url: '{upstream.url}/own', api_key_env: OWN_KEY}}\nmodels:\n  gpt-*: {{upstream: own}}"
    )
    proxy = serve("--config", config)
    proxy.post(HELLO)

    assert upstream.calls[0].path == "/v1/own/chat/completions"
    assert upstream.calls[0].headers.get_all("authorization") == ["Bearer held-key"]
    assert proxy.post(HELLO, origin="https://example.com").status == 403
    assert proxy.post(HELLO, host="rebound.example.com").status == 403


def test_a_failing_stage_or_store_is_reported_and_the_agent_keeps_working(serve, upstream, tmp_path):
    (policy := tmp_path / "policy.yaml").write_text("stages: ['tests.plugins:crash']")
    proxy = serve("--policy", policy, "--budget", 3000)
    first = proxy.post(body(agent()))
    with closing(sqlite3.connect(proxy.data / "graticule.db")) as db:
        db.execute("DROP TABLE journal")
    second = proxy.post(body(agent(turns=50)))

    assert (first.status, first.headers["x-graticule-fallback"]) == (200, "pipeline")
    assert (second.status, second.headers["x-graticule-fallback"]) == (200, "pipeline, store")
    assert all(size(call.json) <= 3000 for call in upstream.calls)


def test_a_stuck_rewrite_stalls_no_other_request(serve, upstream, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as gate:
        options = f"{{port: {gate.getsockname()[1]}}}"
        (policy := tmp_path / "policy.yaml").write_text(
            f"stages: [{{use: 'tests.plugins:wait', options: {options}}}]"
        )
        proxy = serve("--policy", policy, "--budget", 3000)
        gate.settimeout(20)
        with proxy.connect() as stuck:
            stuck.request("POST", "/v1/chat/completions", json.dumps(body(agent())))
            with gate.accept()[0]:
                assert proxy.post(HELLO).status == 200


def test_the_data_folder_is_private_and_holds_no_key(serve):
    proxy = serve()
    proxy.post(body(agent()))
    files = list(proxy.data.iterdir())

    assert [path.stat().st_mode & 0o077 for path in (proxy.data, *files)] == [0] * (len(files) + 1)
    assert not any(KEY.encode() in path.read_bytes() for path in files)


def test_a_port_in_use_is_named(upstream, tmp_path):
    result = servers.cli(
        "serve", "--port", upstream.server_port, "--upstream", upstream.url, "--data-dir", tmp_path
    )
    assert f"cannot listen on 127.0.0.1:{upstream.server_port}: Address already in use" in result.output
