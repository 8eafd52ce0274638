"""A history that is recognised by its bytes must read exactly as one that is seen for the first time."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from graticule.wire.chat import Chat
from graticule.wire.document import Refusal
from tests.chats import agent, body, user

HISTORY = agent(turns=35)
SPELLINGS = {
    "python": json.dumps,
    "compact": lambda value: json.dumps(value, separators=(",", ":")),
    "indented": lambda value: json.dumps(value, indent=2),
    "uneven": lambda value: json.dumps(value).replace('}, {"role": "tool"', '},{"role": "tool"'),
}


def read(dialect, data):
    request = dialect.parse(data)
    messages = [message.key for message in (*request.head, *request.history)]
    return messages, list(request.pieces), request.options, request.tokens, list(request.fields)


def warm():
    dialect = Chat(len)
    dialect.parse(json.dumps(body(HISTORY)).encode())
    return dialect


@given(
    st.lists(st.tuples(st.sampled_from(list(SPELLINGS)), st.integers(1, 72), st.integers(0, 140)), max_size=6)
)
def test_what_came_before_changes_nothing(requests):
    dialect = warm()
    for spelling, length, edited in requests:
        messages = [user("Edited.") if n == edited else m for n, m in enumerate(HISTORY[:length])]
        data = SPELLINGS[spelling](body(messages, seed=length)).encode()

        assert read(dialect, data) == read(Chat(len), data)
        assert [piece.value() for piece in dialect.parse(data).pieces] == messages


@pytest.mark.parametrize(
    "shape",
    [
        '{{"model": "m", "metadata": {{"messages": {known}}}, "messages": {real}}}',
        '{{"model": "m", "messages": {known}, "messages": {real}}}',
    ],
)
def test_known_pages_in_another_place_are_not_taken_for_the_history(shape):
    data = shape.format(known=json.dumps(HISTORY), real=json.dumps([user("Only this.")])).encode()

    assert read(warm(), data) == read(Chat(len), data)
    assert [message.text for message in warm().parse(data).history] == ["Only this."]


@pytest.mark.parametrize("ending", [", ]}", ", 7]}", ', {"role": "user"'])
def test_a_fault_after_known_pages_gets_the_same_error(ending):
    data = (json.dumps(body(HISTORY[:64]))[:-2] + ending).encode()
    errors = []
    for dialect in (warm(), Chat(len)):
        with pytest.raises(Refusal) as raised:
            dialect.parse(data)
        errors.append((raised.value.message, raised.value.param))

    assert errors[0] == errors[1]


def test_a_resent_history_is_not_read_again():
    counted = []
    dialect = Chat(lambda text: counted.append(text) or 1)
    dialect.parse(json.dumps(body(HISTORY)).encode())
    counted.clear()
    request = dialect.parse(json.dumps(body([*HISTORY, user("New.")])).encode())

    assert counted == ["New."]
    assert len(request.fields["messages"]) < len(request.body) / 5


def test_a_javascript_client_that_cut_an_emoji_keeps_its_bytes():
    data = '{"model":"m","messages":[{"role":"user","content":"é \\ud83d"},{"role":"user","content":"b"}]}'.encode()

    assert Chat(len).parse(data).pieces.source is data


def test_a_history_that_has_left_the_caches_is_not_counted_again():
    counted = []
    dialect = Chat(lambda text: counted.append(text) or len(text), cached_bytes=0)
    data = json.dumps(body(HISTORY)).encode()
    first = dialect.parse(data).tokens
    counted.clear()

    assert dialect.parse(data).tokens == first
    assert 0 < max(map(len, counted)) < 200
