"""Number formats against R. rformat.R generates the fixture."""

import json
from pathlib import Path

import numpy as np
import pytest

from betahat import formatting

CASES = json.loads(Path(__file__).with_name("rformat.json").read_text(encoding="utf-8"))


@pytest.mark.parametrize("case", CASES["tables"])
def test_coefficient_table(case):
    assert formatting.format_coefficient_table(case["names"], *np.array(case["columns"], float)) == case["lines"]


@pytest.mark.parametrize("case", CASES["vectors"])
def test_named_values(case):
    values = np.array(case["values"], float)
    assert formatting.format_named_values(case["names"], values, case["digits"], width=60) == case["lines"]
    assert formatting.format_coefficients(case["names"], values) == case["short"]


@pytest.mark.parametrize("case", CASES["quantiles"])
def test_residual_quantiles(case):
    assert formatting.format_residuals(np.array(case["values"], float)) == case["lines"]


@pytest.mark.parametrize("case", CASES["scalars"])
def test_scalars(case):
    value, pvalue = np.array(case["values"], float)
    digits = case["digits"]
    texts = [
        formatting.format_significant(value, digits),
        formatting.format_c(value, digits),
        formatting.format_pvalue(pvalue, digits),
    ]
    assert texts == case["texts"]


def test_single_residuals_keep_their_small_values():
    assert formatting.format_residuals([1, 1e-17], ["1", "2"]) == ["    1     2 ", "1e+00 1e-17 "]
