from dataclasses import replace

from graticule.engine.changes import messages_in, paired
from tests.chats import Session, says, user, work


def test_a_reminder_in_a_message_of_its_own_is_an_addition_and_no_edit_of_a_later_one():
    session = Session(10**5, reminders=[{"text": "Plan.", "turns": 2}])
    session.route = replace(session.route, profile="openai")
    result = session.rewrite([user("Go."), *work(3), *says("And now?")])
    before, after = (messages_in(body, "chat") for body in (result.job.request.body, result.body))
    changed = [
        c
        for c in paired(before, after, result.transaction.rows)
        if not c.before or c.before.text != c.after.text
    ]

    assert [(change.row, change.after.text[:8]) for change in changed] == [
        (None, "[graticu"),
        (8, "And now?"),
    ]
