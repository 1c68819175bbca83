"""The published figures of two university lessons on regression, to the digits that they print."""

import numpy as np
import pandas as pd
import pytest

import betahat as bh
from assertions import assert_close
from datasets import load_r_dataset, require_shared_file

# Formula: estimates with their standard errors, then R squared, sigma, residual degrees of freedom, F and RMSE.
ORANGE_JUICE_RESULTS = {
    "log(price)": (
        {"(Intercept)": (10.423, 0.015), "log(price)": (-1.601, 0.018)},
        (0.208, 0.907, 28945, 7608.212, 0.9070931),
    ),
    "brand + log(price)": (
        {
            "(Intercept)": (10.829, 0.015),
            "brandminute.maid": (0.870, 0.013),
            "brandtropicana": (1.530, 0.016),
            "log(price)": (-3.139, 0.023),
        },
        (0.394, 0.794, 28943, 6275.074, 0.7934692),
    ),
    "brand * log(price)": (
        {
            "(Intercept)": (10.955, 0.021),
            "brandminute.maid": (0.888, 0.042),
            "brandtropicana": (0.962, 0.046),
            "log(price)": (-3.378, 0.036),
            "brandminute.maid:log(price)": (0.057, 0.057),
            "brandtropicana:log(price)": (0.666, 0.054),
        },
        (0.398, 0.791, 28941, 3823.404, 0.7910459),
    ),
    "brand * ad * log(price)": (
        {
            "(Intercept)": (10.407, 0.023),
            "brandminute.maid": (0.047, 0.047),
            "brandtropicana": (0.708, 0.051),
            "ad": (1.094, 0.038),
            "log(price)": (-2.774, 0.039),
            "brandminute.maid:ad": (1.173, 0.082),
            "brandtropicana:ad": (0.785, 0.099),
            "brandminute.maid:log(price)": (0.783, 0.061),
            "brandtropicana:log(price)": (0.736, 0.057),
            "ad:log(price)": (-0.471, 0.074),
            "brandminute.maid:ad:log(price)": (-1.109, 0.122),
            "brandtropicana:ad:log(price)": (-0.986, 0.124),
        },
        (0.535, 0.695, 28935, 3031.232, 0.6948168),
    ),
}


def assert_rounds_to(actual, published, decimals):
    np.testing.assert_allclose(np.asarray(actual, float), published, rtol=0, atol=0.5 * 10.0**-decimals)


@pytest.mark.parametrize("terms", ORANGE_JUICE_RESULTS)
def test_orange_juice_models(oj, terms):
    coefficients, (r_squared, sigma, df, f_statistic, rmse) = ORANGE_JUICE_RESULTS[terms]
    fit = bh.lm(f"log(sales) ~ {terms}", oj)
    assert list(fit.names) == list(coefficients)
    assert (fit.nobs, fit.df_resid) == (28947, df)
    assert_rounds_to([(fit.coef[name], fit.se[name]) for name in coefficients], list(coefficients.values()), 3)
    statistics = [fit.r_squared, fit.adj_r_squared, fit.sigma, fit.f_statistic]
    assert_rounds_to(statistics, [r_squared, r_squared, sigma, f_statistic], 3)
    assert_rounds_to(fit.rmse, rmse, 7)


def test_partialling_out_and_absorbing_give_the_same_elasticity(oj):
    first_stage = bh.lm("log(price) ~ brand", oj)
    for price_residuals in first_stage.residuals, np.log(oj.price) - first_stage.predict(oj):
        second_stage = bh.lm("log(sales) ~ price_residual", oj.assign(price_residual=price_residuals))
        assert_rounds_to(second_stage.coef["price_residual"], -3.139, 3)
    assert_rounds_to(bh.lm("log(sales) ~ log(price) | brand", oj).coef["log(price)"], -3.139, 3)


def test_sat_on_gpa():
    data = load_r_dataset("openintro", "satgpa")
    fit = bh.lm("sat_sum ~ hs_gpa", data)
    assert_rounds_to(fit.coef, [66.99, 11.36], 2)
    assert_rounds_to([*np.asarray(fit.se), fit.r_squared], [2.444117, 0.753520, 0.185579], 6)
    assert_rounds_to([fit.tss, fit.ess, fit.rss], [203924.759, 37844.069, 166080.690], 3)
    assert_close(fit.coef["hs_gpa"], data.hs_gpa.cov(data.sat_sum) / data.hs_gpa.var())
    assert_close(fit.residuals.mean(), 0, scale=fit.sigma)


def test_means_are_regressions():
    data = pd.read_csv(require_shared_file("bball_allstars.csv"))
    assert_rounds_to(bh.lm("HEIGHT ~ 1", data).coef, [75.755556], 6)
    by_league = bh.lm("HEIGHT ~ 0 + LEAGUE", data).coef
    assert_rounds_to([by_league["LEAGUENBA"], by_league["LEAGUEWNBA"]], [78.521739, 72.863636], 6)


@pytest.mark.parametrize(
    ("controls", "probability_limit"), [("", -3), ("+ occupation", 0.6), ("+ occupation + ability", -1)]
)
def test_bad_controls(controls, probability_limit):
    rng = np.random.default_rng(0)
    female = rng.integers(0, 2, 100_000)
    ability, occupation_noise, wage_noise = rng.normal(size=(3, 100_000))
    occupation = 1 + 2 * ability - 2 * female + occupation_noise
    wage = 1 - female + occupation + 2 * ability + wage_noise
    columns = {"wage": wage, "female": female, "occupation": occupation, "ability": ability}
    assert_rounds_to(bh.lm(f"wage ~ female {controls}", columns).coef["female"], probability_limit, 1)
