"""Checks an installed betahat, with no extras, on each main path through its core."""

import tempfile
from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose

import betahat as bh
from betahat import _core

ROW_COUNT = 300_000

rng = np.random.default_rng(0)
x = rng.uniform(1, 2, ROW_COUNT)
noise = rng.normal(size=ROW_COUNT)
group, firm, year = (rng.integers(0, level_count, ROW_COUNT) for level_count in (2, 6, 4))
y = 1 + 2 * np.log(x) + group + firm / 3 + year / 5 + noise
data = {"y": y, "x": x, "g": np.array(["a", "b"])[group], "firm": firm, "year": year}

# Threads, the vector kernels, text factors, transforms and the row pass.
X = np.column_stack([np.ones(ROW_COUNT), np.log(x), group])
coef = np.linalg.lstsq(X, y, rcond=None)[0]
bread = np.linalg.inv(X.T @ X)
scores = X * (y - X @ coef)[:, None]
fit = bh.lm("y ~ log(x) + g", data, vcov="HC0")
assert_allclose(fit.coef, coef, rtol=1e-9)
assert_allclose(fit.vcov, bread @ scores.T @ scores @ bread, rtol=1e-8)
assert_allclose(fit.residuals, y - X @ coef, atol=1e-9)

# Extended precision: a cubic in the year is too ill-conditioned for double precision.
years = np.arange(1950.0, 2030.0)
cubic = bh.lm("y ~ t + I(t^2) + I(t^3)", {"t": years, "y": 5 + 3 * years - 2 * years**2 + years**3})
assert_allclose(cubic.coef, [5, 3, -2, 1], rtol=1e-9)

# Absorbed effects, and fits by group.
indicators = np.column_stack([x, np.eye(6)[firm], np.eye(4)[year][:, 1:]])
expected_slope = np.linalg.lstsq(indicators, y, rcond=None)[0][:1]
assert_allclose(bh.lm("y ~ x | firm + year", data).coef, expected_slope, rtol=1e-9)
expected_group_coef = np.polyfit(x[group == 1], y[group == 1], 1)[::-1]
assert_allclose(bh.lm_by("y ~ x", data, "g")["b"].coef, expected_group_coef, rtol=1e-9)

# Files: one written here, and those written on another platform by the first version.
with tempfile.TemporaryDirectory() as directory:
    fit.save(Path(directory, "fit.json"))
    assert str(bh.load(Path(directory, "fit.json")).summary()) == str(fit.summary())
fixture_directory = Path(__file__).parents[1] / "tests" / "serialization" / "v1"
assert "Observations" in bh.table([bh.load(path) for path in fixture_directory.glob("*.json")]).html()

print(fit.summary())
print(f"betahat {bh.__version__} from {bh.__file__}: {_core.SIMD}, {bh.get_threads()} threads")
