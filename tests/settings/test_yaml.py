import pytest

from graticule.core.policy import Policy
from graticule.settings.routes import Flags, Routes
from graticule.settings.yaml import SettingsError
from tests.chats import preset
from tests.servers import cli

CLEAN = "budget: 32000\nkeep: 0.4\nrules:\n  - Sé breve.\nselect:\n  ttl: 2\n"


@pytest.fixture
def load(tmp_path):
    def load(data, name="policy.yaml"):
        (path := tmp_path / name).write_bytes(data if isinstance(data, bytes) else data.encode())
        return Routes(Flags(policy=str(path))).route("").policy

    return load


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", " \t\n"),
        CLEAN.replace("  ", "\u00a0\u00a0"),
        *(
            CLEAN.replace("32000", number)
            for number in ("32k", "32K", "32,000", "32_000", "32 000", "'32000'", "0.032m")
        ),
        *(CLEAN.replace("0.4", number) for number in ("40%", "0,4", ".4")),
        f"---\n{CLEAN}pins:\nlayer:\n  # nothing yet\ntools: {{}}\n",
        CLEAN.replace("  - Sé breve.", "  - text: Sé breve."),
    ],
)
def test_a_file_as_people_save_it_means_the_same(load, saved):
    assert load(saved) == load(CLEAN)
    assert load(saved).budget == 32_000


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("keep: 0.4\nbugdet: 9k", ":2: unknown key `bugdet`; did you mean `budget`?"),
        ("select:\n  min-turns: 2", ":2: unknown key `select.min-turns`; did you mean `min_turns`?"),
        ("ttl: 2", ":1: unknown key `ttl`; did you mean `select.ttl`?"),
        ("budget: 32.000", ":1: `budget`: '32.000' is ambiguous"),
        ("\nkeep: 3", ":2: `keep`: expected at most 0.85"),
        ("keep: 0.3\nkeep: 0.4", ":2: `keep` is already set on line 1"),
        ("select:\n\tttl: 2", ":2: not valid YAML: YAML is indented with spaces"),
        ("select:\n  eviction: oldets", "did you mean `oldest`?"),
        ("pins:\n  - pattern: '('", ":2: `pins[0].pattern`: not a valid regular expression"),
        ('pins:\n  - pattern: "\\bx"', "use single quotes"),
        ("pins:\n  - {}", ":2: `pins[0]`: a pin needs"),
        ("rules:\n  - Note: be brief", "put it in quotes"),
        ("extends: strikt", ":1: `extends`: no policy is named `strikt`; did you mean `strict`?"),
        ("extends: ./policy.yaml", "extends itself"),
        ("stages: ['no_such:thing']", ":1: `stages[0]`: cannot load `no_such:thing`"),
        ("rules: [Sé breve]".encode("cp1252"), ":1: this line is not UTF-8"),
        ("keep: " + "[" * 5000, "not valid YAML"),
        ("#" * 2_000_000, "larger than the limit"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_mistake_is_named_with_its_file_and_line(load, text, complaint):
    with pytest.raises(SettingsError) as caught:
        load(text)
    assert "policy.yaml" in str(caught.value)
    assert complaint in str(caught.value)


def test_extending_overrides_values_and_adds_to_lists(load):
    load("extends: strict\nrules: [One.]", "base.yaml")
    policy = load("extends: base\nrules: [Two.]\nselect: {min_turns: 5}\nrecall: off")

    assert [rule.text for rule in policy.rules] == ["One.", "Two."]
    assert (policy.collect, policy.select.ttl, policy.select.min_turns, policy.recall.enabled) == (
        1,
        1,
        5,
        False,
    )


def test_the_default_preset_and_an_empty_file_are_the_built_in_values(load):
    assert preset("default") == load("") == Policy()


def test_headers_outrank_flags_which_outrank_the_model_and_then_the_file(tmp_path):
    (config := tmp_path / "config.yaml").write_text(
        "policy: off\nbudget: 9k\nrules: [Be kind.]\nmodels:\n  small-*: {budget: 2k, policy: chat}\n"
    )
    plain, flagged = Routes(Flags(config)), Routes(Flags(config, budget=5000))

    assert (plain.route("big").budget, plain.route("big").policy.enabled) == (9000, False)
    assert (plain.route("small-1").budget, plain.route("small-1").policy.rules[0].text) == (2000, "Be kind.")
    assert (flagged.route("small-1").budget, flagged.route("small-1", budget=700).budget) == (5000, 700)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("rules:\n  - text: No.\n    deny_call:", "would enforce nothing"),
        (
            "rules:\n  - text: No.\n    deny_call: bash\n    arguments: rm",
            "`arguments` belongs under `deny_call`",
        ),
        ("loops: {repeats: 12}", "raise `turns`"),
        ("reminders: [{text: Plan.}]", "needs `turns`, `tokens` or `seconds`"),
    ],
)
def test_a_rule_that_could_never_act_is_an_error(tmp_path, text, words):
    (path := tmp_path / "policy.yaml").write_text(text)
    with pytest.raises(SettingsError, match=words):
        Routes(Flags(policy=str(path)))


@pytest.mark.parametrize(
    "text", ["store: {postgresql://me:hunter2@db/log}", "budget: postgresql://me:hunter2@db/log"]
)
def test_no_error_quotes_a_password(tmp_path, text):
    (tmp_path / "config.yaml").write_text(text)
    result = cli("check", tmp_path / "config.yaml")

    assert result.exit_code == 1
    assert "postgresql://…@db" in result.output
    assert "hunter2" not in result.output
