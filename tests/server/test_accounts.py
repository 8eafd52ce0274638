"""Savings and signs of harm, as `stats`, the API, the metrics and the last line of `run` each give them."""

import json
import re

import msgspec
import pytest
from prometheus_client.parser import text_string_to_metric_families

from graticule.cli.summary import last_line
from graticule.store.records import Record
from tests import chats
from tests.inspector.logs import get
from tests.providers.billing import MODEL, Billing, without_a_proxy
from tests.store.databases import until

CRAMPED = [chats.system(chats.log(0, 200)), chats.user(f"Fix this.\n{chats.log(99, 80)}"), *chats.work(12)]
"""Some 4,200 tokens stay in every request, and the opening message is cached anew with each digest."""


def converse(server, history, model=MODEL):
    requests, logged = chats.prefixes(history), get(server, "totals")["requests"]
    for messages in requests:
        assert server.post(chats.body(messages, model=model)).status == 200
    # A client can have its answer a moment before its usage is logged.
    until(lambda: [r["usage"] is not None for r in server.records()[logged:]] == [True] * len(requests))
    return requests


def stats(server):
    return json.loads(server.cli("stats", "--json").output)


def line(server):
    return last_line(msgspec.convert(server.records(), list[Record]))


def metric(server, name, **labels):
    families = text_string_to_metric_families(server.request("GET", "/metrics").body.decode())
    samples = [sample for family in families for sample in family.samples if sample.name == name]
    return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())


@pytest.mark.parametrize(("history", "budget", "pays"), [(chats.agent(turns=50), 3000, True), (CRAMPED, 5500, False)], ids=["saving", "loss"])  # fmt: skip
def test_each_place_gives_the_difference_between_the_providers_two_bills(
    host, upstream, history, budget, pays
):
    upstream.script, server = Billing(), host(budget)
    direct = without_a_proxy(converse(server, history))
    paid, totals = upstream.script.dollars, stats(server)
    dollars = totals["savings"]["dollars"]

    assert (paid < direct) is pays
    assert dollars == pytest.approx(direct - paid, abs=0.02 * direct)
    assert get(server, "totals")["savings"] == totals["savings"] == totals["by_conversation"][0]["savings"]
    assert metric(server, "graticule_saved_dollars") == pytest.approx(dollars, abs=1e-6)
    assert metric(server, "graticule_cost_dollars", side="after") == pytest.approx(paid)
    assert round(metric(server, "graticule_tokens_total", side="before")) == totals["tokens_before"]
    words = re.search(r"input cost: ([^;]*?\)( saved)?)", line(server))[1]
    assert words.startswith("$" if pays else "a loss of $")
    assert f"Input cost: {words};" in server.cli("stats").output
    assert (totals["by_conversation"][0]["warning"] is None) is pays


def test_a_budget_that_loses_money_is_warned_of_once_with_one_that_does_not(host, upstream, caplog):
    upstream.script, server = Billing(), host(5500)
    converse(server, CRAMPED)
    converse(server, [CRAMPED[0], chats.user(f"And this.\n{chats.log(98, 80)}"), *CRAMPED[2:]])
    own = stats(server)["by_conversation"][0]
    flag = f"--budget {own['better_budget'] // 1000}k"

    assert len([r for r in caplog.records if "cost more than they save" in r.message]) == 1
    assert get(server, f"conversations/{own['id']}")["warning"] == own["warning"]
    assert (line(server).count(flag), server.cli("stats").output.count(flag)) == (1, 1)

    upstream.script, better = Billing(), host(own["better_budget"], data="better")
    direct = without_a_proxy(converse(better, CRAMPED))
    assert upstream.script.dollars <= direct


def test_signs_of_harm_are_shown_for_their_conversation_with_a_remedy(host):
    server = host(3000)
    again = chats.step(chats.source(1), command="cat src/module_1.py") + chats.work(1, start=2)
    converse(server, chats.agent(turns=16) + again, "gpt-4o")
    converse(server, [chats.user("Something else."), *chats.work(2)], "gpt-4o")
    harmed, other = stats(server)["by_conversation"]

    assert {name: n for name, n in harmed["signs"].items() if n} == {"rereads": 1, "repeated_calls": 1}
    assert (other["harm"], "--budget" in harmed["harm"][0]["remedy"]) == ([], True)
    assert get(server, f"conversations/{harmed['id']}")["harm"] == harmed["harm"]
    assert metric(server, "graticule_harm_signs_total", sign="rereads") == 1
    assert metric(server, "graticule_conversation_harm_signs", conversation=harmed["id"]) == 2
    assert f"conversation {harmed['id']}: 1 re-read, 1 repeated call (raise `--budget`" in line(server)
    assert re.search(rf"{harmed['id']} .* 1 re-read, 1 repeated call", server.cli("stats").output)
    assert "1 re-read" in server.cli("logs").output


def test_a_guessed_window_and_an_unbounded_request_show_everywhere(host):
    server = host()
    converse(server, [chats.user("Hi")], "unheard-of")
    server.post(chats.body([chats.user("Hi")]), "/v1/api/chat")
    until(lambda: len(server.records()) == 2)
    totals, remedy = stats(server), "use its /v1/chat/completions"

    assert (totals["signs"]["guessed_windows"], totals["signs"]["unbounded_requests"]) == (1, 1)
    assert totals["savings"]["basis"] == "reported"
    assert metric(server, "graticule_harm_signs_total", sign="unbounded_requests") == 1
    assert remedy in server.request("GET", "/metrics").body.decode()
    assert get(server, "totals")["signs"] == totals["signs"]
    for text in line(server), server.cli("stats").output:
        assert "models.NAME.window" in text
    for text in line(server), *(server.cli(*c).output for c in (["stats"], ["logs"], ["show", "last"])):
        assert remedy in text
