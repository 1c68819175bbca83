"""Resolution of the names in an expression to columns, functions and constants."""

import pickle

import numpy as np
import pytest

import betahat as bh
from assertions import assert_close, assert_matches_solution, assert_raises_with
from oracles import add_intercept, build_treatment_contrasts, solve_least_squares


@pytest.mark.parametrize("name", ["unit price", "a+b", "x ~ y | z", "50%", "2020", "größe (m²)", "価格"])
def test_any_name_works_in_backticks(data, name):
    fit = bh.lm(f"y ~ `{name}` + I(`{name}`^2)", data.rename(columns={"x": name}))
    assert name in fit.names[1]
    assert_matches_solution(fit, solve_least_squares(add_intercept(data.x, data.x**2), data.y))


def test_columns_do_not_shadow_functions(data):
    fit = bh.lm("y ~ C + I(I^2) + log(log) + C(g)", data.rename(columns={"x": "C", "z": "I", "w": "log"}))
    expected = solve_least_squares(
        add_intercept(data.x, data.z**2, np.log(data.w), build_treatment_contrasts(data.g)), data.y
    )
    assert_matches_solution(fit, expected)


def test_a_duplicate_column_name_is_rejected(data):
    with assert_raises_with("dose"):
        bh.lm("y ~ dose", data.rename(columns={"x": "dose", "z": "dose"}))


@pytest.mark.parametrize("name", ["True", "False", "T", "pi"])
def test_a_column_shadows_a_constant_that_r_does_not_reserve(data, name):
    renamed = data.rename(columns={"w": name})
    fit = bh.lm(f"y ~ {name} + I({name}^2)", renamed, weights=f"1 / {name}")
    assert_close(fit.coef, bh.lm("y ~ w + I(w^2)", data, weights="1 / w").coef)
    assert_close(pickle.loads(pickle.dumps(fit)).predict(renamed), fit.fitted)


def test_python_boolean_literals_are_accepted(data):
    assert bh.lm("y ~ poly(x, 2, raw=True)", data).names[1] == "poly(x, 2, raw = TRUE)1"
