"""Clients that leave their history with the provider, and point at it."""

import json
from base64 import urlsafe_b64encode
from hashlib import sha256
from random import Random

import pytest

from tests import chats
from tests.providers import answers
from tests.providers.answers import Say, run
from tests.providers.fake import Agent, saying, size
from tests.providers.formats import PATHS
from tests.providers.sdks import sdk
from tests.server.test_rounds import BAD, GOOD, PORT, RECALL, recall

PATH = PATHS["responses"]


class Chaining(Agent):
    """Sends only what is new since the last response."""

    def __init__(self, post):
        super().__init__("responses", post, instructions="Be good.")
        self.held = 0

    @property
    def body(self):
        return {**self.extra, "input": self.history[self.held :]}

    def step(self, output=None):
        asked, said = len(self.history), super().step(output)
        self.held, self.extra["previous_response_id"] = asked + len(self.reply["output"]), self.reply["id"]
        return said


class Referring(Agent):
    """Sends a reference in the place of each of the model's items."""

    def __init__(self, post):
        super().__init__("responses", post)

    @property
    def body(self):
        items = [
            {"type": "item_reference", "id": item["id"]} if "id" in item else item for item in self.history
        ]
        return {**self.extra, "input": items}


each_client = pytest.mark.parametrize("kind", [Chaining, Referring])


def through(proxy, **headers):
    def post(body):
        post.sent.append(json.dumps(body, indent=1).encode())
        post.response = proxy.post(post.sent[-1], PATH, **headers)
        return post.response.json

    post.sent = []
    return post


@each_client
def test_it_passes_untouched_while_it_fits_and_is_bounded_from_then_on(host, upstream, provider, kind):
    proxy = host(3000)
    (agent := kind(through(proxy))).work(18)

    provider.assert_bounded("responses", 3000, collections=1)
    records = proxy.records()
    actions = [record["action"] for record in records]
    fitting = actions.index("collected")
    assert fitting > 5
    assert [call.body for call in upstream.calls[:fitting]] == agent.post.sent[:fitting]
    assert provider.breaks() == actions.count("collected")
    assert not any(record.get("unbounded") for record in records)
    if kind is Chaining:
        began = ["previous_response_id" not in call.json for call in upstream.calls]
        assert began[1:] == [action == "collected" for action in actions[1:]]


@each_client
def test_it_survives_restarts_with_streams_and_inner_rounds(host, provider, kind):
    provider.model, agent = lambda n, _: BAD if n % 5 == 0 else run(f"cat {n}.py", f"Step {n}."), kind(None)
    for turns in (3, 12, 2):
        proxy = host(3000, PORT)
        with sdk("responses", proxy.url, stream=True) as agent.post:
            agent.work(turns)

    provider.assert_bounded("responses", 3000, collections=1)
    assert provider.breaks() == [record["action"] for record in proxy.records()].count("collected")
    assert "--port 8080" not in str(agent.history)


@each_client
def test_the_model_can_recall_what_the_client_sent_only_once(host, provider, kind):
    agent = kind(through(host(3000, policy=RECALL)))
    agent.step(chats.source(777) + "\nVAULT_PHRASE = 'plum tree'")
    agent.work(14)
    provider.model = lambda n, _: recall(*GOOD.calls, query="vault phrase") if n == 15 else Say("Done.")
    agent.work(2)

    assert "plum tree" in str(provider.accepted[-1]["input"][-2:])
    provider.assert_bounded("responses", 3000, collections=1)


@each_client
def test_a_notice_of_the_proxys_own_can_be_pointed_at(host, provider, kind):
    provider.model, agent = (
        saying(BAD, Say("Sorry.")),
        kind(through(host(config=PORT, policy="rounds: {retries: 0}"))),
    )
    assert "withheld" in agent.step()["content"]
    agent.say("Try another port.")

    assert (agent.step()["content"], provider.rejected) == ("Sorry.", [])


def test_a_chain_may_branch_from_a_response_before_a_collection(host, provider):
    (agent := Chaining(through(host(3000)))).work(2)
    early = agent.body
    agent.work(16)
    agent.post(early)

    assert "archived to fit" in str(provider.accepted[-2])
    assert provider.accepted[-1] == provider.accepted[2]


@each_client
def test_another_caller_gets_nothing_of_it(host, upstream, provider, kind):
    proxy = host(3000)
    (agent := kind(through(proxy))).work(3)
    agent.post = through(proxy, authorization="Bearer sk-another-0123456789")
    agent.step(chats.log(0, 900)), agent.step()

    assert [call.body for call in upstream.calls[-2:]] == agent.post.sent
    assert "does not hold for this caller" in agent.post.response.headers["x-graticule-unbounded"]


@each_client
def test_tokens_are_counted_as_they_would_be_sent(host, provider, kind):
    proxy = host(3000)
    (agent := kind(through(proxy))).work(16)
    counted = proxy.post(agent.body, f"{PATH}/input_tokens").json["input_tokens"]
    agent.step()

    assert counted == size("responses", provider.accepted[-1])


def test_a_response_that_was_not_stored_is_not_kept_here_either(host, provider):
    agent = Chaining(through(host()))
    agent.extra["store"] = False
    agent.step()

    assert "not found" in agent.post(agent.body)["error"]["message"]


def test_a_credential_that_the_store_masks_stays_with_the_provider_for_as_long_as_the_chain_fits(
    host, provider
):
    token, agent = "ghp_" + "a1B2c3D4e5F6" * 3, Chaining(through(host(3000)))
    agent.history[0] = chats.user(f"Push with {token}.")
    agent.work(2)
    agent.post = through(proxy := host(3000))
    agent.work(18)

    provider.assert_bounded("responses", 3000, collections=1)
    assert [token in str(body) for body in (provider.accepted[5], provider.accepted[-1])] == [True, False]
    assert "Push with [masked]." in str(provider.accepted[-1])
    assert "masks a credential" in proxy.events("warning")[0]


def test_real_ids_and_encrypted_reasoning_are_not_taken_for_credentials(host, upstream):
    def script(call):
        reply, _ = answers.responses(call.json, Say("Hm."), sha256(call.body).hexdigest()[:50], 9)
        reply["output"][0]["encrypted_content"] = (
            "gAAAAAB" + urlsafe_b64encode(Random(0).randbytes(600)).decode()
        )
        call.reply(reply)

    upstream.script, body = script, {"model": "gpt-5", "input": "Hi"}
    for extra in ({}, {"input": "And?"}, {"input": None}):
        post = through(proxy := host())
        body = {"model": "gpt-5", "previous_response_id": post({**body, **extra})["id"]}
        assert upstream.calls[-1].body == post.sent[0]

    assert [(record.get("unbounded"), record["events"]) for record in proxy.records()] == [(None, [])] * 3


def test_with_no_text_in_the_store_a_chain_is_bounded_until_a_restart_and_then_says_so(host, provider):
    (agent := Chaining(through(host(3000, "store: {text: false}")))).work(16)
    provider.assert_bounded("responses", 3000, collections=1)
    agent.post = through(host(3000, "store: {text: false}"))
    agent.step()

    assert agent.post.response.headers["x-graticule-unbounded"]
