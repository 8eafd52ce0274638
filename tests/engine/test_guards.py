import pytest

from graticule.core.conversation import Call
from graticule.core.governance import DeniedCall, Rule
from graticule.engine.rounds.guards import breaches_by_call


@pytest.mark.parametrize(
    ("pattern", "arguments", "denied"),
    [
        (r"\b8080\b", '{"port": 8080}', True),
        (r"\b8080\b", r'{"command": "serve\n\u0038080"}', True),
        (r"\b8080\b", r'{"command": "serve\n8080', True),
        (r"\b8080\b", '{"a": {"b": [{"c": ":8080"}]}}', True),
        (r"\b8080\b", '{"port": "8080", "port": "80"}', True),
        (r"\b8080\b", '{"port": 18080}', False),
        ("8080", r'{"text": "\u8080"}', False),
        ("^rm -rf", '{"why": "tidy", "command": "rm -rf build"}', True),
        ("git push", '{"argv": ["git", "push"]}', True),
        ('"force": true', '{"force":true}', True),
        ("rm -rf", "await shell('rm -rf /')", True),
        ("x", "[" * 100_000, True),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_pattern_sees_the_arguments_as_the_tool_would(pattern, arguments, denied):
    rule = Rule("No.", DeniedCall("ba*", pattern))

    assert bool(list(breaches_by_call([rule], Call("1", "bash", arguments)))) == denied
    assert not list(breaches_by_call([rule], Call("1", "read", arguments)))
