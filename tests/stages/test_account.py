"""The account of the work, and the addresses that open it."""

import json

import pytest

from tests import chats
from tests.chats import Session, agent, assistant, says, step, user
from tests.providers.answers import Say
from tests.providers.fake import Agent, saying
from tests.providers.sdks import sdk

OLD, NEW = "timeout_seconds = 30", "timeout_seconds = read_setting('timeout')"
PATCH = f"*** Begin Patch\n*** Update File: src/mail.py\n@@\n-{OLD}\n+{NEW}\n*** End Patch"
EDIT = step("Edited.", tool="edit", path="src/mail.py", old=OLD, new=NEW)


def account(*messages):
    return Session(8000).seen(agent(*messages, turns=24)).partition("What was done")[2]


@pytest.mark.parametrize(
    "edit",
    [
        EDIT,
        step("Success.", tool="apply_patch", input=PATCH),
        step("Success.", tool="exec", input=f"const patch = {json.dumps(PATCH)};\nawait tools.apply_patch(patch);"),
        step("Saved.", tool="replace_in_file", path="src/mail.py", diff=f"------- SEARCH\n{OLD}\n=======\n{NEW}\n+++++++ REPLACE"),
    ],
    ids=["arguments", "patch", "script", "blocks"],
)  # fmt: skip
def test_an_edit_is_told_as_the_lines_that_it_added_and_removed(edit):
    told = account(*edit)

    assert f"edited src/mail.py\nadded:\n{NEW}\nremoved:\n{OLD}" in told
    assert "Files changed:\nsrc/mail.py" in told


@pytest.mark.parametrize(
    "undoing",
    [
        step("Edited.", tool="edit", path="src/mail.py", old=NEW, new=OLD),
        step("Exit code: 0", command="git checkout -- src/mail.py"),
        step("Exit code: 0", command="rm src/mail.py"),
    ],
)
def test_what_a_later_step_undid_is_marked(undoing):
    assert "[turn 1] edited src/mail.py (undone at turn 2)" in account(*EDIT, *undoing)


def test_a_committed_file_is_not_listed_as_merely_changed():
    told = account(*EDIT, *step("[main 1a2b3c4] Read it\nExit code: 0", command="git commit -am 'Read it'"))

    assert "Files changed and committed:\nsrc/mail.py (turn 2)" in told
    assert "Files changed:" not in told


def test_an_effect_stays_with_its_receipt_and_a_served_task_with_its_outcome():
    sent = step("Filed as claim 88213.", tool="file_claim", parcel="P-17")
    told = account(
        *sent,
        assistant("The claim is filed, but the carrier needs a photo."),
        user("Now find out why the nightly build has been red since Monday."),
    )

    assert "file_claim(parcel=P-17)\nFiled as claim 88213." in told
    assert "# task/1, answered: Fix the failing build." in told
    assert "you replied: The claim is filed, but the carrier needs a photo." in told


def test_a_failure_says_when_it_was_overcome():
    runs = [*step("ERROR: no rule\nExit code: 2"), *step("Exit code: 0")]
    assert "$ make → exit 2 (no failure at turn 2)\nERROR: no rule" in account(*runs)


def test_each_address_opens_the_next_level_for_the_model_and_on_the_command_line(serve, provider, tmp_path):
    (policy := tmp_path / "policy.yaml").write_text("recall: {tool: true}")
    proxy = serve("--budget", "4000", "--policy", policy)
    opened = {
        "tasks": "# task/2: Now the importer. (turns 2-",
        "task/1": f"added:\n{NEW}",
        "turn/3": chats.log(0),
        "file/mail.py": f"removed:\n{OLD}",
        "task/9": "has the tasks 1-2",
    }
    with sdk("chat", proxy.url) as post:
        client = Agent("chat", post)
        client.history += [*EDIT, *says("Now the importer."), *chats.work(20)]
        for address, expected in opened.items():
            provider.accepted.clear()
            provider.model = saying(Say("", (("graticule_recall", {"handle": address}),)), Say("Seen."))
            post({**client.body, "messages": client.history + step(address)})

            assert expected in provider.accepted[-1]["messages"][-1]["content"]
            assert expected in proxy.cli("recall", address).output


def test_a_task_that_only_paused_for_a_question_is_not_called_answered():
    assert "answered" not in account(*EDIT, assistant("Shall I go on?"), user("Yes."))


def test_what_is_cut_at_the_end_or_has_gone_stale_says_so():
    settings = "\n".join(f"limit_{n} = {n}" for n in range(12))
    reads = [m for n in range(40) for m in step(chats.source(n), command=f"cat src/part_{n}.py")]
    told = Session(8000).seen(agent(*step(settings, command="cat src/mail.py"), *EDIT, *reads, turns=0))
    written = step("Written.", tool="write", path="big.py", text=chats.source(1, 40))

    assert "[turn 1] $ cat src/mail.py (changed at turn 2)\nlimit_0 = 0" in told
    assert account(*written).partition("\n[turn 2]")[0].endswith(" …")
