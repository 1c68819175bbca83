"""Seeded data sets, stored as numpy columns and converted to the input format of each contender."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

BLOCK_ROWS = 4096
YEAR_COUNT = 10
WORKERS_PER_FIRM = 200_000 / 8_700


@dataclass(frozen=True)
class Data:
    """A column named in `labels` is text, stored as codes into its labels. NaN is a missing value."""

    columns: Mapping[str, np.ndarray]
    labels: Mapping[str, list[str]] = field(default_factory=dict)
    files: tuple[Path, ...] = ()

    @property
    def row_count(self) -> int:
        return len(next(iter(self.columns.values())))

    @property
    def regressors(self) -> list[str]:
        return [name for name in self.columns if name.startswith("x")]

    @property
    def nbytes(self) -> int:
        return sum(file.stat().st_size for file in self.files) or sum(column.nbytes for column in self.columns.values())

    @property
    def path(self) -> str:
        first_path = self.files[0]
        return str(first_path if len(self.files) == 1 else first_path.with_stem("*"))

    def head(self, row_count: int) -> "Data":
        return replace(self, columns={name: column[:row_count] for name, column in self.columns.items()})

    def to_matrix(self, order: Literal["C", "F"]) -> np.ndarray:
        columns = [self.columns[name] for name in self.regressors]
        dtype = np.result_type(*{column.dtype for column in columns})
        matrix = np.empty((len(columns[0]), len(columns)), dtype, order=order)
        # Copying by blocks transposes in cache and needs no second copy.
        for start in range(0, len(matrix), BLOCK_ROWS):
            matrix[start : start + BLOCK_ROWS] = np.stack([column[start : start + BLOCK_ROWS] for column in columns]).T
        return matrix

    def to_arrow(self) -> pa.Table:
        def convert_column(name: str, column: np.ndarray) -> pa.Array:
            if name in self.labels:
                return pa.array(self.labels[name]).take(column)
            return pa.array(column, from_pandas=True)

        return pa.table({name: convert_column(name, column) for name, column in self.columns.items()})

    def to_pandas(self, text_dtype: str = "str") -> pd.DataFrame:
        factors = {
            name: pd.Series(pd.Categorical.from_codes(self.columns[name], labels).remove_unused_categories())
            for name, labels in self.labels.items()
        }
        return pd.DataFrame({**self.columns, **{name: factor.astype(text_dtype) for name, factor in factors.items()}})

    def to_polars(self) -> Any:
        import polars as pl  # Its thread pool does not survive a fork, so only the contenders import it.

        return pl.from_arrow(self.to_arrow())


def _make_generator(stream: int) -> np.random.Generator:
    return np.random.Generator(np.random.SFC64([2026, stream]))


def make_numeric_data(row_count: int, column_count: int, dtype: str = "float64") -> Data:
    """`y` and independent normal regressors `x1`, `x2`, ..."""
    with ThreadPoolExecutor() as pool:
        y, *regressors = pool.map(
            lambda index: _make_generator(index).standard_normal(row_count), range(column_count + 1)
        )
    for index, x in enumerate(regressors[:10], 1):
        y += x / index
    if np.dtype(dtype).kind == "i":
        regressors = [x * 100 for x in regressors]
    named_regressors = {f"x{index}": x.astype(dtype, copy=False) for index, x in enumerate(regressors, 1)}
    return Data({"y": y.astype("float32") if dtype == "float32" else y, **named_regressors})


def make_ill_conditioned_data(row_count: int, column_count: int) -> Data:
    """Regressors that share all but 1e-6 of their variation: normal equations in doubles keep about 3 digits."""
    data = make_numeric_data(row_count, column_count)
    for name in data.regressors[1:]:
        column = data.columns[name]
        column *= 1e-6
        column += data.columns["x1"]
    return data


def add_ids(data: Data, level_counts: Mapping[str, int], as_text: bool = False) -> Data:
    """Add a column of random ids for each entry of `level_counts`."""
    row_count = data.row_count
    ids = {
        name: _make_generator(10_000 + index).integers(level_counts[name], size=row_count)
        for index, name in enumerate(level_counts)
    }
    labels = {
        name: [f"level{code:04}" for code in range(level_count)]
        for name, level_count in level_counts.items()
        if as_text
    }
    return Data({**data.columns, **ids}, {**data.labels, **labels})


def add_weights(data: Data) -> Data:
    return replace(data, columns={**data.columns, "w": _make_generator(20_000).uniform(0.5, 2, data.row_count)})


def add_missing_values(data: Data, fraction: float) -> Data:
    """Set one regressor to NaN in `fraction` of the rows."""
    row_count = data.row_count
    missing_indices = _make_generator(30_000).choice(row_count, int(row_count * fraction), replace=False)
    regressor_count = len(data.regressors)
    columns = {name: data.columns[name].copy() for name in data.regressors}
    for index, column in enumerate(columns.values()):
        column[missing_indices[index::regressor_count]] = np.nan
    return replace(data, columns={**data.columns, **columns})


def shuffle_rows(data: Data) -> Data:
    order = _make_generator(40_000).permutation(data.row_count)
    return replace(data, columns={name: column[order] for name, column in data.columns.items()})


def make_juice_data(row_count: int) -> Data:
    """Sales of three brands, shaped like the orange juice data."""
    rng = _make_generator(50_000)
    brand = rng.integers(3, size=row_count, dtype=np.int8)
    ad = (rng.random(row_count) < 0.3).astype(np.int64)
    log_price = 0.5 + 0.25 * brand + 0.3 * rng.standard_normal(row_count)
    log_sales = (
        10.4 + 0.5 * brand + ad - (2.8 - 0.3 * brand + 0.5 * ad) * log_price + 0.7 * rng.standard_normal(row_count)
    )
    columns = {"sales": np.exp(log_sales), "price": np.exp(log_price), "brand": brand, "ad": ad}
    return Data(columns, {"brand": ["dominicks", "minute.maid", "tropicana"]})


def make_panel_data(row_count: int, kind: str, workers_per_firm: float = WORKERS_PER_FIRM) -> Data:
    """Workers over ten years, sorted by worker. The firm is "random", the row number "modulo" firms, or "local"."""
    rng = _make_generator(60_000)
    worker_count = row_count // YEAR_COUNT
    row_count = worker_count * YEAR_COUNT
    firm_count = max(2, round(worker_count / workers_per_firm))
    worker, year = np.divmod(np.arange(row_count), YEAR_COUNT)
    if kind == "random":
        firm = rng.integers(firm_count, size=row_count)
    elif kind == "modulo":
        firm = np.arange(row_count) % firm_count
    else:
        moves = rng.integers(-10, 11, (worker_count, YEAR_COUNT)) * (rng.random((worker_count, YEAR_COUNT)) < 0.05)
        firm = ((rng.integers(firm_count, size=(worker_count, 1)) + moves.cumsum(axis=1)) % firm_count).ravel()
    columns = dict(make_numeric_data(row_count, 5).columns)
    effects = rng.standard_normal(worker_count)[worker] + rng.standard_normal(firm_count)[firm] + year / YEAR_COUNT
    columns["x1"] += effects / 2
    columns["y"] += effects
    return Data({**columns, "worker": worker, "firm": firm, "year": year})


def make_grouped_data(row_count: int) -> Data:
    """Three regressors in sorted groups of 50 rows."""
    return Data(
        {**make_numeric_data(row_count, 3).columns, "g": np.arange(row_count) * max(1, row_count // 50) // row_count}
    )


def write_files(data: Data, directory: Path, suffix: str = "parquet", copy_count: int = 1) -> Data:
    """Write one file with pyarrow's defaults. Further copies are hard links, which cost neither time nor disk."""
    files = tuple(directory / f"part{index:02}.{suffix}" for index in range(copy_count))
    first_path, *link_paths = files
    write_table = pyarrow.csv.write_csv if suffix == "csv" else pyarrow.parquet.write_table
    write_table(data.to_arrow(), first_path)
    for link in link_paths:
        link.hardlink_to(first_path)
    return Data({name: np.empty(0, column.dtype) for name, column in data.columns.items()}, files=files)
