from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from graticule.wire.sse import MAX_EVENT_BYTES, Framer, events_in

STREAM = ": ping\r\n\r\ndata:é🎉\r\n\r\nevent: x\ndata: a\ndata: b\n\ndata: [DONE]\r\r".encode()


@given(st.sets(st.integers(0, len(STREAM))))
def test_events_are_the_same_however_the_bytes_are_split(cuts):
    framer, bounds = Framer(), [0, *sorted(cuts), len(STREAM)]
    events = [event for a, b in pairwise(bounds) for event in events_in(framer.feed(STREAM[a:b]))]

    assert [event.data for event in events] == [b"", "é🎉".encode(), b"a\nb", b"[DONE]"]
    assert b"".join(event.raw for event in events) == STREAM


def test_an_endless_event_is_not_held_for_ever():
    framer = Framer()
    passed = sum(len(framer.feed(b"x" * (MAX_EVENT_BYTES // 2))) for _ in range(3))

    assert (passed, framer.rest()) == (MAX_EVENT_BYTES // 2 * 3, b"")
