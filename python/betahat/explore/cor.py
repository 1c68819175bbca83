"""`cor`: Pearson correlations with their p-values."""

from __future__ import annotations

from collections.abc import Container, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from betahat.arrays import Array, Floats, make_read_only
from betahat.caching import lazy_property
from betahat.errors import BetahatError, validate_choice
from betahat.execution.dataset import Dataset
from betahat.execution.variables import (
    count_rows,
    count_values,
    find_ordered_levels,
    find_readable_columns,
    format_indicator_names,
    format_variable_name,
    get_variable_kind,
    prepare_dataset,
    project_dataset,
    resolve_variables,
)
from betahat.explore.moments import choose_scale, compute_mean_and_sd, compute_range, has_infinite_bound
from betahat.explore.pearson import CorrelationColumn, correlate_columns, correlate_complete_columns
from betahat.formula.syntax import Node
from betahat.inference.distributions import compute_t_pvalue
from betahat.report.columns import Report, format_omissions, tabulate_matrix
from betahat.sources.dispatch import open_source
from betahat.sources.frames import make_frame
from betahat.sources.ids import format_levels, make_object_array

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MAX_LEVELS = 30
"""Text with more distinct values than this is omitted, unless `columns` names it."""
MAX_COLUMNS = 2000


@dataclass(frozen=True, eq=False, repr=False)
class Correlations:
    """The result of `cor`: square arrays in the order of `names`, with NaN for a pair that has no correlation.

    Example:
        correlations = bh.cor(data)
        correlations.names, correlations.r, correlations.p
    """

    names: list[str]
    r: Floats
    n: Array
    """The row count of each correlation."""
    omitted: dict[str, str]
    """The reason for each column that was omitted."""
    _is_pairwise: bool
    _row_count: int
    _library: str | None

    @lazy_property
    def p(self) -> Floats:
        """The p-values of the two-sided t tests that each correlation is zero."""
        r = self.r
        df = self.n - 2
        with np.errstate(all="ignore"):
            t_values = r * np.sqrt(df / ((1 - r) * (1 + r)))
            return make_read_only(np.where(df > 0, compute_t_pvalue(t_values, df), np.nan))

    def tidy(self) -> Any:
        """The correlations in long format.

        Returns:
            A frame of `x`, `y`, `r`, `p_value` and `n`, with a row for each pair.

        Example:
            bh.cor(data).tidy()["p_value"]
        """
        pairs = np.triu_indices(len(self.names), 1)
        names = make_object_array(self.names)
        return make_frame(
            self._library,
            {
                "x": names[pairs[0]],
                "y": names[pairs[1]],
                "r": self.r[pairs],
                "p_value": self.p[pairs],
                "n": self.n[pairs],
            },
        )

    def plot(self, *, alpha: float = 0.05, ax: Axes | None = None) -> Figure:
        """Draw a heat map of the lower triangle.

        Args:
            alpha: Cells whose p-value is at least this are marked.
            ax: The matplotlib axes to draw on. The default is a new figure.

        Returns:
            The figure.

        Example:
            bh.cor(data).plot(alpha=0.01).savefig("correlations.png")
        """
        from betahat.graphics.heatmap import draw_heatmap

        return draw_heatmap(self.names, self.r, ax, alpha=alpha, p_values=self.p, omitted=self.omitted)

    def _build_report(self) -> Report:
        min_count = int(self.n.min())
        max_count = int(self.n.max())
        counts = f"{max_count:,}" if min_count == max_count else f"{min_count:,} to {max_count:,}"
        heading = f"Pearson correlations of {counts} rows."
        if min_count < self._row_count:
            if self._is_pairwise:
                heading += " Each pair uses the rows where both are present."
            else:
                heading += " Only complete rows are used."
        notes = format_omissions(self.omitted)
        if np.isnan(self.r).any():
            notes.append("NA: in the rows of the pair, a column is constant or infinite, or has fewer than two values.")
        tables = [
            tabulate_matrix("Correlation", self.names, self.r, "{:.3f}".format),
            tabulate_matrix("p-value", self.names, self.p, _format_pvalue),
        ]
        return Report(heading, tables, notes)

    def __repr__(self) -> str:
        return self._build_report().render_text()

    def _repr_html_(self) -> str:
        return self._build_report().render_html()


def _format_pvalue(pvalue: float) -> str:
    return "<0.001" if pvalue < 0.001 else f"{pvalue:.3f}"


class _Omission(NamedTuple):
    reason: str
    """It continues a sentence that starts with the variable's name."""


def _describe_numeric_column(dataset: Dataset, node: Node, row_count: int) -> CorrelationColumn:
    value_range = compute_range(dataset, node)
    has_missing = value_range.count < row_count
    if has_infinite_bound(value_range):
        finite_range = compute_range(dataset, node, skips_infinite=True)
        return CorrelationColumn(node, has_missing, np.nan, choose_scale(finite_range))
    mean = compute_mean_and_sd(dataset, node, value_range, row_count)[0] if value_range.count else 0.0
    return CorrelationColumn(node, has_missing, mean, choose_scale(value_range))


def _expand_variable(
    dataset: Dataset, node: Node, row_count: int, variable_names: Container[str], is_requested: bool
) -> dict[str, CorrelationColumn] | _Omission:
    """Return the columns of one variable by name: itself if it is numeric, and otherwise its indicators.

    `variable_names` are those of all the variables. `is_requested` is whether the user named this one.
    """
    if get_variable_kind(dataset, node) != "text":
        return {format_variable_name(node): _describe_numeric_column(dataset, node, row_count)}
    (keys,), counts = count_values(dataset, node)
    present_count = int(counts.sum())
    if not present_count:
        return {format_variable_name(node): CorrelationColumn(node, has_missing=True, mean=0.0)}
    is_id_like = len(keys) > MAX_LEVELS or len(keys) == present_count > 2
    if is_id_like and not is_requested:
        return _Omission(
            f"is text with {len(keys):,} distinct values, like an id. Name it in columns= to get its indicators"
        )
    levels = find_ordered_levels(dataset, node, MAX_COLUMNS, "Leave it out of columns=.")
    proportions = dict(zip(format_levels(keys), counts / present_count, strict=True))
    has_missing = present_count < row_count
    indicators = {}
    for index, name in enumerate(format_indicator_names(node, levels)):
        if name in variable_names:  # As in a frame that `dummies` returned.
            return _Omission(f"has indicators among the columns already, such as {name}")
        indicators[name] = CorrelationColumn(node, has_missing, proportions[levels[index]], 1.0, levels, index)
    return indicators


def _check_column_count(column_count: int) -> None:
    if column_count > MAX_COLUMNS:
        raise BetahatError(f"cor takes at most {MAX_COLUMNS:,} columns, indicators included. Choose with columns=.")


def cor(
    data: Any, columns: str | Sequence[str] | None = None, *, missing: Literal["pairwise", "complete"] = "pairwise"
) -> Correlations:
    """The correlation of each pair of columns. Text and categories become an indicator for each level.

    Args:
        data: Anything that `lm` takes.
        columns: Columns or expressions. The default is every column except text that looks like an id.
        missing: "pairwise" uses, for each pair, the rows where both are present, as R's `cor.test` does. "complete"
            uses the rows where all the columns are present.

    Returns:
        The `Correlations`.

    Example:
        bh.cor(data, ["log(sales)", "price", "brand"], missing="complete").tidy()
    """
    is_pairwise = validate_choice("missing", missing, ("pairwise", "complete")) == "pairwise"
    source = open_source(data)
    if columns is None:
        nodes, omitted = find_readable_columns(source)
    else:
        nodes = resolve_variables(source, columns, "columns")
        omitted = {}
    dataset = prepare_dataset(source, nodes)
    numeric_nodes = [node for node in nodes if get_variable_kind(dataset, node) != "text"]
    _check_column_count(len(numeric_nodes))
    fast_result = correlate_complete_columns(dataset, numeric_nodes) if numeric_nodes else None
    row_count = count_rows(dataset) if fast_result is None else fast_result.row_count
    means = {} if fast_result is None else fast_result.means

    variable_names = list(map(format_variable_name, nodes))
    variable_name_set = set(variable_names)
    names: list[str] = []
    expanded_columns: list[CorrelationColumn] = []
    for node, name in zip(nodes, variable_names, strict=True):
        if node in means:
            names.append(name)
            expanded_columns.append(CorrelationColumn(node, False, means[node]))
            continue
        projected = project_dataset(dataset, [node])
        expansion = _expand_variable(projected, node, row_count, variable_name_set, is_requested=columns is not None)
        if isinstance(expansion, _Omission):
            omitted[name] = expansion.reason
            continue
        names += expansion.keys()
        expanded_columns += expansion.values()
        _check_column_count(len(names))
    _check_column_count(len(names))
    if len(names) < 2 or not row_count:
        message = f"cor needs some rows and at least two columns, but has {row_count:,} and {len(names)}."
        raise BetahatError(" ".join([message, *format_omissions(omitted)]))

    if fast_result is not None and len(names) == len(means) == len(numeric_nodes):
        correlations = fast_result.correlations
        counts: Array = np.full(correlations.shape, row_count, np.int64)
    else:
        projected = project_dataset(dataset, [column.node for column in expanded_columns])
        correlations, counts = correlate_columns(projected, expanded_columns, is_pairwise)
    return Correlations(
        names, make_read_only(correlations), make_read_only(counts), omitted, is_pairwise, row_count, source.library
    )
