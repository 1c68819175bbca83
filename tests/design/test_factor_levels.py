"""The levels, baselines and contrasts of factors in the design matrix."""

import numpy as np
import pytest

import betahat as bh
from assertions import assert_close, assert_matches_solution, assert_raises_with, assert_same_fit
from datasets import MODEL, make_sample
from oracles import add_intercept, build_indicators, solve_least_squares


def test_a_few_numeric_codes_are_a_factor(data):
    fit = bh.lm("y ~ code", data.assign(code=data.g.map({"a": "1", "b": "2", "c": "10"})))
    assert list(fit.names) == ["(Intercept)", "code10", "code2"]


def test_ordered_uses_polynomial_contrasts(data):
    fit = bh.lm("y ~ ordered(g)", data)
    score = data.g.map({"a": -1, "b": 0, "c": 1}).astype(float)
    assert list(fit.names) == ["(Intercept)", "ordered(g).L", "ordered(g).Q"]
    expected = solve_least_squares(add_intercept(score / 2**0.5, (3 * score**2 - 2) / 6**0.5), data.y)
    assert_matches_solution(fit, expected)


@pytest.mark.parametrize("name", ["y", "x", "w"])
@pytest.mark.parametrize("dtype", [object, "category"])
def test_a_level_only_in_dropped_rows_is_not_the_baseline(data, name, dtype):
    incomplete = data.assign(**{name: data[name].mask(data.g == "a")}).astype({"g": dtype})
    fit = bh.lm(MODEL, incomplete, weights="w")
    assert list(fit.names) == ["(Intercept)", "x", "z", "gc"]
    assert_same_fit(fit, bh.lm(MODEL, data[data.g != "a"], weights="w"))


def test_a_factor_with_one_level_is_rejected(data):
    with assert_raises_with("brand"):
        bh.lm("y ~ x + brand", data.assign(brand="only"))
    with assert_raises_with("brand"):
        bh.lm("y ~ x + brand", data.assign(brand=data.g, x=data.x.where(data.g == "a")))


@pytest.mark.parametrize("terms", ["factor(person)", "factor(left):factor(right)"])
def test_too_many_levels_suggests_absorbing(terms):
    row = np.arange(60_000)
    columns = {"y": np.sin(row), "person": row // 2, "left": row % 300, "right": row // 200}
    with pytest.raises(bh.BetahatError, match=r"(?is)(?=.*(person|left))(?=.*5,?000)(?=.*absorb)"):
        bh.lm(f"y ~ {terms}", columns)


@pytest.mark.parametrize(
    "term",
    [
        "treated:C(year, Treatment(4))",
        "C(year, Treatment(reference=4)):treated",
        "treated:C(year, base = 5)",
        "treated:relevel(factor(year), '4')",
    ],
)
@pytest.mark.parametrize("effects", ["| firm + year", "+ factor(firm) + factor(year)"])
def test_the_named_baseline_is_the_aliased_level(term, effects):
    data = make_sample(400).assign(firm=np.arange(400) // 40, year=np.arange(400) % 40)
    data["treated"] = data.firm % 2
    fit = bh.lm(f"y ~ {term} {effects}", data)
    treated_by_year = np.delete(build_indicators(data.year) * data.treated.to_numpy()[:, None], 4, axis=1)
    expected = solve_least_squares(
        np.column_stack([build_indicators(data.firm), build_indicators(data.year), treated_by_year]), data.y
    )
    estimates = {
        int(name.replace(":treated", "").rpartition(")")[2]): value
        for name, value in fit.coef.items()
        if "treated" in name
    }
    assert_close([estimates[year] for year in range(40)], np.insert(expected.coef[-39:], 4, np.nan), scale=1)
