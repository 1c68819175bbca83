"""betahat as a contender. It is imported only inside the contender's process."""

from collections.abc import Callable
from importlib import import_module
from typing import Any, Literal

import numpy as np
import pandas as pd

from bench.data import Data
from bench.spec import Contender, Model, Outputs, Timer, make_timer, sort_estimates


def _open_duckdb_relation(data: Data) -> Any:
    return import_module("duckdb").connect().read_parquet(data.path)


INPUT_CONVERTERS: dict[str, Callable[[Data], Any]] = {
    "pandas": Data.to_pandas,
    "pandas categorical": lambda data: data.to_pandas("category"),
    "pandas object": lambda data: data.to_pandas("object"),
    "pandas nullable": lambda data: data.to_pandas().convert_dtypes(),
    "pandas Arrow-backed": lambda data: data.to_arrow().to_pandas(types_mapper=pd.ArrowDtype),
    "polars": Data.to_polars,
    "pyarrow": Data.to_arrow,
    "dict": lambda data: dict(data.columns),
    "path": lambda data: data.path,
    "LazyFrame": lambda data: import_module("polars").scan_parquet(data.path),
    "DuckDB": _open_duckdb_relation,
    "Dask": lambda data: import_module("dask.dataframe").read_parquet(data.path),
}
INPUT_REQUIREMENTS = {"path": ("duckdb",), "DuckDB": ("duckdb",), "Dask": ("dask",)}


def import_betahat() -> Any:
    return import_module("betahat")


def make_fit_call(source: Any, model: Model) -> Callable[[], Any]:
    """Return a call that fits `model` and reads the required results, so that lazily computed ones are timed too."""
    bh = import_betahat()
    vcov = None if model.vcov == "iid" else model.vcov
    if model.lag:
        vcov = bh.newey_west(model.lag)
    cluster = model.cluster[0] if len(model.cluster) == 1 else list(model.cluster) or None
    return lambda: _read_required_results(
        bh.lm(model.formula, source, weights=model.weights, vcov=vcov, cluster=cluster)
    )


def _read_required_results(fit: Any) -> Any:
    _ = fit.coef, fit.se, fit.r_squared
    return fit


def _extract_estimates(fit: Any) -> Outputs:
    return sort_estimates(fit.coef, fit.se)


def make_lm_contender(input_kind: str) -> Contender:
    def prepare(data: Data, model: Model) -> Timer:
        return make_timer(make_fit_call(INPUT_CONVERTERS[input_kind](data), model), _extract_estimates)

    return Contender(input_kind, prepare, INPUT_REQUIREMENTS.get(input_kind, ()))


def make_subsample_contender(input_kind: str) -> Contender:
    def prepare(data: Data, model: Model) -> Timer:
        return make_timer(make_fit_call(INPUT_CONVERTERS[input_kind](data.head(data.row_count // 10)), model))

    return Contender("a tenth of the rows", prepare)


def make_summary_contender(input_kind: str) -> Contender:
    def prepare(data: Data, model: Model) -> Timer:
        fit_model = make_fit_call(INPUT_CONVERTERS[input_kind](data), model)

        def fit_and_summarize() -> tuple[Any, Any]:
            fit = fit_model()
            return fit, fit.summary()

        return make_timer(fit_and_summarize, lambda results: _extract_estimates(results[0]))

    return Contender(input_kind, prepare)


def make_lm_fit_contender(order: Literal["C", "F"]) -> Contender:
    def prepare(data: Data, model: Model) -> Timer:
        bh = import_betahat()
        x = data.to_matrix(order)
        y = data.columns["y"]
        return make_timer(lambda: _read_required_results(bh.lm_fit(x, y)), _extract_estimates)

    return Contender(f"{order}-order array", prepare)


def make_lm_by_contender(input_kind: str) -> Contender:
    def prepare(data: Data, model: Model) -> Timer:
        bh = import_betahat()
        source = INPUT_CONVERTERS[input_kind](data)

        def fit_groups() -> Any:
            fits = bh.lm_by(model.formula, source, model.by)
            return fits.tidy(), fits.glance()

        return make_timer(fit_groups, lambda frames: sample_order_statistics(frames[0]["estimate"]))

    return Contender(input_kind, prepare)


def sample_order_statistics(coefficients: Any) -> Outputs:
    """Return evenly spaced order statistics, so that the compared values depend on every group."""
    sorted_values = np.sort(np.asarray(coefficients, dtype=float), axis=None)
    return {"coef": sorted_values[:: len(sorted_values) // 1000 + 1]}


def make_post_fit_contender(
    name: str,
    call: Callable[[Any, Any], Any],
    extract_outputs: Callable[[Any], Outputs] = lambda result: {},
    input_kind: str = "pandas",
) -> Contender:
    """Time `call(fit, frame)` alone, on a new fit each time."""

    def prepare(data: Data, model: Model) -> Timer:
        source = INPUT_CONVERTERS[input_kind](data)
        return make_timer(lambda fit: call(fit, source), extract_outputs, setup=make_fit_call(source, model))

    return Contender(name, prepare)


def make_frame_contender(
    input_kind: str, call: Callable[[Any, Any], Any], extract_outputs: Callable[[Any], Outputs] = lambda result: {}
) -> Contender:
    """Time `call(betahat, frame)`."""

    def prepare(data: Data, model: Model) -> Timer:
        bh = import_betahat()
        source = INPUT_CONVERTERS[input_kind](data)
        return make_timer(lambda: call(bh, source), extract_outputs)

    return Contender(input_kind, prepare)
