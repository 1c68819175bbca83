"""The printed summary and the repr against R's text. summaries.R generates the fixture."""

import json
from pathlib import Path

import pandas as pd
import pytest

import betahat as bh

FIXTURE = json.loads(Path(__file__).with_name("summaries.json").read_text())

pytestmark = [
    pytest.mark.filterwarnings("ignore::betahat.errors.BetahatWarning"),
    pytest.mark.parametrize("case", FIXTURE["cases"], ids=lambda case: f"{case['formula']}, {case['rows']} rows"),
]


def fit_case(case):
    return bh.lm(case["formula"], pd.DataFrame(FIXTURE["data"]).head(case["rows"]), weights=case["weights"])


def assert_has_lines(text, expected):
    """Assert that the `expected` lines occur in `text` in order. Additional lines are allowed."""
    remaining = (line.rstrip() for line in text.splitlines())
    for line in expected:
        assert line in remaining, f"{line!r} is missing from\n{text}\n\nR prints\n" + "\n".join(expected)


def test_summary(case):
    assert_has_lines(str(fit_case(case).summary()), case["summary"])


def test_repr(case):
    assert_has_lines(repr(fit_case(case)), case["short"])
