"""Large formulas, formulas that exceed the size limits, and Python code passed as a formula."""

import numpy as np
import pytest

import betahat as bh
from assertions import assert_close, assert_raises_with


def test_a_formula_with_two_thousand_terms():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2_000, 4_000))
    slopes = rng.normal(size=2_000)
    columns = {f"x{index}": column for index, column in enumerate(X)}
    y = slopes @ X + 20 * rng.normal(size=4_000)
    fit = bh.lm("y ~ 0 + " + " + ".join(columns), columns | {"y": y})
    assert list(fit.names) == list(columns)
    assert_close(fit.coef, np.linalg.solve(X @ X.T, X @ y), scale=1)


COLUMN_NAMES = [f"x{index}" for index in range(40)]

OVERSIZED_FORMULAS = {
    "length": "x0" + " + x1" * 2_000_000,
    "parentheses": "(" * 5_000 + "x0" + ")" * 5_000,
    "calls": "abs(" * 5_000 + "x0" + ")" * 5_000,
    "signs": "I(" + "-" * 5_000 + "x0)",
    "product": " * ".join(COLUMN_NAMES),
    "power": f"({' + '.join(COLUMN_NAMES)})^40",
    "degree": "poly(x0, 1000000000, raw = TRUE)",
    "knots": "bs(x0, df = 1000000000)",
    "columns": ":".join(f"poly({name}, 5)" for name in COLUMN_NAMES),
}


@pytest.mark.parametrize("kind", OVERSIZED_FORMULAS)
def test_oversized_formulas_are_rejected(kind):
    columns = dict(zip(["y", *COLUMN_NAMES], np.random.default_rng(0).normal(size=(41, 50)), strict=True))
    with assert_raises_with():
        bh.lm(f"y ~ {OVERSIZED_FORMULAS[kind]}", columns)


@pytest.mark.parametrize(
    "template", ["open({!r}, 'w')", "I(__import__('os').mkdir({!r}))", "np.save({!r}, x)", "I(x.to_csv({!r}))"]
)
def test_a_formula_cannot_run_code(data, tmp_path, template):
    with assert_raises_with():
        bh.lm("y ~ " + template.format(str(tmp_path / "made")), data)
    assert list(tmp_path.iterdir()) == []
