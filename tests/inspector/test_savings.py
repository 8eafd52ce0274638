import subprocess
import sys

import pytest

from graticule import prices
from graticule.inspector.savings import totals
from graticule.prices import Price, price_of
from graticule.store.queries import Filter, sums
from tests.inspector.logs import log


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
