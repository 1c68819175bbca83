"""`dummies`: a frame with an indicator column for each level."""

from collections import defaultdict
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from betahat.arrays import Array
from betahat.errors import BetahatError
from betahat.execution.variables import find_ordered_levels, format_indicator_names, prepare_dataset, resolve_variables
from betahat.sources.dispatch import open_source
from betahat.sources.frames import add_columns
from betahat.sources.ids import format_levels

MAX_LEVELS = 1000


def dummies(data: Any, columns: str | Sequence[str], *, drop_first: bool = False) -> Any:
    """Add a column of zeros and ones, named `column_level`, for each level of `columns`.

    Args:
        data: A frame in memory. It is not modified.
        columns: The columns or expressions to encode. Their levels are in the order that `lm` gives them.
        drop_first: Whether to omit the first level, which is the baseline in `lm`.

    Returns:
        A new frame. Indicators are int8; those of a column with missing values are float64, with NaN in those rows.

    Example:
        bh.dummies(data, ["brand", "region"], drop_first=True)
    """
    source = open_source(data)
    frame = source.to_native()
    nodes = resolve_variables(source, columns, "columns")
    dataset = prepare_dataset(source, nodes)
    indicators: dict[str, Array] = {}
    for node in nodes:
        levels = find_ordered_levels(
            dataset, node, MAX_LEVELS, "To control for it, absorb it instead, as in y ~ x | id."
        )
        if drop_first:
            levels = levels[1:]
        ids = dataset.get_schema_compiler().get_ids([node])
        codes_by_level = defaultdict[str, list[int]](list)
        for code, level in enumerate(format_levels(ids.keys[0])):
            codes_by_level[level].append(code)
        nan_mask = np.where(ids.codes < 0, np.nan, 0.0) if ids.has_missing else None
        for level, name in zip(levels, format_indicator_names(node, levels), strict=True):
            if name in source or name in indicators:
                raise BetahatError(f"The indicator {name!r} would replace a column of that name. Rename or drop it.")
            has_level = reduce(np.logical_or, (ids.codes == code for code in codes_by_level[level]))
            indicators[name] = has_level.view(np.int8) if nan_mask is None else nan_mask + has_level
    return add_columns(frame, indicators)
