from concurrent.futures import ThreadPoolExecutor

from graticule import signing
from graticule.engine.verify import Verification

ROOMY = 10**9


def together(work, count=4):
    with ThreadPoolExecutor(count) as threads:
        return list(threads.map(work, range(count)))


def problems_in(store):
    return Verification(store, signing.public_key(signing.public_path(store.audit_key))).problems


def left_in(store):
    """The tables that still hold something of a request."""
    tables = "requests", "blobs", "messages", "journal", "refs", "recounts"
    with store.db() as db:
        return [table for table in tables if db.execute(f"SELECT 1 FROM {table} LIMIT 1").fetchall()]
