"""Lookup and alignment by coefficient name, including names that collide."""

import numpy as np
import pandas as pd
import pytest

import betahat as bh
from assertions import assert_close, assert_raises_with


def test_an_ambiguous_name_is_an_error(data):
    data = data.assign(q=pd.Categorical(data.firm % 2), q1=data.x)
    fit = bh.lm("y ~ q + q1 + z", data)
    for look_up in lambda: fit.coef["q1"], lambda: fit.se[["q1"]], lambda: dict(fit.coef), lambda: fit.test("z = q1"):
        with assert_raises_with("q1", "ambiguous"):
            look_up()
    assert fit.tvalues["z"] == pytest.approx(fit.test("z = 0").statistic)


def test_tables_match_by_term(data):
    data = data.assign(q=pd.Categorical(data.firm % 2), q1=data.x)
    fits = [bh.lm(formula, data) for formula in ("y ~ q", "y ~ q1", "y ~ q1 + q")]

    def get_cells(**options):
        rows = [line.split("|")[1:-1] for line in bh.table(*fits, **options).markdown().splitlines()]
        return [[bool(cell.strip()) for cell in row[1:]] for row in rows if row and row[0].strip() == "q1"]

    assert sorted(get_cells()) == [[False, True, True], [True, False, True]]
    assert get_cells(keep="q1") == [[False, True, True]]
    assert get_cells(keep="q") == get_cells(rename={"q1": "slope"}) == [[True, False, True]]


def test_arithmetic_aligns_by_name(data):
    first = bh.lm("y ~ x + z", data)
    second = bh.lm("y ~ z + x", data)
    for difference in first.coef - second.coef, 2 * first.coef - np.abs(second.coef) * np.sign(first.coef) * 2:
        assert difference.names == first.names
        assert abs(difference).max() < 1e-12
    assert_close((first.coef / second.se)["x"], first.tvalues["x"])
    assert_close(first.coef @ second.coef, np.sum(first.coef.values**2))
    assert (first.coef - 1 < second.coef).tolist() == [True] * 3
    total = first.coef * 1
    total += second.coef
    total["x"] = 0
    assert_close(total, first.coef.values * [2, 0, 2])
    with assert_raises_with("w", "different names"):
        first.coef - bh.lm("y ~ x + w", data).coef
