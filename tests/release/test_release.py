"""What was released keeps working: its stores, its interface, and the bytes that it forwarded."""

import inspect
import json
from hashlib import sha256

from graticule.stages.pipeline import ALGORITHM
from tests import chats
from tests.providers.fake import size
from tests.release import interface, stores

FORWARDED = {1: "3d5dfa2e545790ea", 2: "ff952e9180aea27a"}
"""By the version of the algorithm. When the bytes change, raise `ALGORITHM` and add a line."""


def test_a_released_store_opens_whole(serve, tmp_path):
    released = stores.unpacked(1, tmp_path / "data")
    proxy = serve(*stores.FLAGS)

    for old, new in zip(released["records"], proxy.records(), strict=True):
        assert old.items() <= new.items()
    assert sum(record["parent"] is not None for record in proxy.records()) == 2
    assert f"Verified {len(released['records'])} requests" in proxy.cli("verify").output
    remembered = proxy.request("GET", "/graticule/api/memory/team").json["entries"]
    assert [entry["text"] for entry in remembered] == [stores.ANCHOR, stores.FACT]
    output = released["history"][2]["content"]
    found = proxy.cli("search", output.split("(")[0].removeprefix("def "), "--json").output
    assert output in proxy.cli("recall", json.loads(found.splitlines()[0])["handle"]).output


def test_a_released_conversation_goes_on(serve, provider, tmp_path):
    released = stores.unpacked(1, tmp_path / "data")
    proxy = serve(*stores.FLAGS)
    agent = stores.agent_of(proxy)
    agent.history = released["history"]
    agent.work(2)

    (first, second), before = provider.accepted, released["prompt"]["messages"]
    upgraded, following = proxy.records()[-2:]
    assert upgraded["conversation"] == released["records"][0]["conversation"]
    assert (first["messages"][: len(before)] == before) == (upgraded["action"] == "appended")
    assert second["messages"][: len(first["messages"])] == first["messages"]
    assert following["action"] == "appended"
    assert size("chat", second) <= 3000
    # The inner round, which only the journal knows of, and the memory.
    assert all(text in json.dumps(first) for text in ("serve --port 8080", stores.ANCHOR, stores.FACT))
    assert "Verified" in proxy.cli("verify").output


def test_every_released_name_flag_setting_and_field_is_still_there(tmp_path):
    assert set(interface.RELEASED.read_text().splitlines()) - interface.listed(tmp_path) == set()


def test_the_callback_takes_what_it_took(litellm):
    from graticule.embed import callback

    assert {"budget", "policy", "config"} <= inspect.signature(callback.Callback).parameters.keys()
    assert isinstance(callback.handler, callback.Callback)


def test_the_forwarded_bytes_change_only_with_the_algorithms_version():
    failing = chats.step("Traceback (most recent call last):\nKeyError: 'id'\nExit code: 1", command="pytest")
    edit = chats.step("Edited.", tool="edit", path="src/module_1.py", old="a = 1", new="a = 2")
    messages = chats.agent(*chats.says("Never touch vendor/."), *failing, *edit, turns=40)
    session = chats.Session(4000)
    forwarded = b"".join(session.rewrite(request).body for request in chats.prefixes(messages))

    assert sha256(forwarded).hexdigest()[:16] == FORWARDED[ALGORITHM]
