"""The client reads a reply's citations against its own documents, some of which were not forwarded."""

import pytest

from tests.providers.fake import sse
from tests.providers.sdks import sdk
from tests.wire.test_messages import citing, reading_documents


def cite_the_last_document(call):
    flat = [block for turn in call.json["messages"] for block in turn["content"]]
    titles = [block["title"] for block in flat if block["type"] == "document"]
    block, usage = citing(len(titles) - 1, titles[-1]), {"input_tokens": 1, "output_tokens": 1}
    reply = {"id": "m", "type": "message", "role": "assistant", "model": "m", "content": [], "usage": usage}
    if not call.json.get("stream"):
        return call.reply({**reply, "content": [block], "stop_reason": "end_turn"})
    delta = {"type": "citations_delta", "citation": block["citations"][0]}
    call.begin_stream()
    for event in (
        {"type": "message_start", "message": reply},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": "See."}},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": usage},
        {"type": "message_stop"},
    ):
        call.send(sse(event))
    return call.send(b"")


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    "policy", ["", "recall: {tool: true}", "rules: [{text: A., check_reply: {must_match: S}}]"]
)
def test_a_reply_cites_by_the_clients_numbers(host, upstream, policy, stream):
    upstream.script = cite_the_last_document
    with sdk("messages", host(3000, policy=policy).url, stream=stream) as post:
        reply = post({"model": "claude-opus-5-5", "max_tokens": 100, "messages": reading_documents(20)})

    (citation,) = reply["content"][0]["citations"]
    assert (citation["document_title"], citation["document_index"]) == ("D19", 19)
