"""What the inspector answers when it cannot answer."""

from __future__ import annotations


class Problem(Exception):
    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message)
        self.status, self.code = status, code


def not_logged(what: str) -> Problem:
    return Problem(404, "not_found", f"There is no {what} in the log. It may have expired.")


def no_text(consequence: str) -> Problem:
    return Problem(409, "no_text", f"The text of this request was not kept, so {consequence}.")
