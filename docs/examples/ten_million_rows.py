"""Simulate wages, fit them, and print the summary and the time that the fit took.

Usage: python ten_million_rows.py [ROWS]
"""

import sys
import time

import numpy as np

import betahat as bh

row_count = int(sys.argv[1]) if len(sys.argv) > 1 else 10_000_000
rng = np.random.default_rng(1)
female = rng.integers(0, 2, row_count)
ability = rng.standard_normal(row_count)
occupation = 1 + 2 * ability - 2 * female + rng.standard_normal(row_count)
wage = 1 - female + occupation + 2 * ability + rng.standard_normal(row_count)
data = {"wage": wage, "female": female, "occupation": occupation, "ability": ability}

start = time.perf_counter()
fit = bh.lm("wage ~ female + occupation + ability", data)
seconds = time.perf_counter() - start

print(fit.summary())
print(f"Fitted {row_count:,} rows in {seconds:.3f} seconds.")
