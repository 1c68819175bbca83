"""`lm_by`, and the collection of fits that it returns."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np

from betahat import _core
from betahat._core import DEFAULT_TOLERANCE
from betahat.arrays import Array
from betahat.caching import lazy_property
from betahat.design.specification import resolve_grouping_keys
from betahat.errors import BetahatError, check_keyword_arguments, suggest_name, warn
from betahat.estimation.least_squares import warn_undefined_values
from betahat.execution.dataset import select_columns
from betahat.execution.variables import format_variable_name
from betahat.fit import Fit
from betahat.fitting import FitArguments, resolve_arguments
from betahat.formula.syntax import Node, collect_column_names
from betahat.grouped.in_memory import fit_groups
from betahat.grouped.pooled import PooledModel, build_pooled_model, make_no_rows_error
from betahat.grouped.results import GroupResults, concatenate_results
from betahat.grouped.single import fit_single_group, format_key
from betahat.grouped.unavailable_source import UnavailableSource
from betahat.inference.covariance.estimator import CovarianceEstimator
from betahat.inference.covariance.iid import IidEstimator
from betahat.inference.covariance.registry import Vcov
from betahat.inference.fit_statistics import FitStatistics, build_tidy_columns
from betahat.sources.base import Source
from betahat.sources.dispatch import open_source
from betahat.sources.frames import Repeated, import_frame_library, make_frame
from betahat.sources.ids import Keys, make_object_array, match_keys
from betahat.sources.in_memory import InMemoryTable
from betahat.sources.key_types import KeyType, restore_column, restore_scalars

_REFIT_TOLERANCE = 1e-8
"""A group's full fit agrees with its row of results to this relative error, unless its data has changed."""
_MAX_SUGGESTION_CANDIDATES = 10_000


def _get_sort_keys(keys: Array, key_type: KeyType) -> Array:
    """The labels of intervals, dates in categories and long decimals do not sort as their values do."""
    if keys.dtype.kind != "O" or key_type.is_plain:
        return keys
    values = restore_scalars((keys,), (key_type,))
    is_sortable = len(set(map(type, values))) == 1 and not isinstance(values[0], tuple)
    return make_object_array(values) if is_sortable else keys


def _are_results_close(actual: GroupResults, expected: GroupResults) -> bool:
    """Whether two results for one group are equal up to rounding."""
    if actual.estimates.shape != expected.estimates.shape or actual.statistics.nobs[0] != expected.statistics.nobs[0]:
        return False
    rss = expected.statistics.rss
    tss = rss + expected.statistics.ess
    max_estimate = np.abs(np.nan_to_num(expected.estimates)).max(initial=0)
    scale = np.nan_to_num(expected.standard_errors) + np.abs(expected.estimates) + 1e-6 * max_estimate
    mismatches = [
        abs(actual.statistics.rss - rss) > _REFIT_TOLERANCE * (rss + 1e-6 * tss),
        abs(actual.estimates - expected.estimates) > _REFIT_TOLERANCE * scale,
        abs(actual.standard_errors - expected.standard_errors) > _REFIT_TOLERANCE * scale,
    ]
    return not any(mask.any() for mask in mismatches)


def _warn_undefined_standard_errors(results: GroupResults, estimator: CovarianceEstimator) -> None:
    """A group without residual degrees of freedom has no standard errors of any kind, which needs no warning."""
    has_df = results.statistics.nobs > results.statistics.parameter_count
    is_undefined = np.isnan(results.standard_errors) & ~np.isnan(results.estimates) & has_df[:, None]
    if not is_undefined.any():
        return
    group, column = np.argwhere(is_undefined)[0]
    key = results.take(np.array([group])).keys
    other_cause = f"{estimator.nan_reason}, or " if estimator.nan_reason else ""
    warn(
        f"Standard errors are NaN in {np.count_nonzero(is_undefined.any(axis=1)):,} groups, first that of"
        f" {results.names[column]} in the group {format_key(key)}. Such a group"
        f" has {other_cause}a variance that is negative or zero up to rounding."
    )


class GroupedFits(Mapping[Any, Fit]):
    """The result of `lm_by`: a mapping from each group's key to its full `Fit`, sorted by key.

    With several key columns, a key is a tuple.

    Example:
        fits = bh.lm_by("y ~ x", data, by="firm")
        fits.tidy(), fits["acme"].summary()
    """

    def __init__(
        self,
        arguments: FitArguments,
        by: Sequence[Node],
        key_types: tuple[KeyType, ...],
        pooled: PooledModel,
        results: GroupResults,
        select_group: Callable[[Keys], Source] | None = None,
    ) -> None:
        self._arguments = arguments
        self._by = by
        self._key_types = key_types
        self._pooled = pooled
        self._results = results
        self._select_group = select_group
        """For data that is not in memory, returns the rows that have a key."""

    @property
    def by(self) -> list[str]:
        """The names of the key columns."""
        return list(map(format_variable_name, self._by))

    @property
    def names(self) -> list[str]:
        """The names of the coefficients that any group has."""
        return self._results.names

    def _make_keyed_frame(self, columns: dict[str, Any], rows_per_group: int) -> Any:
        """Prepend the key columns to `columns`. A column that has the name of a key gets a leading dot."""
        groups = np.repeat(np.arange(len(self)), rows_per_group)
        library = import_frame_library(self._arguments.source.library).__name__
        key_columns = {
            name: Repeated(restore_column(keys, key_type, library), groups)
            for name, keys, key_type in zip(self.by, self._results.keys, self._key_types, strict=True)
        }
        value_columns = {f".{name}" if name in key_columns else name: values for name, values in columns.items()}
        return make_frame(library, key_columns | value_columns)

    def tidy(self, level: float = 0.95) -> Any:
        """The tables of coefficients of all the groups.

        Args:
            level: The confidence level of the intervals.

        Returns:
            A frame of the keys and the columns of `Fit.tidy`, with a row for each group and coefficient. The values
            are NaN where a group cannot estimate the coefficient.

        Example:
            bh.lm_by("y ~ x", data, by="firm").tidy(level=0.9)
        """
        results = self._results
        # The frame does not copy its columns, and a change to it must not reach the stored results.
        tables = build_tidy_columns(
            results.estimates.copy(),
            results.standard_errors.copy(),
            results.t_values.copy(),
            results.statistics.df_test[:, None],
            level,
        )
        names = results.names
        columns: dict[str, Any] = {"term": Repeated(names, np.tile(np.arange(len(names)), len(self)))}
        columns |= {name: table.ravel() for name, table in tables.items()}
        return self._make_keyed_frame(columns, len(names))

    def glance(self) -> Any:
        """The statistics of each group's fit.

        Returns:
            A frame of the keys and the columns of `Fit.glance`, with a row for each group.

        Example:
            bh.lm_by("y ~ x", data, by="firm").glance()["r_squared"]
        """
        terms = self._arguments.specification.terms
        statistics = self._results.statistics
        # As in `tidy`, stored arrays that become columns are copied.
        fit_statistics = FitStatistics(
            nobs=statistics.nobs,
            parameter_count=statistics.parameter_count,
            is_centered=terms.has_intercept or bool(terms.effects),
            rss=statistics.rss.copy(),
            ess=statistics.ess,
            log_weights=statistics.log_weights,
            weight_sum=statistics.weight_sum,
        )
        columns = fit_statistics.build_glance_columns(
            statistics.f_statistic.copy(), statistics.df_model.copy(), statistics.df_test
        )
        columns["nobs"] = statistics.nobs.astype(np.int64)
        if terms.effects:
            columns["within_r_squared"] = statistics.within_r_squared.copy()
        return self._make_keyed_frame(columns, 1)

    @lazy_property
    def _index_by_key(self) -> dict[Any, int]:
        return {key: index for index, key in enumerate(restore_scalars(self._results.keys, self._key_types))}

    @lazy_property
    def _partition(self) -> _core.Partition:
        """The rows of each group, for data in memory."""
        ids = self._arguments.create_dataset().get_schema_compiler().get_ids(self._by)
        # The code -1, of a missing key, selects the appended entry.
        index_by_code = np.append(match_keys(self._results.keys, ids.keys), np.int32(-1))
        return _core.Partition(index_by_code[ids.codes], len(self))

    def _get_group_source(self, index: int) -> Source:
        if self._select_group is not None:
            return self._select_group(tuple(column[index : index + 1] for column in self._results.keys))
        # After unpickling, this raises the error of `UnavailableSource`, so it must precede the assertion.
        rows = self._partition.get_rows(index)
        table = self._arguments.source
        assert isinstance(table, InMemoryTable)
        return table.take(rows)

    def __getitem__(self, key: Any) -> Fit:
        if isinstance(key, tuple) and len(key) == 1:
            key = key[0]
        if key not in self._index_by_key:
            candidates = (other for other in islice(self, _MAX_SUGGESTION_CANDIDATES) if isinstance(other, str))
            raise KeyError(f"There is no group {key!r} of {', '.join(self.by)}.{suggest_name(key, candidates)}")
        index = self._index_by_key[key]
        result = fit_single_group(self._arguments, self._pooled, self._get_group_source(index))
        expected = self._results.take(np.array([index]))
        actual = concatenate_results([GroupResults.from_fit(expected.keys, result)], expected.coefficient_keys)
        if not _are_results_close(actual, expected):
            raise BetahatError("The data has changed since the groups were fitted. Fit them again.")
        return Fit(result)

    def __contains__(self, key: object) -> bool:
        return key in self._index_by_key

    def __iter__(self) -> Iterator[Any]:
        return iter(self._index_by_key)

    def __len__(self) -> int:
        return self._results.group_count

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle keeps the results of the groups, and no rows."""
        arguments = self._arguments._replace(source=UnavailableSource(self._arguments.source.library))
        return GroupedFits, (arguments, self._by, self._key_types, self._pooled, self._results)

    def __copy__(self) -> "GroupedFits":
        return self

    def __deepcopy__(self, memo: dict[int, Any]) -> "GroupedFits":
        return self

    def __repr__(self) -> str:
        return f"<{len(self):,} fits of {self._arguments.specification.formula} by {', '.join(self.by)}>"


@check_keyword_arguments
def lm_by(
    formula: str,
    data: Any,
    by: str | Sequence[str],
    *,
    weights: Any = None,
    vcov: Vcov | None = None,
    cluster: Any = None,
    tol: float = DEFAULT_TOLERANCE,
) -> GroupedFits:
    """Fit the model in each group of rows.

    A coefficient has the same meaning in every group, and is NaN in a group whose rows cannot estimate it.

    Args:
        formula: As for `lm`. A dot in it excludes the key columns.
        data: Anything that `lm` takes.
        by: The key column, or a list of key columns. Rows with a missing key are in no group.
        weights: As for `lm`.
        vcov: As for `lm`.
        cluster: As for `lm`.
        tol: As for `lm`.

    Returns:
        The `GroupedFits`.

    Example:
        bh.lm_by("log(sales) ~ log(price)", data, by=["store", "brand"]).tidy()
    """
    grouping_keys, source = resolve_grouping_keys(open_source(data), by, "by")
    by_nodes = [node for key in grouping_keys for node in key]
    key_columns = select_columns(source, collect_column_names(by_nodes))
    arguments = resolve_arguments(formula, source, weights, vcov, cluster, tol, key_columns)
    arguments = arguments._replace(columns=tuple(dict.fromkeys(arguments.columns + key_columns)))
    dataset = arguments.create_dataset()
    key_types = tuple(map(dataset.get_schema_compiler().get_key_type, by_nodes))
    select_group: Callable[[Keys], Source] | None = None
    if arguments.source.batch is None:
        from betahat.grouped.streamed import fit_streamed_groups

        pooled, results, select_group = fit_streamed_groups(arguments, by_nodes, dataset)
    else:
        pooled = build_pooled_model(arguments, by_nodes, dataset)
        results, has_undefined = fit_groups(arguments, by_nodes, pooled, dataset)
        if has_undefined:
            warn_undefined_values(dataset, pooled.plan, pooled.count_rows(dataset))
    if not results.statistics.nobs.any():
        raise make_no_rows_error()
    results = results.sort_by(tuple(map(_get_sort_keys, results.keys, key_types)))
    if not isinstance(arguments.estimator, IidEstimator):
        _warn_undefined_standard_errors(results, arguments.estimator)
    return GroupedFits(arguments, by_nodes, key_types, pooled, results, select_group)
