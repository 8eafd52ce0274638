import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from graticule.core.awe import AWE, AccessResult, attention, density
from tests.chats import preset


class PlainARC:
    """The algorithm of Megiddo and Modha, for pages of one size."""

    def __init__(self, c):
        self.c, self.p, self.t1, self.t2, self.b1, self.b2 = c, 0, [], [], [], []

    def replace(self, page):
        if self.t1 and (len(self.t1) > self.p or (page in self.b2 and len(self.t1) == self.p)):
            self.b1.append(self.t1.pop(0))
        else:
            self.b2.append(self.t2.pop(0))

    def access(self, page):
        t1, t2, b1, b2 = self.t1, self.t2, self.b1, self.b2
        if page in b1:
            self.p = min(self.c, self.p + max(1, len(b2) / len(b1)))
            self.replace(page)
        elif page in b2:
            self.p = max(0, self.p - max(1, len(b1) / len(b2)))
            self.replace(page)
        elif page not in t1 + t2:
            if len(t1) == self.c:
                t1.pop(0)
            elif len(t1 + b1) == self.c:
                b1.pop(0)
                self.replace(page)
            elif len(t1 + t2 + b1 + b2) >= self.c:
                if len(t1 + t2 + b1 + b2) == 2 * self.c:
                    b2.pop(0)
                self.replace(page)
            t1.append(page)
            return
        next(queue for queue in (t1, t2, b1, b2) if page in queue).remove(page)
        t2.append(page)


@pytest.mark.parametrize("capacity", [1, 2, 5, 16])
@pytest.mark.parametrize("size", [1, 64])
def test_with_equal_sizes_and_scores_it_is_plain_arc(capacity, size):
    rng, awe, arc, targets = random.Random(capacity), AWE(capacity * size), PlainARC(capacity), set()
    for _ in range(3000):
        page = rng.randrange(capacity * rng.choice([1, 2, 5]) + 1)
        awe.access(page, size)
        arc.access(page)

        assert [list(queue) for queue in (awe.t1, awe.t2, awe.b1, awe.b2)] == [arc.t1, arc.t2, arc.b1, arc.b2]
        assert awe.p == pytest.approx(arc.p * size)
        targets.add(arc.p)
    assert len(targets) > 1


@given(st.integers(0, 200), st.lists(st.tuples(st.integers(0, 30), st.integers(1, 300))))
def test_the_total_never_exceeds_the_capacity(capacity, accesses):
    awe = AWE(capacity, score=lambda key: key % 7)
    for key, size in accesses:
        awe.access(key, size)
        assert awe.tokens <= capacity
        assert 0 <= awe.p <= capacity
        assert key in awe or not capacity


def test_the_victim_has_the_lowest_score_and_leaves_a_ghost():
    awe = AWE(30, score={"old": 9, "noise": 1, "used": 0, "new": 5}.get)
    for key in ("old", "noise", "used", "used", "new"):
        awe.access(key, 10)

    assert (list(awe.t1), list(awe.t2), list(awe.b1)) == (["old", "new"], ["used"], ["noise"])
    assert awe.access("noise", 10) is AccessResult.GHOST_HIT
    assert awe.p == 10


def test_the_strict_preset_scores_by_the_published_formula():
    awe = preset("strict").awe

    assert attention(awe, 0.382, 0.5, idle_turns=2, uses=3) == pytest.approx(0.382 * 0.5 * 0.618**2 * 1.3)
    assert attention(awe, 1, 1, idle_turns=99, uses=99) == pytest.approx(0.01 * 2)
    assert density(awe, 0.2, 4) == pytest.approx(100 * 0.2 / 4.0001)
