"""Formulas that have a different meaning in other packages are rejected with a hint."""

import pytest

import betahat as bh
from assertions import assert_raises_with


@pytest.mark.parametrize(
    ("formula", "phrases"),
    [
        ("y ~ x + x^2", ["I(x^2)"]),
        ("y ~ x + x**3 | firm", ["I(x^3)"]),
        ("y ~ g:log(w)^2", ["I(log(w)^2)"]),
        ("y ~ (x - 1)^2", ["I((x - 1)^2)"]),
        ("y ~ x + w | z + w", ["w", "instruments", "x ~ z"]),
        ("y ~ x + log(w) | z + log(w)", ["log(w)", "instruments"]),
        ("y ~ x + (x | firm)", ["random effect", "firm"]),
        ("y ~ (1 + x | firm)", ["random effect"]),
        ("y ~ x + (x || firm)", ["Random effects"]),
    ],
)
def test_formulas_of_other_dialects_are_rejected(data, formula, phrases):
    for call in lambda: bh.lm(formula, data), lambda: bh.lm_by(formula, data, "g"):
        with assert_raises_with(*phrases):
            call()


def test_similar_formulas_keep_their_meaning(data):
    assert bh.lm("y ~ (x + z)^2", data).names == ["(Intercept)", "x", "z", "x:z"]
    assert bh.lm("y ~ .^2", data[["y", "x"]]).names == ["(Intercept)", "x"]
    assert bh.lm("y ~ I(x > 0 | z > 0)", data).rank == 2
    assert bh.lm("y ~ x:year + factor(year) | year", data).rank == 1
