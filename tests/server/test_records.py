"""What the log keeps besides the request: the reply, and a request that was refused."""

import json
from contextlib import closing

import pytest

from graticule.store.store import Store
from tests import chats
from tests.providers.answers import Say
from tests.providers.fake import Agent, saying
from tests.providers.formats import PATHS


@pytest.mark.parametrize("policy", ["", "recall: {tool: true}"])
def test_a_reply_is_kept_whole_whether_or_not_it_was_streamed(host, provider, policy):
    proxy, provider.model = host(policy=policy), saying(Say("The herons have left the pond."))
    with closing(Store(proxy.data)) as store:
        for dialect in ("chat", "messages", "responses"):
            for stream in (False, True):
                answer = proxy.post(Agent(dialect, None, stream=stream).body, PATHS[dialect])
                kept = json.loads(store.reply(answer.headers["x-graticule-request-id"]))

                assert "The herons have left the pond." in json.dumps(kept)


def test_a_refused_request_is_kept_with_its_model_and_its_parts(host):
    proxy = host(2000)
    body = chats.body([{"role": "system", "content": "Be kind. " * 1000}, chats.user("Go.")])
    answer = proxy.post(body)
    (record,) = proxy.records()

    assert (answer.status, record["action"], record["model"]) == (400, "refused", body["model"])
    with closing(Store(proxy.data)) as store:
        assert json.loads(store.bodies(store.latest(record["conversation"]).id)[0]) == body
        assert [row.tokens_before > 2000 for row in store.rows(record["id"])] == [True, False]
