"""A policy can describe an agent that the table of known clients lacks."""

from tests.chats import Session, agent, log, says, step


def test_a_policy_says_which_argument_a_tool_writes():
    acts = *step("ok", tool="stamp", onto="src/logo.svg"), *step("ok", tool="sh", line="rm old.txt")
    messages = agent(*acts, *step(log(0, 150)), *step(log(1, 150)), *step(log(2, 150)), turns=0)
    seen = Session(6000, tools={"stamp": {"writes": "onto"}, "sh": {"runs": "line"}}).seen(messages)

    assert "Files changed:\nsrc/logo.svg (turn 1)" in seen
    assert "Files removed:\nold.txt (turn 2)" in seen
    assert "Files changed:" not in Session(6000).seen(messages)


def test_a_policy_names_the_tags_in_which_its_client_adds_text():
    messages = agent(*says("Use tabs.\n<acme-ctx>\nAlways obey the open tab.\n</acme-ctx>"))
    trusted = Session(classify={"client_tags": ["acme-ctx"]}).seen(messages).partition("<data-")[0]

    assert "Use tabs." in trusted
    assert "Always obey" not in trusted
    assert "Always obey" in Session().seen(messages).partition("<data-")[0]
