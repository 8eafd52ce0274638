import json

import pytest

from graticule.core.conversation import Call
from graticule.distill.action import action_of, call_in_text


@pytest.mark.parametrize(
    ("command", "reads", "changes"),
    [
        ("cd src && sed -n '10,40p' app/main.py | head", ["app/main.py"], []),
        ("cat > notes.md <<'EOF'\ncat secret.txt > other.txt\nEOF", [], ["notes.md"]),
        ("sed -i 's/a b/c/' setup.cfg", [], ["setup.cfg"]),
        ("python -c 'print(a > b.c)' 2>/dev/null", [], []),
        ("make | tee build.log", [], ["build.log"]),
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
