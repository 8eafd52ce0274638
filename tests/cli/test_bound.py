import json
from math import e

import pytest
from click.testing import CliRunner

from graticule.cli import main


def run(invariant, other, gap, *flags):
    arguments = ["--invariant", invariant, "--other", other, "--logit-gap", gap, *flags]
    return CliRunner().invoke(main, ["bound", *map(str, arguments)], catch_exceptions=False)


@pytest.mark.parametrize(
    ("invariant", "other", "gap", "lower", "upper"),
    [
        (100, 150, 1, 0.1970, 1),
        (100, 150, 2, 0.0828, 1),
        (100, 5000, 1, 0.0073, e / 51),
        (100, 300, 0, 0.25, 0.25),
        (100, 0, 1, 1, 1),
        (0, 100, 1, 0, 0),
        (100, 150, 1e9, 0, 1),
    ],
)
def test_the_bounds_are_fractions(invariant, other, gap, lower, upper):
    result = json.loads(run(invariant, other, gap, "--json").stdout)

    assert (result["lower_bound"], result["upper_bound"]) == pytest.approx((lower, upper), abs=5e-5)


def test_the_text_says_that_they_are_conditional():
    text = run(100, 150, 1).stdout

    assert "lower bound 19.70%" in text
    assert "conditional" in text


@pytest.mark.parametrize(
    "given", [(-1, 5, 1), (5, -1, 1), (0, 0, 1), (5, 5, -1), (5, 5, "nan"), (5, 5, "inf")]
)
def test_impossible_figures_are_a_usage_error(given):
    assert run(*given).exit_code == 2
