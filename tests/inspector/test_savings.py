import random
import subprocess
import sys
import time
from collections import defaultdict
from contextlib import closing

import pytest

from graticule import prices
from graticule.engine.savings import totals
from graticule.prices import Price, price_of
from graticule.store.queries import Filter, sums
from graticule.store.store import Store
from graticule.store.sums import Tally
from tests import chats
from tests.inspector.logs import log
from tests.providers.formats import in_dialect


@pytest.fixture
def saved(store, monkeypatch):
    """`gpt-4o` costs a dollar a token here, so that the sums can be checked by eye."""
    monkeypatch.setattr(prices, "_table", lambda: {"gpt-4o": Price(1.0, read=0.1, write=1.25)})
    return lambda **chosen: totals(sums(store, Filter(**chosen)))


def usage(prompt, cached=0, written=0):
    return {"prompt": prompt, "cached": cached, "cache_written": written}


def test_prices_come_from_litellms_table_without_importing_it():
    code = "import sys; from graticule.prices import price_of as p; print(p('openai/gpt-4o').dollars, 'litellm' in sys.modules)"
    dollars, imported = subprocess.check_output([sys.executable, "-c", code], text=True).split()

    assert 0 < float(dollars) < 1e-3
    assert imported == "False"
    assert price_of("gpt-4o").read < 1
    assert price_of("no-such-model").dollars is None


def test_both_bills_are_net_of_caching(store, saved):
    log(store, 1000, 400, cached_before=900, usage=usage(400, cached=380))

    assert saved().savings.dollars == pytest.approx((100 + 90) - (20 + 38))
    assert saved().savings.basis == "reported"


def test_breaking_the_cache_can_be_a_loss_though_tokens_are_saved(store, saved):
    log(store, 1000, 400, action="collected", cached_before=900, usage=usage(400, written=400))

    assert saved().savings.dollars == pytest.approx((125 + 90) - 500)
    assert saved().savings.cost_share < 0


def test_an_upstream_that_never_caches_is_not_assumed_to_without_the_proxy(store, saved):
    log(store, 1000, 400, cached_before=900, cached_after=300, usage=usage(400))

    assert saved().savings.dollars == 600
    assert not saved().savings.caching


def test_a_miss_in_a_conversation_that_caches_is_the_proxys_doing_whatever_the_filter(store, saved):
    log(store, usage=usage(400, cached=300))
    miss = log(store, 1000, 400, action="collected", cached_before=900, usage=usage(400))

    assert saved(action="collected").savings.dollars == pytest.approx(190 - 400)
    assert saved(conversations=["c0"], request=miss.id) == saved(action="collected")


def test_an_untouched_request_saves_exactly_nothing(store, saved):
    log(store, 1000, 1000, action="untouched", cached_before=900, usage=usage(1300, cached=128))

    savings = saved().savings
    assert (savings.tokens_before, savings.tokens_after, savings.dollars) == (1300, 1300, 0)


def test_without_usage_it_is_an_estimate(store, saved):
    log(store, 1000, 400, cached_before=900, cached_after=380)
    assert (saved().savings.basis, saved().savings.dollars) == ("estimated", pytest.approx(215 - 63))

    log(store, usage=usage(400))
    assert saved().savings.basis == "mixed"


def test_an_inner_round_adds_only_to_what_was_sent(store, saved):
    first = log(store, 1000, 400, usage=usage(400))
    log(store, 1000, 450, parent=first.id, usage=usage(450))

    total = saved(request=first.id)
    assert (total.requests, total.inner_rounds) == (1, 1)
    assert (total.savings.tokens_before, total.savings.tokens_after, total.savings.dollars) == (
        1000,
        850,
        150,
    )


@pytest.mark.parametrize(
    "fields", [{"status": 500}, {"status": None}, {"shadow": True, "usage": usage(1000)}]
)
def test_failed_unanswered_and_shadow_requests_save_nothing(store, saved, fields):
    log(store, **fields)

    assert (saved().requests, saved().savings) == (1, None)


def test_shadow_mode_says_what_it_would_have_saved(store, saved):
    log(store, 1000, 400, shadow=True, usage=usage(1000))

    assert (saved().shadow.tokens_after, saved().shadow.basis) == (400, "estimated")


def test_a_model_without_a_price_gets_a_share_and_no_dollars(store, saved):
    log(store, model="local", usage=usage(400))
    assert (saved().savings.dollars, saved().savings.cost_share) == (None, 0.6)

    log(store, usage=usage(400))
    assert (saved().savings.dollars, saved().savings.unpriced) == (600, ["local"])


def test_an_expired_cache_would_have_missed_without_the_proxy_too(store, saved):
    log(store, 1000, 400, action="collected", cached_before=900, cache_expired=True, usage=usage(400, written=400))  # fmt: skip

    assert saved().savings.dollars == pytest.approx(1250 - 500)


def test_a_cache_that_lasts_an_hour_costs_more_to_write(store, saved):
    log(store, 1000, 400, action="collected", cached_before=900, cache_seconds=3600, usage=usage(400, written=400))  # fmt: skip

    assert saved().savings.dollars == pytest.approx((200 + 90) - 800)


def test_a_brief_is_a_cost_with_its_output(store, saved):
    first = log(store, 1000, 400, usage=usage(400))
    log(store, 0, 450, action="brief", parent=first.id, usage={**usage(450), "completion": 20})

    assert (saved().requests, saved().inner_rounds, saved().briefs) == (1, 0, 1)
    assert saved().savings.dollars == 1000 - 400 - 450 - 5 * 20


@pytest.mark.parametrize(("ttl", "idle", "expired"), [("5m", 200, False), ("5m", 400, True), ("1h", 400, False), ("1h", 4000, True)])  # fmt: skip
def test_the_cache_expires_after_the_lifetime_that_the_client_asked_for(monkeypatch, ttl, idle, expired):
    session, now = chats.Session(dialect="messages"), time.time()
    for turns, at in (1, now), (2, now + idle):
        monkeypatch.setattr(time, "time", lambda at=at: at)
        body = in_dialect("messages", chats.agent(turns=turns))
        body["messages"][-1]["content"][-1]["cache_control"] = {"type": "ephemeral", "ttl": ttl}
        record = session.rewrite(body).record

    assert record.cache_expired is expired


def any_record(rng):
    def size():
        return rng.choice([0, rng.randrange(1, 5000)])

    before, after = size(), size()
    return {
        "before": before, "after": after, "cached_before": min(before, size()), "cached_after": min(after, size()),
        "action": rng.choice(["untouched", "appended", "appended", "collected", "fallback", "refused", "brief"]),
        "status": rng.choice([200, 200, 200, 500, None]), "parent": rng.choice([None, None, "p"]),
        "shadow": rng.random() < 0.2, "cache_expired": rng.random() < 0.3, "cache_seconds": rng.choice([0, 3600]),
        "usage": rng.choice([None, usage(size()), {**usage(size(), size(), size()), "completion": size()}]),
        "signs": rng.choice([{}, {"rereads": 2}]), "window_guessed": rng.random() < 0.2,
    }  # fmt: skip


def test_the_running_tally_adds_up_as_the_database_does(tmp_path, store_url):
    rng, tallies = random.Random(0), defaultdict(Tally)
    with closing(Store(tmp_path, store_url)) as store:
        for _ in range(400):
            record = log(store, conversation=f"c{rng.randrange(100)}", **any_record(rng))
            tallies[record.conversation].add(record)
        stored = sorted(sums(store, Filter(), by_conversation=True))

    running = sorted(group for tally in tallies.values() for group in tally.groups())
    assert [g[:-1] for g in stored] == [pytest.approx(g[:-1]) for g in running]
    assert [g.signs for g in stored] == [g.signs for g in running]
