"""Peers that take numeric columns and no formula. Most give coefficients alone."""

import os
from collections.abc import Callable
from importlib import import_module
from itertools import combinations_with_replacement
from typing import Any, Literal

import numpy as np

from bench.data import Data
from bench.ours import sample_order_statistics
from bench.spec import Contender, Model, Timer, make_timer, sort_estimates, wrap_values


def _solve_normal_equations(x: np.ndarray, y: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    weighted = x.T if weights is None else x.T * weights
    return np.linalg.solve(weighted @ x, weighted @ y)


def _build_design_matrix(data: Data, order: Literal["C", "F"]) -> np.ndarray:
    """Build the design matrix, untimed. Integers are converted to doubles here too, since BLAS does not accept them."""
    y = data.columns["y"]
    return Data({"x0": np.ones_like(y), **data.columns}).to_matrix(order)


def make_normal_equations_contender(order: Literal["C", "F"]) -> Contender:
    def prepare(data: Data, model: Model) -> Timer:
        x = _build_design_matrix(data, order)
        y = data.columns["y"]
        weights = data.columns[model.weights] if model.weights else None
        return make_timer(lambda: _solve_normal_equations(x, y, weights), sort_estimates)

    return Contender(f"numpy normal equations ({order})", prepare)


def _prepare_lstsq(data: Data, model: Model) -> Timer:
    x = _build_design_matrix(data, "F")
    y = data.columns["y"]
    return make_timer(lambda: np.linalg.lstsq(x, y)[0], sort_estimates)


def make_estimator_contender(
    name: str, module: str, order: Literal["C", "F"] = "C", is_prediction: bool = False
) -> Contender:
    """Time `fit`, or `predict` if `is_prediction`, of the `LinearRegression` in `module`."""

    def prepare(data: Data, model: Model) -> Timer:
        estimator_class = import_module(module).LinearRegression
        x = data.to_matrix(order)
        y = data.columns["y"]
        if is_prediction:
            fitted = estimator_class().fit(x, y)
            return make_timer(lambda: fitted.predict(x), wrap_values)
        return make_timer(
            lambda: estimator_class().fit(x, y), lambda fit: sort_estimates(np.append(fit.coef_, fit.intercept_))
        )

    return Contender(name, prepare, (module,))


def make_statsmodels_array_contender(method: str) -> Contender:
    def prepare(data: Data, model: Model) -> Timer:
        from statsmodels.regression.linear_model import OLS

        x = _build_design_matrix(data, "F")
        y = data.columns["y"]

        def fit_model() -> Any:
            fit = OLS(y, x, hasconst=True).fit(method=method)
            return fit.params, fit.bse

        return make_timer(fit_model, lambda pair: sort_estimates(*pair))

    return Contender(f"statsmodels ({method})", prepare, ("statsmodels.formula.api",))


def _prepare_polars_ds(data: Data, model: Model) -> Timer:
    import polars as pl
    import polars_ds as pds

    def read_frame() -> Any:
        return (pl.scan_csv if data.path.endswith("csv") else pl.scan_parquet)(data.path).collect()

    frame = None if data.files else data.to_polars()
    names = data.regressors
    if model.vcov != "iid":
        report = pds.lin_reg_report(*names, target="y", add_bias=True, std_err=model.vcov.lower(), null_policy="ignore")
        return make_timer(
            lambda: (read_frame() if frame is None else frame).select(report.alias("report")).unnest("report"),
            lambda table: sort_estimates(table["beta"], table[:, 2]),
        )
    # Its singularity check rejects a full-rank design of 1,000 columns, so the check is disabled.
    fit = pds.lin_reg(
        *names, target="y", add_bias=True, solver="cholesky", null_policy="ignore", singular_x_tol=0.0
    ).alias("coef")
    if frame is not None and model.by:
        return make_timer(
            lambda: frame.group_by(model.by).agg(fit), lambda table: sample_order_statistics(table["coef"].to_list())
        )
    return make_timer(
        lambda: (read_frame() if frame is None else frame).select(fit), lambda table: sort_estimates(table["coef"][0])
    )


def _query_cross_products(
    format_term: Callable[[str, str], str], names: list[str], run_query: Callable[[str], Any]
) -> np.ndarray:
    sums = np.zeros((len(names), len(names)))
    terms = [format_term(left, right) for left, right in combinations_with_replacement(names, 2)]
    sums[np.triu_indices(len(names))] = run_query(", ".join(terms))
    return sums + np.triu(sums, 1).T


def _prepare_duckdb(data: Data, model: Model) -> Timer:
    """Cross-products in SQL, and a second scan for HC1."""
    import duckdb

    connection = duckdb.connect(config={"threads": len(os.sched_getaffinity(0))})
    connection.execute("SET enable_progress_bar = false")
    read_file = connection.read_csv if data.path.endswith("csv") else connection.read_parquet
    names = ["1", *data.regressors]

    def format_product(left: str, right: str) -> str:
        if right == "1":
            return "count(*)"
        return f"sum({right})" if left == "1" else f"sum({left} * {right})"

    def fit_model() -> Any:
        sums = _query_cross_products(
            format_product, [*names, "y"], lambda terms: read_file(data.path).aggregate(terms).fetchall()[0]
        )
        bread = np.linalg.inv(sums[:-1, :-1])
        coef = bread @ sums[:-1, -1]
        row_count = sums[0, 0]
        if model.vcov == "iid":
            return coef, None
        residual = "y" + "".join(f" - ({value:.17e}) * {name}" for value, name in zip(coef, names, strict=True))
        scores = read_file(data.path).project(f"*, {residual} AS e")
        scores = scores.project(", ".join(f"e * {name} AS s{name}" for name in names))
        meat = _query_cross_products(
            format_product, [f"s{name}" for name in names], lambda terms: scores.aggregate(terms).fetchall()[0]
        )
        return coef, np.sqrt(np.diag(bread @ meat @ bread) * row_count / (row_count - len(names)))

    return make_timer(fit_model, lambda pair: sort_estimates(*pair))


NUMPY_C = make_normal_equations_contender("C")
NUMPY_F = make_normal_equations_contender("F")
LSTSQ = Contender("numpy lstsq", _prepare_lstsq)
INTELEX = make_estimator_contender("scikit-learn-intelex", "sklearnex.linear_model")
SKLEARN = make_estimator_contender("scikit-learn", "sklearn.linear_model", "F")
POLARS_DS = Contender("polars-ds", _prepare_polars_ds, ("polars_ds",))
DUCKDB = Contender("DuckDB", _prepare_duckdb, ("duckdb",))
