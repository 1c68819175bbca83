"""The statistics that `skim` reports for one variable, by its kind. They are those of R's skimr."""

import math
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from betahat.arrays import Floats
from betahat.execution.dataset import Dataset
from betahat.execution.quantiles import ValueRange
from betahat.execution.variables import count_values
from betahat.explore.moments import compute_mean_and_sd, compute_range, has_infinite_bound, make_selector
from betahat.formula.syntax import Node
from betahat.sources.ids import format_levels

SECTION_FIELDS: dict[str, dict[str, Any]] = {
    "text": dict.fromkeys(("min", "max"), float) | dict.fromkeys(("empty", "n_unique", "whitespace"), np.int64),
    "boolean": {"mean": float, "true": np.int64, "false": np.int64},
    "date": dict.fromkeys(("min", "median", "max"), "M8[us]"),
    "numeric": dict.fromkeys(("mean", "sd", "p0", "p25", "p50", "p75", "p100"), float) | {"hist": object},
}
"""For each section of a skim, the dtype of each statistic."""
SECTION_BY_KIND = {"text": "text", "boolean": "boolean", "date": "date", "timestamp": "date", "number": "numeric"}

_MICROSECONDS_PER_UNIT = {"date": 86_400e6, "timestamp": 1e6}
_BAR_CHARACTERS = "▁▂▃▅▆▇"
_BIN_COUNT = 5


class Description(NamedTuple):
    present_count: int
    statistics: list[Any]
    """In the order of the section's `SECTION_FIELDS`."""


def describe_variable(dataset: Dataset, node: Node, kind: str, row_count: int) -> Description:
    """`kind` is the result of `get_variable_kind`."""
    if kind == "text":
        return _describe_text(dataset, node)
    value_range = compute_range(dataset, node)
    count = value_range.count
    if kind == "boolean":
        false_count = int(make_selector(dataset, node).count_at_most([0])[0])
        mean = 1 - false_count / count if count else math.nan
        return Description(count, [mean, count - false_count, false_count])
    if kind == "number":
        quantiles = _compute_quantiles(dataset, node, (0, 0.25, 0.5, 0.75, 1), count)
        mean, sd = compute_mean_and_sd(dataset, node, value_range, row_count)
        return Description(count, [mean, sd, *quantiles, _format_histogram(dataset, node, value_range)])
    quantiles = _compute_quantiles(dataset, node, (0, 0.5, 1), count)
    return Description(count, list(np.round(quantiles * _MICROSECONDS_PER_UNIT[kind]).astype("M8[us]")))


def _compute_quantiles(dataset: Dataset, node: Node, probabilities: tuple[float, ...], count: int) -> Floats:
    if not count:
        return np.full(len(probabilities), np.nan)
    with np.errstate(invalid="ignore"):
        return make_selector(dataset, node).compute_quantiles(probabilities, count)


def _describe_text(dataset: Dataset, node: Node) -> Description:
    (keys,), counts = count_values(dataset, node)
    texts = format_levels(keys)
    lengths = np.fromiter(map(len, texts), np.int64, len(texts))
    is_whitespace = np.fromiter(map(str.isspace, texts), bool, len(texts))
    min_length = lengths.min() if texts else math.nan
    max_length = lengths.max() if texts else math.nan
    statistics = [min_length, max_length, counts[lengths == 0].sum(), len(texts), counts[is_whitespace].sum()]
    return Description(int(counts.sum()), statistics)


def _format_histogram(dataset: Dataset, node: Node, value_range: ValueRange) -> str:
    """Return a bar character for each of the equal, right-closed bins of the finite values."""
    has_infinity = has_infinite_bound(value_range)
    count, minimum, maximum = compute_range(dataset, node, skips_infinite=True) if has_infinity else value_range
    if not count:
        return ""
    if minimum == maximum:
        bin_counts = [int(index == _BIN_COUNT // 2) for index in range(_BIN_COUNT)]
    else:
        # The halving prevents overflow of the difference.
        bin_width = (maximum / 2 - minimum / 2) / (_BIN_COUNT / 2)
        edges = [minimum + index * bin_width for index in range(1, _BIN_COUNT)]
        cumulative_counts = make_selector(dataset, node, skips_infinite=has_infinity).count_at_most(edges).tolist()
        bin_counts = [end - start for start, end in pairwise([0, *cumulative_counts, count])]
    max_count = max(bin_counts)
    heights = [math.ceil(len(_BAR_CHARACTERS) * bin_count / max_count) for bin_count in bin_counts]
    return "".join([_BAR_CHARACTERS[max(height - 1, 0)] for height in heights])
