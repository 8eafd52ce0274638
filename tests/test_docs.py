import re

import pytest

import graticule
from tests.reference import DOCS, regenerated
from tests.servers import cli

PAGES = [DOCS.parent / "README.md", *sorted(DOCS.glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_generated_parts_are_current_and_links_lead_somewhere(page):
    text = page.read_text()

    assert regenerated(text) == text, "run `make docs`"
    assert [
        link for link in re.findall(r"\]\((?!http|#)([^)#]+)", text) if not (page.parent / link).exists()
    ] == []


def test_the_yaml_examples_pass_the_check(tmp_path):
    examples = [
        found
        for page in PAGES
        for found in re.findall(r"(?s)```yaml\n# (\S+\.yaml)\n(.*?)```", page.read_text())
    ]
    (tmp_path / "policies").mkdir()
    for name, text in examples:
        (tmp_path / name).write_text(text)

    result = cli("check", tmp_path / "config.yaml")
    assert (result.exit_code, result.output.count(": ok")) == (0, len(examples))


def test_every_public_name_is_documented():
    pages = "".join(page.read_text() for page in PAGES)
    assert [name for name in graticule.__all__ if not re.search(rf"(`|graticule\.){name}\b", pages)] == []


def test_the_python_examples_run():
    examples = [found for page in PAGES for found in re.findall(r"(?s)```python\n(.*?)```", page.read_text())]
    assert examples
    for example in examples:
        exec(example, {})
