import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from graticule import tokens
from graticule.wire.chat import Chat
from graticule.wire.document import Refusal
from tests import chats
from tests.chats import body, user


def nested(depth):
    return "[" * depth + "]" * depth


@pytest.mark.parametrize(
    ("request_", "param"),
    [
        (b"", None),
        (b"{not json", None),
        (b"[]", None),
        (b'{"model": "\xff"}', "model"),
        ({"model": 4, "messages": [user("a")]}, "model"),
        ({"model": "m"}, "messages"),
        (body("hello"), "messages"),
        (body([]), "messages"),
        (body([user("a"), 7]), "messages[1]"),
        (body([{"content": "a"}]), "messages[0].role"),
        (body([{"role": "robot"}]), "messages[0].role"),
        (body([user(42)]), "messages[0].content"),
        (body([user([{"type": "text", "text": 1}])]), "messages[0].content[0].text"),
        (body([{"role": "assistant", "tool_calls": [{"id": "a"}]}]), "messages[0].tool_calls[0].function"),
        (body([{"role": "tool", "content": "a"}]), "messages[0].tool_call_id"),
        (body([user("a")], tools="bash"), "tools"),
        (body([user("a")], stream="yes"), "stream"),
    ],
)
def test_bad_input_names_the_field(request_, param):
    with pytest.raises(Refusal) as caught:
        Chat(tokens.count).parse(request_ if isinstance(request_, bytes) else json.dumps(request_).encode())
    assert (caught.value.status, caught.value.param) == (400, param)


@pytest.mark.parametrize(
    ("template", "own"),
    [('"x": %s, "messages": [{"role": "user"}]', 1), ('"messages": [{"role": "user", "x": %s}]', 3)],
)
def test_nesting_is_allowed_to_200_levels(template, own):
    def parse(depth):
        return Chat(tokens.count).parse(('{"model": "m", ' + template % nested(depth - own) + "}").encode())

    assert parse(200).model == "m"
    for depth in (201, 100_000):
        with pytest.raises(Refusal, match="200 levels"):
            parse(depth)


@given(
    st.lists(
        st.sampled_from(["word ", "CamelCase", "\n", "  ", "语言", "12345", "'s", "=" * 50, "x" * 900]),
        max_size=60,
    )
)
def test_the_count_is_never_low_and_barely_high(parts):
    text = "".join(parts) * 9
    assert chats.exact(text) <= tokens.count(text) <= chats.exact(text) * 1.01 + 3
