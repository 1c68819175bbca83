"""Models and data that several groups share."""

from collections.abc import Callable
from pathlib import Path

from bench import data
from bench.data import Data

DataFactory = Callable[[int, Path], Data]

MILLION = 1_000_000
JUICE_FORMULA = "log(sales) ~ brand * ad * log(price)"


def make_linear_formula(column_count: int) -> str:
    return "y ~ " + " + ".join(f"x{index}" for index in range(1, column_count + 1))


def make_numeric_factory(column_count: int, dtype: str = "float64") -> DataFactory:
    return lambda row_count, directory: data.make_numeric_data(row_count, column_count, dtype)


def make_weighted_factory(column_count: int) -> DataFactory:
    return lambda row_count, directory: data.add_weights(data.make_numeric_data(row_count, column_count))


def make_juice_data(row_count: int, directory: Path) -> Data:
    return data.make_juice_data(row_count)


def format_row_count(row_count: int) -> str:
    """Format `row_count` as it appears in a workload's name."""
    if row_count >= MILLION:
        return f"{round(row_count / MILLION)}M"
    return f"{round(row_count / 1000)}k" if row_count >= 1000 else str(row_count)
