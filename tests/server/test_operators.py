"""Metrics, log lines, spans, and who may see or spend what."""

import json
import re
import subprocess
import sys
from base64 import b64encode

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from prometheus_client.parser import text_string_to_metric_families

from graticule.settings.routes import Flags
from tests import servers
from tests.chats import agent, body, says, user
from tests.providers.answers import run
from tests.providers.fake import Agent, saying

HELLO = body([user("Hi")])
PRIVATE = ["/metrics", "/graticule/", "/graticule/api/requests", "/graticule/api/memory/team"]


def test_metrics_count_requests_and_tokens(host):
    proxy = host(3000)
    proxy.post(body(agent())), proxy.post(HELLO), proxy.post(b"{")
    families = list(text_string_to_metric_families(proxy.request("GET", "/metrics").body.decode()))
    values = {(s.name, *sorted(s.labels.values())): s.value for family in families for s in family.samples}

    assert all(family.name.startswith("graticule_") for family in families)
    assert (
        values["graticule_requests_total", "200", "chat", "collected"]
        == values["graticule_requests_total", "400", "chat", "refused"]
        == 1
    )
    assert (
        values["graticule_tokens_total", "after"]
        == values["graticule_upstream_tokens_total", "prompt"]
        == 240
    )
    assert values["graticule_upstream_tokens_total", "cached"] == 200


def test_the_servers_log_can_be_json_lines(upstream, tmp_path):
    command = [
        sys.executable,
        "-m",
        "graticule",
        "serve",
        "--port",
        "0",
        "--json-logs",
        "--upstream",
        upstream.url,
    ]
    with subprocess.Popen(
        [*command, "--data-dir", tmp_path], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            response = servers.Proxy(
                int(re.search(r":(\d+)/v1", process.stdout.readline())[1]), tmp_path
            ).post(HELLO)
            line = json.loads(process.stderr.readline())
        finally:
            process.kill()
    assert (line["id"], line["status"], line["usage"]["prompt"]) == (
        response.headers["x-graticule-request-id"],
        200,
        120,
    )


def test_a_span_follows_the_genai_conventions_and_the_clients_trace(upstream, tmp_path, monkeypatch):
    (config := tmp_path / "config.yaml").write_text("server: {otel: true}")
    with servers.scripted_upstream() as collector:
        collector.script = lambda call: call.reply(b"")
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url.removesuffix("/v1"))
        with servers.hosted(Flags(config, upstream.url), tmp_path / "data") as proxy:
            proxy.post(HELLO, traceparent=f"00-{'ab' * 16}-{'cd' * 8}-01")

    (span,) = (
        ExportTraceServiceRequest.FromString(collector.calls[0].body).resource_spans[0].scope_spans[0].spans
    )
    attributes = {pair.key: pair.value.string_value or pair.value.int_value for pair in span.attributes}
    assert (span.name, span.trace_id.hex()) == ("chat gpt-4o", "ab" * 16)
    assert (attributes["gen_ai.request.model"], attributes["gen_ai.usage.input_tokens"]) == ("gpt-4o", 120)
    assert {f"gen_ai.usage.cache_{name}.input_tokens" for name in ("write", "creation")} <= set(attributes)


def test_a_setting_logs_decisions_and_no_text(host, provider):
    provider.model = saying(run("serve zebrafinch 8080"), run("ls"))
    proxy = host(3000, "store: {text: false}\nrules: [{text: No., deny_call: {arguments: '8080'}}]")
    worker = Agent("chat", lambda sent: proxy.post(sent).json)
    worker.history = agent(*says("My PIN is zebrafinch."))
    worker.work(2)

    assert not any(b"zebrafinch" in path.read_bytes() for path in proxy.data.iterdir())
    assert "archived" in proxy.cli("show", "last").output
    assert "was not kept" in proxy.cli("show", "last", "--body").output
    assert (len(proxy.events("denial")), provider.breaks()) == (1, 0)


@pytest.mark.parametrize(
    "headers",
    [
        {"origin": "https://example.com"},
        {"origin": "null"},
        {"origin": "http://127.0.0.1:1"},
        {"host": "rebound.example.com"},
        {"sec_fetch_site": "cross-site"},
    ],
)
def test_a_web_page_cannot_read_the_log(host, headers):
    proxy = host()
    own = {"origin": f"http://127.0.0.1:{proxy.port}", "sec_fetch_site": "same-origin"}

    assert {proxy.request("GET", path, **headers).status for path in PRIVATE} == {403}
    assert {proxy.request("GET", path, **own).status for path in PRIVATE} == {200}


def test_beyond_loopback_the_log_needs_the_admin_token(host, monkeypatch):
    proxy = host(exposed=True)

    def statuses(paths=PRIVATE, **headers):
        return {proxy.request("GET", path, host="proxy.example.com", **headers).status for path in paths}

    assert statuses() == {403}
    monkeypatch.setenv("GRATICULE_ADMIN_TOKEN", "open-sesame")
    assert statuses() == statuses(authorization="Basic !") == {401}
    assert statuses(x_graticule_admin_token="open-sesame") == {200}
    assert statuses([p for p in PRIVATE if "/memory/" not in p], authorization="Bearer open-sesame") == {200}
    assert statuses(authorization=f"Basic {b64encode(b'me:open-sesame').decode()}") == {200}
    assert proxy.post(HELLO).status == proxy.request("GET", "/healthz").status == 200


def test_beyond_loopback_a_held_key_needs_client_keys(host, upstream, monkeypatch, tmp_path):
    monkeypatch.setenv("HELD", "held-key")
    config = f"upstreams: {{own: {{url: '{upstream.url}', api_key_env: HELD}}}}"
    with pytest.raises(Exception, match="GRATICULE_CLIENT_KEYS"):
        host(config=config, upstream="own", exposed=True)
    monkeypatch.setenv("GRATICULE_CLIENT_KEYS", f"one, {servers.KEY}")
    proxy, stranger = host(config=config, upstream="own", exposed=True), {"authorization": "Bearer guess"}

    assert (
        proxy.post(HELLO, **stranger).status == proxy.request("GET", "/v1/models", **stranger).status == 401
    )
    assert (proxy.post(HELLO).status, len(upstream.calls)) == (200, 1)
    assert proxy.request("GET", "/graticule/api/memory/team").status == 200
