"""The extreme rows of a fit with absorbed effects: those of leverage near 1, or that make nearly all of the RSS.

The core finds their leave-one-out quantities by regressing each row's indicator on the design. With absorbed effects
that takes passes in which the indicators are further columns. A row is known across passes by the hash of its values:
two rows with the same values cannot be extreme.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from betahat import _core
from betahat.arrays import Array, Codes
from betahat.design.logical_plan import LogicalPlan
from betahat.errors import BetahatError
from betahat.estimation.estimate import Estimate, ExtremeRowIndex
from betahat.estimation.least_squares import compute_extended_moments
from betahat.execution.dataset import Dataset, Planner
from betahat.expression.compiler import Compiler
from betahat.sources.checksums import hash_rows

MAX_EXTREME_ROWS = 10_000
_INDICATORS_PER_PASS = 64


def index_rows(compiler: Compiler, plan: LogicalPlan, hashes: Array) -> Codes:
    """The index of each row's hash in the ascending `hashes`, or -1."""
    row_hashes = hash_rows(compiler.batch, plan.design.columns)
    indices = hashes.searchsorted(row_hashes).clip(max=len(hashes) - 1).astype(np.int32)
    return np.where(hashes[indices] == row_hashes, indices, np.int32(-1))


def _compile_indicators(plan: LogicalPlan, hashes: Array, compiler: Compiler) -> list[int]:
    indices = compiler.graph.add_array(index_rows(compiler, plan, hashes))
    return [compiler.graph.apply_with_constant("==", indices, index) for index in range(len(hashes))]


def find_extreme_rows(dataset: Dataset, plan: LogicalPlan, estimate: Estimate, planner: Planner) -> ExtremeRowIndex:
    """`estimate` is in extended precision, and `planner` gives plans with the absorbed effects' leverage."""
    model = estimate.build_model()

    def scan_batch(core_plan: _core.Plan, compiler: Compiler) -> tuple[dict[int, float], _core.ScanStatistics]:
        weights, statistics = core_plan.evaluate(_core.RowStatistic.EXTREME_ROW_WEIGHT, model)
        is_extreme = weights > 0
        row_hashes = hash_rows(compiler.batch, plan.design.columns)[is_extreme]
        return dict(zip(row_hashes.tolist(), weights[is_extreme].tolist(), strict=True)), statistics

    weights_by_hash, _ = dataset.scan(planner, scan_batch, lambda a, b: a | b)
    if len(weights_by_hash) > MAX_EXTREME_ROWS:
        raise BetahatError(
            f"{len(weights_by_hash):,} rows have a leverage within 1e-5 of 1, more than the limit of"
            f" {MAX_EXTREME_ROWS:,} with absorbed effects. Use HC1 or clustered errors."
        )
    hashes = np.array(sorted(weights_by_hash), dtype=np.uint64)
    parts = []
    for start in range(0, len(hashes), _INDICATORS_PER_PASS):
        part_hashes = hashes[start : start + _INDICATORS_PER_PASS]
        indicator_plan = replace(plan, compile_extra_columns=partial(_compile_indicators, plan, part_hashes))
        shift = np.pad(estimate.fit.moments.shift, (0, len(part_hashes)))
        moments, _ = compute_extended_moments(dataset, indicator_plan, estimate.fixed_effects, shift)
        parts.append(_core.ExtremeRows(moments.gram, [weights_by_hash[row_hash] for row_hash in part_hashes.tolist()]))
    return ExtremeRowIndex(hashes, parts)
