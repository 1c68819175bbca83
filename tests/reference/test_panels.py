"""Real panels against fixest. See panels.R."""

import json
from pathlib import Path

import pytest

import betahat as bh
from assertions import assert_close, assert_close_normwise, assert_pvalues_close
from datasets import load_r_dataset

CASES = json.loads(Path(__file__).with_name("panels.json").read_text())
TOLERANCE = 1e-8


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_matches_fixest(case):
    data = load_r_dataset(*case["data"])
    names = case["names"]
    fit = bh.lm(case["formula"], data, weights=case["weights"])
    # fixest omits the coefficients that the effects absorb.
    assert list(fit.tidy().dropna().term) == names
    assert_close([fit.coef[name] for name in names], case["coef"], TOLERANCE)
    assert_close([getattr(fit, key) for key in case["scalars"]], list(case["scalars"].values()), TOLERANCE)
    assert_close_normwise(fit.fitted[case["rows"]], case["fitted"], TOLERANCE)
    assert_close_normwise(fit.residuals[case["rows"]], case["residuals"], TOLERANCE)
    assert_close_normwise(fit.predict(data.iloc[case["rows"]]), case["fitted"], TOLERANCE)

    for kind, expected in case["errors"].items():
        is_clustered = "pvalues" in expected
        refit = fit.with_vcov(cluster=kind.split(" + ")) if is_clustered else fit.with_vcov(kind)
        assert_close([refit.se[name] for name in names], expected["se"], TOLERANCE)
        if is_clustered:
            assert_pvalues_close([refit.pvalues[name] for name in names], expected["pvalues"], TOLERANCE)
