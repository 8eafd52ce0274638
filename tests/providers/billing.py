"""A Chat provider with a prompt cache that charges for writes, and the bill that it would send."""

import json
from functools import cache

from tests import chats
from tests.servers import completion

MODEL = "claude-sonnet-4-5"
_DOLLARS, _READ, _WRITE = 3e-6, 0.1, 1.25


@cache
def _tokens(message):
    return chats.size({"messages": [json.loads(message)]})


class Billing:
    def __init__(self):
        self.dollars, self._prefixes = 0.0, set()

    def charge(self, messages):
        prefix, prompt, cached = None, 0, 0
        for message in map(json.dumps, messages):
            prefix, prompt = hash((prefix, message)), prompt + _tokens(message)
            if prefix in self._prefixes:
                cached = prompt
            self._prefixes.add(prefix)
        self.dollars += (cached * _READ + (prompt - cached) * _WRITE) * _DOLLARS
        details = {"cached_tokens": cached, "cache_write_tokens": prompt - cached}
        return {"prompt_tokens": prompt, "completion_tokens": 3, "prompt_tokens_details": details}

    def __call__(self, call):
        """As the script of a loopback upstream."""
        call.reply({**completion(), "usage": self.charge(call.json["messages"])})


def without_a_proxy(requests):
    billing = Billing()
    for messages in requests:
        billing.charge(messages)
    return billing.dollars
