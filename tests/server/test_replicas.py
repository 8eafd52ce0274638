"""Several processes in place of one, and how they stop."""

import json
import os
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle
from pathlib import Path

import pytest

from tests import servers
from tests.chats import body, user
from tests.providers.answers import run
from tests.providers.fake import Agent, Provider
from tests.providers.formats import PATHS
from tests.store.databases import until

GOVERNED = "rules: [{text: Never push., deny_call: {tool: '*', arguments: git push}}]"
HELLO = body([user("Hello.")])
STREAMED = {**HELLO, "stream": True}


class Balancer:
    """Round robin. A request whose replica fails goes to the next."""

    def __init__(self, replicas):
        self._turns, self.serving = cycle(replicas), None

    def __call__(self, call):
        self.serving = next(self._turns)
        try:
            response = self.serving.post(call.body, call.path)
        except ConnectionError:
            return self(call)
        return call.reply(response.body, response.status)


def provider_that_breaks_the_rule():
    """It also counts more tokens than the proxy does. Neither shows in the agent's history."""
    return Provider(lambda n, _: run("git push" if n in (2, 11) else f"cat {n}.py"), ratio=1.4)


def work(front, turns=16):
    Agent("messages", lambda sent: front.post(sent, PATHS["messages"]).json).work(turns)


def test_three_replicas_of_which_one_is_killed_forward_what_one_process_does(
    host, serve, upstream, postgres, tmp_path
):
    upstream.script = alone = provider_that_breaks_the_rule()
    work(single := host(4000, GOVERNED, data="single"))
    expected = [call.body for call in upstream.calls]
    assert single.records()[-1]["ratio"] > single.records()[0]["ratio"]
    assert sum(bool(record["parent"]) for record in single.records()) == 2
    alone.assert_bounded("messages", 4000, collections=1)

    flags = "--config", tmp_path / "config.yaml", "--budget", 4000, "--store", postgres.new_store()
    with ThreadPoolExecutor(3) as threads:
        balancer = Balancer(list(threads.map(lambda n: serve(*flags, data=f"replica{n}"), range(3))))
    provider = provider_that_breaks_the_rule()
    upstream.calls.clear()
    upstream.script = lambda call: (
        balancer.serving.process.kill() if len(upstream.calls) == 9 else provider(call)
    )
    with servers.scripted_upstream() as front:
        front.script = balancer
        work(servers.Proxy(front.server_port, tmp_path))

    # The ninth went twice: from the replica that died waiting for the answer, and from the next.
    assert [call.body for call in upstream.calls] == expected[:9] + expected[8:]


def workers_of(proxy):
    children = Path(f"/proc/{proxy.process.pid}/task/{proxy.process.pid}/children").read_text().split()
    return {int(pid) for pid in children if b"spawn_main" in Path(f"/proc/{pid}/cmdline").read_bytes()}


def is_listening(proxy):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", proxy.port)) == 0


@pytest.fixture
def release(upstream):
    """A stream stops after its first chunk until this is set."""
    event = threading.Event()

    def script(call):
        if not call.json.get("stream"):
            return call.reply(servers.completion())
        call.begin_stream()
        call.send(servers.chunk({"content": "first"}))
        event.wait(30)
        call.send(servers.chunk({"content": "last"}) + b"data: [DONE]\n\n")
        return call.send(b"")

    upstream.script = script
    yield event
    event.set()


def begin_stream(connection):
    connection.request("POST", "/v1/chat/completions", json.dumps(STREAMED))
    response = connection.getresponse()
    assert b"first" in response.readline()
    return response


@pytest.mark.skipif(not Path("/proc/self/task").is_dir(), reason="finds the workers through /proc")
def test_a_dead_worker_is_replaced_and_a_signal_drains_them_all(serve, release):
    proxy = serve("--workers", 2)
    first = until(lambda: len(found := workers_of(proxy)) == 2 and found)
    os.kill(min(first), signal.SIGKILL)
    assert proxy.post(HELLO).status == 200
    workers = until(lambda: (found := workers_of(proxy)) - first and found)

    with proxy.connect() as connection:
        response = begin_stream(connection)
        proxy.process.terminate()
        until(lambda: not is_listening(proxy))
        release.set()
        assert b"last" in response.read()

    assert proxy.process.wait(30) == 0
    assert [Path(f"/proc/{pid}").exists() for pid in workers] == [False, False]
    assert [record["status"] for record in proxy.records()] == [200, 200]


def test_a_draining_server_turns_unready_serves_on_and_cuts_what_outlasts_the_limit(serve, release, tmp_path):
    (config := tmp_path / "config.yaml").write_text("server: {drain_delay: 1, drain_timeout: 1}")
    proxy = serve("--config", config)
    assert proxy.request("GET", "/readyz").json == {"status": "ready", "store": "ok"}

    with proxy.connect() as connection:
        response = begin_stream(connection)
        proxy.process.terminate()
        until(lambda: proxy.request("GET", "/readyz").status == 503)
        assert proxy.post(HELLO).status == 200
        assert proxy.process.wait(30) == 0
        assert b"shutting down" in response.read()

    assert [record["status"] for record in proxy.records()] == [503, 200]
