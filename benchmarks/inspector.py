"""Times the inspector on a large log: python -m benchmarks.inspector DIR. It fills DIR if that is new."""

import sys
import time
from contextlib import closing
from pathlib import Path
from statistics import median

import msgspec

from graticule.store.backends import Mode
from graticule.store.store import Store
from tests import chats
from tests.inspector.hosting import chromium, inspecting, page_url

REQUESTS, MESSAGES, TURNS_EACH, RUNS = 100_000, 1000, 50, 5


def fill(store):
    """One long conversation, really rewritten. The other requests are copies of its first rows under new ids."""
    session = chats.Session(budget=24_000, store=store)
    for history in chats.prefixes(chats.agent(turns=MESSAGES // 2 - 1)):
        record = session.rewrite(history).record
        record.status = 200
        record.usage = {"prompt": record.tokens_after, "completion": 50, "cached": record.cached_after}
        store.finish(record, {})
    with store.db(Mode.EXCLUSIVE) as db:
        originals = db.execute("SELECT * FROM requests ORDER BY seq")
        names = [column[0] for column in originals.description]
        rows = [dict(zip(names, row, strict=True)) for row in originals]
        for n in range(REQUESTS - len(rows)):
            row, renamed = (
                rows[n % TURNS_EACH * 3],
                {"id": f"{n:012x}", "conversation": f"{n // TURNS_EACH:08x}"},
            )
            record = msgspec.json.encode(msgspec.json.decode(row["record"]) | renamed)
            copy = row | renamed | {"seq": None, "record": record}
            db.execute(f"INSERT INTO requests VALUES ({', '.join('?' * len(copy))})", list(copy.values()))


def seconds_until(browser, url, selectors):
    """From opening a new tab until each of these is in the page."""
    with closing(browser.new_page()) as page:
        started, times = time.perf_counter(), []
        page.goto(url, wait_until="commit")
        for selector in selectors:
            page.locator(selector).first.wait_for()
            times.append(time.perf_counter() - started)
        page.wait_for_load_state("networkidle")
        return times


def main(folder):
    with closing(Store(folder)) as store:
        if not store.records(last=1):
            fill(store)
        with store.db() as db:
            request, conversation = db.execute(
                "SELECT id, conversation FROM requests WHERE seq = ?", (MESSAGES // 2,)
            ).fetchone()
    views = {
        "nowhere": {"the page with no data": ".notice"},
        "": {"overview, requests": "td a.mono", "overview, totals": ".tile"},
        "?action=collected": {"filtered, requests": "td a.mono", "filtered, totals": ".tile"},
        "?q=module_77": {"search": ".items a"},
        f"conversation/{conversation}": {"conversation, charts": ".cells", "conversation, AWE lists": ".awe"},
        f"request/{request}": {"request": "li.sides"},
    }
    with inspecting(folder) as server, chromium() as browser:
        for view, parts in views.items():
            runs = [seconds_until(browser, page_url(server, view), parts.values()) for _ in range(RUNS)]
            for name, times in zip(parts, zip(*runs, strict=True), strict=True):
                print(f"{name:26} first {times[0]:.2f} s, median {median(times):.2f} s")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
