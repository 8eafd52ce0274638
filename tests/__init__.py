import pytest

pytest.register_assert_rewrite("tests.chats", "tests.providers", "tests.servers")
