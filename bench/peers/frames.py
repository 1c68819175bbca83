"""Peers for describing a frame."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from bench.data import Data
from bench.spec import Contender, Model, Outputs, Timer, make_timer, wrap_values


def make_frame_contender(
    name: str,
    convert: Callable[[Data], Any],
    call: Callable[[Any], Any],
    extract_outputs: Callable[[Any], Outputs] = lambda result: {},
    requirements: tuple[str, ...] = (),
) -> Contender:
    """Time `call(convert(data))`, with `convert` untimed."""

    def prepare(data: Data, model: Model) -> Timer:
        source = convert(data)
        return make_timer(lambda: call(source), extract_outputs)

    return Contender(name, prepare, requirements)


PANDAS_DESCRIBE = make_frame_contender(
    "pandas describe", Data.to_pandas, pd.DataFrame.describe, lambda table: wrap_values(table.loc["mean"])
)
POLARS_DESCRIBE = make_frame_contender(
    "polars describe",
    Data.to_polars,
    lambda frame: frame.describe(),
    lambda table: wrap_values(table.filter(statistic="mean").row(0)[1:]),
)
PANDAS_CORR = make_frame_contender("pandas corr", Data.to_pandas, pd.DataFrame.corr, wrap_values)
NUMPY_CORR = make_frame_contender(
    "numpy corrcoef", lambda data: np.stack(list(data.columns.values())), np.corrcoef, wrap_values
)
PANDAS_DUMMIES = make_frame_contender(
    "pandas get_dummies", Data.to_pandas, lambda frame: pd.get_dummies(frame, columns=["brand"])
)
POLARS_DUMMIES = make_frame_contender("polars to_dummies", Data.to_polars, lambda frame: frame.to_dummies(["brand"]))
