"""Quantiles selected by bracketing equal numpy's, also when a bracket misses its rank or overflows."""

import numpy as np
import pytest

import betahat as bh
from betahat.execution import quantiles

VALUE_GENERATORS = {
    "normal": lambda rng, row_count: rng.normal(size=row_count),
    "sorted": lambda rng, row_count: np.sort(rng.normal(size=row_count)),
    "ties": lambda rng, row_count: rng.integers(0, 4, row_count).astype(float),
    "runs": lambda rng, row_count: (
        np.repeat(rng.normal(size=row_count // 500 + 1), 500)[:row_count] + 1e-9 * rng.normal(size=row_count)
    ),
    "periodic": lambda rng, row_count: np.sin(np.arange(row_count) * np.pi / 640),
}


@pytest.mark.parametrize("max_kept_values", [quantiles.MAX_KEPT_VALUES, 700])
@pytest.mark.parametrize("row_count", [29_999, 200_003])
@pytest.mark.parametrize("pattern", VALUE_GENERATORS)
def test_residual_quantiles_are_exact(pattern, row_count, max_kept_values, monkeypatch):
    monkeypatch.setattr(quantiles, "MAX_KEPT_VALUES", max_kept_values)
    y = VALUE_GENERATORS[pattern](np.random.default_rng(3), row_count)
    y[::17] = np.nan
    fit = bh.lm("y ~ 1", {"y": y})
    expected = np.nanquantile(fit.residuals, [0, 0.25, 0.5, 0.75, 1])
    np.testing.assert_allclose(fit.summary().residuals.values, expected, rtol=0, atol=1e-15)
