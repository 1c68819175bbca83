"""The results of many fits, as arrays with a row for each group."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from betahat import _core
from betahat.arrays import Array, Floats
from betahat.design.design import CoefficientKey, Design
from betahat.inference.fit_result import FitResult
from betahat.sources.ids import Keys, argsort_keys, encode_union


class GroupStatistics(NamedTuple):
    """An entry for each group. NaN where a group has no fit, except in `nobs`."""

    nobs: Floats
    parameter_count: Floats
    rss: Floats
    ess: Floats
    log_weights: Floats
    weight_sum: Floats
    f_statistic: Floats
    df_model: Floats
    df_test: Floats
    within_r_squared: Floats


class GroupResults(NamedTuple):
    keys: Keys
    coefficient_keys: list[CoefficientKey]
    estimates: Floats
    standard_errors: Floats
    t_values: Floats
    statistics: GroupStatistics

    @property
    def names(self) -> list[str]:
        return [key.name for key in self.coefficient_keys]

    @property
    def group_count(self) -> int:
        return len(self.estimates)

    def take(self, groups: Array) -> "GroupResults":
        return GroupResults(
            tuple(column[groups] for column in self.keys),
            self.coefficient_keys,
            self.estimates.take(groups, axis=0),
            self.standard_errors.take(groups, axis=0),
            self.t_values.take(groups, axis=0),
            GroupStatistics(*(values.take(groups) for values in self.statistics)),
        )

    def sort_by(self, sort_keys: Keys) -> "GroupResults":
        """`sort_keys` have an entry for each group."""
        if len(sort_keys) == 1 and (sort_keys[0][:-1] < sort_keys[0][1:]).all():
            return self
        return self.take(argsort_keys(sort_keys))

    @staticmethod
    def from_core(keys: Keys, design: Design, output: _core.GroupedEstimates) -> "GroupResults":
        statistics = GroupStatistics(
            nobs=output.nobs,
            parameter_count=output.rank,
            rss=output.rss,
            ess=output.ess,
            log_weights=output.log_weights,
            weight_sum=output.weight_sum,
            f_statistic=output.f_statistic,
            df_model=output.rank - design.has_intercept,
            df_test=output.df_test,
            within_r_squared=np.full(len(output.nobs), np.nan),
        )
        return GroupResults(
            keys,
            design.coefficient_keys,
            output.estimates,
            output.standard_errors,
            output.t_values,
            statistics,
        )

    @staticmethod
    def from_fit(key: Keys, result: FitResult) -> "GroupResults":
        nobs, parameter_count, _, rss, ess, log_weights, weight_sum = result.statistics
        # Unlike `result.f_statistic`, this does not warn.
        f_statistic = result.covariance.core_covariance.compute_overall_f(result.estimate.slope_slots)
        values = [nobs, parameter_count, rss, ess, log_weights, weight_sum, f_statistic]
        values += [result.estimate.df_model, result.df_test, result.within_r_squared]
        table = result.covariance.coefficient_table
        return GroupResults(
            key,
            result.design.coefficient_keys,
            table.estimates[None],
            table.standard_errors[None],
            table.t_values[None],
            GroupStatistics(*np.array(values)[:, None]),
        )

    @staticmethod
    def without_fits(keys: Keys, nobs: Array | int) -> "GroupResults":
        group_count = len(keys[0])
        statistics = GroupStatistics(*np.full((len(GroupStatistics._fields), group_count), np.nan))
        statistics.nobs[:] = nobs
        no_columns = np.empty((group_count, 0))
        return GroupResults(keys, [], no_columns, no_columns, no_columns, statistics)


def concatenate_results(parts: Sequence[GroupResults], coefficient_keys: Sequence[CoefficientKey] = ()) -> GroupResults:
    """The groups of all the parts, with a column for each of `coefficient_keys` and for any other that a part has."""
    if len(parts) == 1 and parts[0].coefficient_keys == list(coefficient_keys):
        return parts[0]
    all_keys = dict.fromkeys([*coefficient_keys, *(key for part in parts for key in part.coefficient_keys)])
    indices = {key: index for index, key in enumerate(all_keys)}
    statistics = GroupStatistics(*map(np.concatenate, zip(*(part.statistics for part in parts), strict=True)))
    estimates, standard_errors, t_values = np.full((3, len(statistics.nobs), len(indices)), np.nan)
    start = 0
    for part in parts:
        cells = slice(start, start + part.group_count), [indices[key] for key in part.coefficient_keys]
        estimates[cells] = part.estimates
        standard_errors[cells] = part.standard_errors
        t_values[cells] = part.t_values
        start += part.group_count
    ids = encode_union(*(part.keys for part in parts))
    keys = tuple(column[ids.codes] for column in ids.keys)
    return GroupResults(keys, list(indices), estimates, standard_errors, t_values, statistics)
