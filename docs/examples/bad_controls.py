"""Omitted variables and bad controls, in a simulated labour market.

    python bad_controls.py

Women are paid 1 less in any occupation, and their occupation score is also 2 lower, which reduces their wage by 2 more.
"""

import numpy as np

import betahat as bh

rng = np.random.default_rng(1)
female = rng.integers(0, 2, 10_000)
ability, occupation_error, wage_error = rng.normal(size=(3, len(female)))
occupation = 1 + 2 * ability - 2 * female + occupation_error
wage = 1 - female + occupation + 2 * ability + wage_error
workers = {"female": female, "ability": ability, "occupation": occupation, "wage": wage}

fits = {
    # The total effect, direct and through occupation: -3.
    "No controls": bh.lm("wage ~ female", workers),
    # A woman who holds the same occupation as a man has higher ability on average, which reverses the sign: 0.6.
    "Bad control": bh.lm("wage ~ female + occupation", workers),
    # With ability held fixed too, the direct effect remains: -1. Real data rarely measures ability.
    "With ability": bh.lm("wage ~ female + occupation + ability", workers),
}
print(bh.table(*fits.values(), labels=list(fits)))
