from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from graticule.wire.sse import EventReader

STREAM = ": ping\r\n\r\ndata:é🎉\r\n\r\nevent: x\ndata: a\ndata: b\n\ndata: [DONE]\r\r".encode()


@given(st.sets(st.integers(0, len(STREAM))))
def test_events_are_the_same_however_the_bytes_are_split(cuts):
    reader, bounds = EventReader(), [0, *sorted(cuts), len(STREAM)]
    events = [event for a, b in pairwise(bounds) for event in reader.feed(STREAM[a:b])]

    assert events == ["é🎉".encode(), b"a\nb", b"[DONE]"]


def test_an_endless_event_is_skipped():
    reader = EventReader()
    events = [
        event
        for data in [b"data: ", *[b"x" * 500_000] * 9, b"\n\ndata: ok\n\n"]
        for event in reader.feed(data)
    ]
    assert events == [b"ok"]
