"""Cluster-robust covariances, in one or several dimensions: Cameron, Gelbach and Miller (2011)."""

from itertools import combinations
from typing import Any, final

import numpy as np

from betahat import _core
from betahat.design.specification import GroupingKey, GroupingKeys, format_grouping_key
from betahat.errors import BetahatError, InsufficientDataError
from betahat.estimation.fixed_effects import compute_row_weights
from betahat.estimation.sample import EstimationSample
from betahat.execution.aggregates import GroupSumAccumulator
from betahat.expression.compiler import Compiler
from betahat.inference.covariance.estimator import MeatResult, SandwichEstimator, require_ids
from betahat.inference.covariance.result import ClusterCount
from betahat.inference.covariance.robust import compute_row_meat
from betahat.sources.base import Source
from betahat.sources.ids import encode_keys

MAX_DIMENSIONS = 6
"""Clustering in d dimensions takes 2^d - 1 tables of sums."""


def _intersect(dimensions: GroupingKeys) -> GroupingKey:
    return sum(dimensions, ())


@final
class ClusteredEstimator(SandwichEstimator):
    vcov_types = ("cluster",)
    vcov_type = "cluster"
    nan_reason = "only one cluster"

    def __init__(self, dimensions: GroupingKeys) -> None:
        if len(dimensions) > MAX_DIMENSIONS:
            raise BetahatError(f"Errors can be clustered in at most {MAX_DIMENSIONS} ways, not {len(dimensions)}.")
        self.required_ids = dimensions

    @classmethod
    def try_from_vcov(cls, vcov: Any, source: Source) -> None:
        """It is chosen by `cluster=`, never by `vcov=`."""

    def compute_meat(self, sample: EstimationSample) -> MeatResult:
        """The sum of the meats of all the intersections of the dimensions, with alternating signs."""
        dimensions = self.required_ids
        subsets = [subset for size in range(len(dimensions)) for subset in combinations(dimensions, size + 1)]
        # Where each row is a cluster, as in the intersection of firm and year, no table of sums is needed.
        compiler = sample.dataset.in_memory_compiler
        row_subsets = [
            subset
            for subset in subsets[len(dimensions) :]
            if compiler is not None and compiler.get_ids(_intersect(subset)).key_count == compiler.batch.row_count
        ]
        subsets = [subset for subset in subsets if subset not in row_subsets]
        score_sums = self._sum_scores(sample, list(map(_intersect, subsets)))

        # The response's slot holds each cluster's weight.
        clusters = tuple(
            ClusterCount(format_grouping_key(key), int(np.count_nonzero(sums.high[:, _core.RESPONSE_SLOT])))
            for key, sums in zip(dimensions, score_sums, strict=False)
        )
        smallest = min(clusters, key=lambda dimension: dimension.cluster_count)
        if smallest.cluster_count < 2:
            raise InsufficientDataError(
                f"{smallest.label} has only one cluster in the rows that are used."
                " Clustered standard errors need at least two, and many to be reliable."
            )
        matrices = [sums.compute_cross_products() for sums in score_sums]
        if row_subsets:
            row_meat = compute_row_meat(sample, _core.VcovType.HC0, "HC0").meat
            assert row_meat is not None
            matrices += [row_meat.matrix] * len(row_subsets)
        signs = [1 if len(subset) % 2 else -1 for subset in subsets + row_subsets]
        meat = _core.Meat(_core.SymmetricMatrix.combine(signs, matrices))
        label = "clustered by " + " and ".join(f"{name} ({count:,} clusters)" for name, count in clusters)
        parameter_count = sample.estimate.rank + self._count_unnested_parameters(sample)
        return MeatResult(meat, label, smallest.cluster_count, parameter_count, clusters)

    def _sum_scores(self, sample: EstimationSample, keys: list[GroupingKey]) -> list[_core.GroupSums]:
        model = sample.estimate.build_model()
        plan = sample.plan
        fit_statistics = sample.statistics

        def scan_batch(
            core_plan: _core.Plan, compiler: Compiler
        ) -> tuple[list[GroupSumAccumulator], _core.ScanStatistics]:
            require_ids(self.required_ids, "cluster", "cluster", plan, fit_statistics, compiler)
            ids = list(map(compiler.get_ids, keys))
            codes = [part.codes for part in ids]
            sums, statistics = core_plan.sum_scores_by_group(model, codes, [part.key_count for part in ids])
            return list(map(GroupSumAccumulator.from_sums, [part.keys for part in ids], sums)), statistics

        accumulators = sample.scan(scan_batch, lambda a, b: list(map(GroupSumAccumulator.merge, a, b)))
        return [accumulator.compute_total().sums for accumulator in accumulators]

    def _count_unnested_parameters(self, sample: EstimationSample) -> int:
        """Of the absorbed effects that are nested in the clusters of no dimension, the constant included."""
        fixed_effects = sample.estimate.fixed_effects
        if fixed_effects is None:
            return 0
        plan = sample.plan
        statistics = sample.statistics
        assert fixed_effects.solver is not None and statistics is not None
        effects = plan.design.terms.effects
        unnested = [
            index
            for index, effect in enumerate(effects)
            if not any(set(dimension) <= set(effect) for dimension in self.required_ids)
        ]
        candidates = [(effect, dimension) for effect in unnested for dimension in self.required_ids]

        def find_pairs(compiler: Compiler) -> list[GroupSumAccumulator | None]:
            """For each candidate, the distinct pairs of level and cluster, unless a level already spans two."""
            weights = compute_row_weights(plan, compiler, statistics)
            codes = plan.get_effect_codes(compiler)
            pairs: list[GroupSumAccumulator | None] = []
            for effect, dimension in candidates:
                ids = compiler.get_ids(dimension)
                level_count = len(plan.effects[effect].weights)
                clusters = _core.map_levels_to_clusters(codes[effect], level_count, ids.codes, weights)
                if clusters is None:
                    pairs.append(None)
                    continue
                levels = np.flatnonzero(clusters >= 0)
                keys = (levels, *(column[clusters[levels]] for column in ids.keys))
                pairs.append(GroupSumAccumulator.from_sums(keys, _core.GroupSums(np.ones((len(levels), 1)))))
            return pairs

        def merge_pairs(
            first: list[GroupSumAccumulator | None], second: list[GroupSumAccumulator | None]
        ) -> list[GroupSumAccumulator | None]:
            return [None if a is None or b is None else a.merge(b) for a, b in zip(first, second, strict=True)]

        all_pairs = sample.dataset.run_pass(find_pairs, merge_pairs) if candidates else []
        for (effect, _), pairs in zip(candidates, all_pairs, strict=True):
            if pairs is not None and effect in unnested:
                levels = pairs.compute_total().keys[0]
                if len(levels) == encode_keys(levels).key_count:
                    unnested.remove(effect)
        if len(unnested) == len(effects):  # The solver's own count can sharpen once leverage has factored it.
            return fixed_effects.rank
        return fixed_effects.solver.compute_rank(unnested) if unnested else 1

    def compute_small_sample_factor(self, counts: _core.SampleCounts) -> float:
        return counts.compute_small_sample_factor(_core.VcovType.CLUSTER)

    def build_grouped_covariance(self, compiler: Compiler) -> _core.GroupedCovariance | None:
        if len(self.required_ids) > 1:
            return None
        ids = compiler.get_ids(self.required_ids[0])
        return _core.GroupedCovariance(_core.VcovType.CLUSTER, clusters=ids.codes, cluster_count=ids.key_count)
