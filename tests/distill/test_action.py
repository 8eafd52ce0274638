import json

import pytest

from graticule.clients.actions import action_of
from graticule.clients.written import call_in_text
from graticule.core.conversation import Call


@pytest.mark.parametrize(
    ("command", "reads", "changes"),
    [
        ("cd src && sed -n '10,40p' app/main.py | head", ["src/app/main.py"], []),
        ("cat > notes.md <<'EOF'\ncat secret.txt > other.txt\nEOF", [], ["notes.md"]),
        ("sed -i 's/a b/c/' setup.cfg", [], ["setup.cfg"]),
        ("python -c 'print(a > b.c)' 2>/dev/null", [], []),
        ("make | tee build.log", [], ["build.log"]),
        ("sed -i -e 's/a/b/' -e 's/c/d/' a.py b.py", [], ["a.py", "b.py"]),
        ("git checkout -- a.py Makefile", [], ["a.py", "Makefile"]),
        ("git checkout -b release-1.x", [], []),
        ("echo x > Makefile 2>&1", [], ["Makefile"]),
        ("awk '$1>a.b' data", [], []),
        ("cat > a.sh <<EOF\nrm b.py\nEOF\ntail -n 20 c.log", ["c.log"], ["a.sh"]),
        ("cp a.py b.py lib/", [], ["lib/a.py", "lib/b.py"]),
        ("[[ $n > limit ]]; (( n > most ))", [], []),
        ("(cd sub && make); echo x > a.log", [], ["a.log"]),
        ("cd sub; cd -; cat a.py", ["a.py"], []),
    ],
)
def test_the_files_of_a_shell_command(command, reads, changes):
    action = action_of(Call("", "bash", json.dumps({"command": command})))
    assert (list(action.reads), list(action.changes)) == (reads, changes)


@pytest.mark.parametrize(
    ("text", "gist"),
    [
        ("Look.\n```bash\nls -la\n```", "bash: ls -la"),
        (
            "<function=editor>\n<parameter=command>view</parameter>\n<parameter=path>a.py</parameter>",
            "editor view a.py",
        ),
        ("<read_file><path>b.py</path></read_file>", "read_file b.py"),
    ],
)
def test_an_action_written_as_text(text, gist):
    assert action_of(call_in_text(text)).gist == gist


def action(tool, **arguments):
    return action_of(Call("", tool, json.dumps(arguments)))


@pytest.mark.parametrize(
    ("command", "changes", "removes"),
    [
        ("rm -rf build a.py", [], ["build", "a.py"]),
        ("fix < a.py > a.tmp && mv a.tmp a.py", ["a.py"], ["a.tmp"]),
        ("rm a.py; echo new > a.py", ["a.py"], []),
        ("git rm --cached a.py", [], []),
        ("rm $OLD *.o", [], []),
        ("git rm --dry-run a.py; git mv -n b.py c.py; rm -i d.py", [], []),
        ("test -f a.py && rm a.py || echo absent", [], []),
        ("test -f a.py && { echo gone; rm a.py; }", [], []),
        ("if grep -q x a.py; then rm a.py; fi", [], []),
        ("make || rm a.py", [], []),
        ("make && rm a.py; rm b.py", [], ["b.py"]),
        ("make || true\nrm a.py", [], ["a.py"]),
    ],
)
def test_the_last_step_decides_whether_a_file_is_gone(command, changes, removes):
    found = action("bash", command=command)
    assert (list(found.changes), list(found.removes)) == (changes, removes)


@pytest.mark.parametrize(
    ("tool", "changes"),
    [
        *((name, True) for name in ("MultiEdit", "write_to_file", "mcp__fs__edit_file", "search_replace")),
        *((name, False) for name in ("credit_check", "dispatch", "create_directory", "create_ticket")),
    ],
)
def test_a_tool_changes_its_file_only_if_its_name_says_so(tool, changes):
    assert bool(action(tool, file="a.pdf").changes) == changes
    assert not action(tool, file="a.pdf", dryRun=True).changes


def test_calls_are_the_same_only_if_all_but_their_remarks_are():
    def key(**arguments):
        return action("ssh", **{"host": "prod", "command": "x" * 300, **arguments}).key

    assert key() == key(description="Try again", timeout=60)
    assert len({key(), key(host="staging"), key(command="x" * 301)}) == 3


def test_a_gist_shows_what_tells_calls_apart():
    assert action("ssh", host="prod", command="uptime").gist == "ssh(host=prod): uptime"
    assert action("view", path="a.py", view_range=[1, 50]).gist == "view a.py view_range=1,50"


def test_the_tools_of_codex():
    assert action("exec_command", cmd="cat a.py", workdir="/repo").reads == ("/repo/a.py",)
    assert action("shell", command=["bash", "-lc", "cat a.py"]).gist == "shell: cat a.py"
    assert action("shell", command=["grep", "a > b.txt", "c.py"]).changes == ()

    patch = "*** Begin Patch\n*** Update File: a.py\n*** Move to: b.py\n*** Delete File: c.py\n*** End Patch"
    for found in (action_of(Call("", "apply_patch", patch)), action("shell", command=["apply_patch", patch])):
        assert (found.changes, found.removes) == (("b.py",), ("a.py", "c.py"))
