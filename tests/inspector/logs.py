"""Fills a log, and reads it back through the API."""

import json
from itertools import count
from urllib.parse import urlencode

from graticule.store.records import Record, Transaction
from tests import chats
from tests.providers.formats import in_dialect

_ids = count()


def log(store, before=1000, after=400, **fields):
    """A bare record with these figures."""
    usual = {"id": f"{next(_ids):012x}", "time": 1000.0, "action": "appended", "conversation": "c0", "model": "gpt-4o", "status": 200}  # fmt: skip
    record = Record(tokens_before=before, tokens_after=after, **usual | fields)
    store.save(Transaction("", record))
    return record


def rewritten(store, messages, *, budget=2000, **settings):
    """Really rewrites this history, and logs it as answered."""
    transaction = chats.Session(budget, **settings).rewrite(messages).transaction
    transaction.record.status = 200
    store.save(transaction)
    return transaction.record


def ask(server, path):
    return server.request("GET", f"/graticule/api/{path}")


def get(server, path):
    response = ask(server, path)
    assert response.status == 200, response.body
    return response.json


def conversing(store, history, budget=2000, dialect="chat", **settings):
    """Logs each request on the way to this history as answered. Returns their rewrites."""
    session, rewrites = chats.Session(budget, store=store, dialect=dialect, **settings), []
    for messages in chats.prefixes(history):
        rewrites.append(rewrite := session.rewrite(in_dialect(dialect, messages)))
        rewrite.record.status = 200
        store.finish(rewrite.record, {})
    return rewrites


def find(server, request_id, line):
    return get(server, f"requests/{request_id}/find?{urlencode({'q': line})}")


def preview(server, request_id, policy, **more):
    path = f"/graticule/api/requests/{request_id}/preview"
    return server.request(
        "POST", path, json.dumps({"policy": policy, **more}), content_type="application/json"
    )
