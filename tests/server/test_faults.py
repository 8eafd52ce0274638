"""Upstreams that misbehave, clients that dawdle, and more work than there is room for."""

import gzip
import json
import re
import socket
import struct
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.chats import body, user
from tests.providers.fake import Agent
from tests.providers.formats import DIALECTS
from tests.providers.sdks import ERRORS, sdk
from tests.servers import chunk, completion

HELLO = body([user("Hi")])
linux_only = pytest.mark.skipif(not Path("/proc/self/status").exists(), reason="reads memory from /proc")


def peak_megabytes(proxy):
    return int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{proxy.process.pid}/status").read_text())[1]) / 1024


def reset(call, events):
    call.send(events[0])
    call.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    call.connection.close()


def stall(call, events):
    call.send(events[0])
    call.connection.recv(1)


def trickle(call, events):
    """Never silent for long, and never done with an event."""
    call.send(events[0] + b"data: ")
    call.connection.settimeout(0.05)
    while True:
        try:
            if call.connection.recv(1) == b"":
                return
        except TimeoutError:
            call.send(b" ")


def garble(call, events):
    call.send(events[0] + b'data: {"choices": [\n\n')
    call.send(b"")


def stop_short(call, events):
    call.send(events[0] + events[2][:25])
    call.send(b"")


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("fault", [reset, stall, trickle, garble, stop_short])
def test_a_broken_stream_ends_in_an_error_that_the_sdk_raises(host, provider, dialect, fault):
    provider.deliver, proxy = fault, host(config="server: {timeout: 0.3}")
    with sdk(dialect, proxy.url, stream=True) as post, pytest.raises(ERRORS, match="upstream"):
        Agent(dialect, post).step()

    assert proxy.records()[0]["status"] in (502, 504)


def test_a_whole_reply_that_trickles_times_out(host, upstream):
    def script(call):
        call.begin(content_type="application/json", transfer_encoding="chunked")
        trickle(call, [b"{"])

    upstream.script = script
    assert host(config="server: {timeout: 0.3}").post(HELLO).status == 504


def test_past_the_limit_of_requests_a_client_is_told_when_to_try_again(host, upstream):
    arrived, released = threading.Semaphore(0), threading.Event()
    upstream.script = lambda call: (arrived.release(), released.wait(20), call.reply(completion()))
    proxy = host(config="server: {max_requests: 2}")
    with ThreadPoolExecutor(2) as clients:
        held = [clients.submit(proxy.post, HELLO) for _ in range(2)]
        assert arrived.acquire(timeout=20) and arrived.acquire(timeout=20)
        refused, health = proxy.post(HELLO), proxy.request("GET", "/healthz")
        released.set()

    assert (refused.status, refused.headers["retry-after"], health.status) == (503, "1", 200)
    assert [response.status for response in (*(h.result() for h in held), proxy.post(HELLO))] == [200] * 3


def test_bodies_in_flight_are_limited_too(host, upstream):
    arrived, released = threading.Event(), threading.Event()
    upstream.script = lambda call: (arrived.set(), released.wait(20), call.reply(completion()))
    proxy, large = host(config="server: {max_megabytes: 0.05}"), body([user("word " * 8000)])
    with ThreadPoolExecutor(1) as clients:
        held = clients.submit(proxy.post, large)
        assert arrived.wait(20)
        refused = proxy.post(gzip.compress(json.dumps(large).encode()), content_encoding="gzip")
        released.set()

    assert (refused.status, held.result().status, proxy.post(large).status) == (503, 200, 200)


@linux_only
def test_neither_a_client_that_does_not_read_nor_a_compressed_bomb_grows_memory(serve, upstream):
    sent, blocked, event = [0], threading.Event(), chunk({"content": "x" * 60_000})

    def flood(call):
        call.begin_stream()
        call.connection.settimeout(0.5)
        try:
            while sent[0] < 400e6:
                call.send(event)
                sent[0] += len(event)
        except TimeoutError:
            blocked.set()

    proxy = serve()
    proxy.post(HELLO)
    before, upstream.script = peak_megabytes(proxy), flood
    with proxy.connect() as connection:
        connection.request("POST", "/v1/chat/completions", json.dumps({**HELLO, "stream": True}))
        assert blocked.wait(30)
    assert sent[0] < 50e6
    assert proxy.post(gzip.compress(b" " * (32 << 20), 1) * 40, content_encoding="gzip").status == 413
    assert peak_megabytes(proxy) < before + 150
