"""Newey-West errors on a panel against fixest. See newey_west.R."""

import json
from pathlib import Path

import pytest

import betahat as bh
from assertions import assert_close, assert_pvalues_close
from datasets import load_r_dataset

CASES = json.loads(Path(__file__).with_name("newey_west.json").read_text())
# fixest stops its iteration on two effects at 1e-6.
TOLERANCE = 1e-6


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case['formula']}, {case['weights']}, {case['lag']}")
def test_panel_newey_west(case):
    firms = load_r_dataset("plm", "EmplUK")
    firms = firms.query("year != 1980 and (firm + year) % 7 != 0").sample(frac=1, random_state=0)
    fit = bh.lm(case["formula"], firms, weights=case["weights"], vcov=bh.newey_west(case["lag"], "year", "firm"))
    assert_close(fit.se, case["se"], TOLERANCE)
    assert_pvalues_close(fit.pvalues, case["pvalues"], TOLERANCE)
