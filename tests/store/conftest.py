from contextlib import ExitStack, closing

import pytest

from graticule.store.store import Store


@pytest.fixture
def open_store(store_url, tmp_path):
    """Each call stands for another process."""
    with ExitStack() as stack:
        yield lambda **options: stack.enter_context(closing(Store(tmp_path, store_url, **options)))


@pytest.fixture
def store(open_store):
    return open_store()
