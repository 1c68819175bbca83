"""`lm`, `lm_fit` and `anova`: from what the user passes to a `Fit`, and between fits."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from numbers import Real
from typing import Any, NamedTuple

from betahat._core import DEFAULT_TOLERANCE
from betahat.design.columns import INTERCEPT, NUMBER
from betahat.design.design import Design
from betahat.design.levels import build_design, infer_design
from betahat.design.specification import ModelSpecification, get_specification, resolve_weights
from betahat.errors import BetahatError, FormulaError, check_keyword_arguments, warn
from betahat.estimation.least_squares import fit_least_squares, warn_undefined_values
from betahat.estimation.sample import EstimationSample
from betahat.execution.dataset import Dataset, select_columns
from betahat.execution.learning import create_dataset
from betahat.fit import Fit, get_result
from betahat.formula.parser import PYTHON_LOGICALS, Formula, parse_formula
from betahat.formula.syntax import Name, collect_column_names
from betahat.formula.terms import Terms, expand_terms, uses_dot
from betahat.inference.covariance.estimator import CovarianceEstimator
from betahat.inference.covariance.iid import IidEstimator
from betahat.inference.covariance.registry import Vcov, resolve_estimator
from betahat.inference.fit_result import FitResult
from betahat.sources import in_memory
from betahat.sources.base import Source
from betahat.sources.dispatch import open_source
from betahat.sources.frames import make_frame


class FitArguments(NamedTuple):
    """The user's arguments, validated."""

    source: Source
    columns: tuple[str, ...]
    specification: ModelSpecification
    estimator: CovarianceEstimator
    tol: float

    def create_dataset(self) -> Dataset:
        return create_dataset(self.source, self.columns)


class _ParsedFormula(NamedTuple):
    formula: Formula
    terms: Terms | None
    """`None` if they depend on the data's columns."""
    column_names: list[str]


@lru_cache(maxsize=128)
def _parse(text: str, logical_columns: tuple[str, ...] = ()) -> _ParsedFormula:
    """`logical_columns` are the columns of the data that are called True or False."""
    formula = parse_formula(text, logical_columns)
    if formula.response is None:
        raise FormulaError("The formula needs a response on the left of the ~, as in y ~ x.")
    if uses_dot(formula):
        return _ParsedFormula(formula, None, collect_column_names([formula.response]))
    terms = expand_terms(formula)
    return _ParsedFormula(formula, terms, ModelSpecification(text, terms).column_names)


def resolve_arguments(
    formula: str, data: Any, weights: Any, vcov: Any, cluster: Any, tol: float, key_columns: Sequence[str] = ()
) -> FitArguments:
    """A dot in the formula leaves out the `key_columns`."""
    if not isinstance(formula, str):
        raise FormulaError(f'The first argument must be a formula such as "y ~ x", not {type(formula).__name__}.')
    if "True" in formula or "False" in formula:
        candidate = parse_formula(formula, PYTHON_LOGICALS)
        parts = filter(None, (candidate.response, candidate.rhs, candidate.effects))
        source = open_source(data, collect_column_names(parts))
        parsed = _parse(formula, tuple(name for name in PYTHON_LOGICALS if name in source))
    else:
        parsed = _parse(formula)
        source = open_source(data, parsed.column_names)
    terms = parsed.terms
    if terms is None:
        terms = expand_terms(parsed.formula, [name for name in source.get_column_names() if name not in key_columns])
    if terms.has_dropped_response:
        warn("The response appeared on the right-hand side and was dropped.")
    return _resolve_options(formula, terms, source, weights, vcov, cluster, tol)


def _resolve_options(
    formula: str, terms: Terms, source: Source, weights: Any, vcov: Any, cluster: Any, tol: float
) -> FitArguments:
    if not isinstance(tol, (float, Real)) or not 0 <= tol < 1:
        raise BetahatError(f"tol must be a number from 0 up to 1, such as {DEFAULT_TOLERANCE}, not {tol!r}.")
    estimator, source = resolve_estimator(source, vcov, cluster)
    estimator.validate_model(bool(terms.effects))
    if weights is not None:
        weights, source = resolve_weights(source, weights)
    specification = get_specification(formula, terms, weights, estimator.required_ids)
    columns = select_columns(source, specification.column_names)
    return FitArguments(source, columns, specification, estimator, float(tol))


def fit_model(arguments: FitArguments, dataset: Dataset, design: Design | None = None) -> Fit:
    specification = arguments.specification
    estimator = arguments.estimator
    if specification.terms.effects:
        dataset.source.require_multiple_passes("Absorbing effects")
    if type(estimator) is not IidEstimator:
        dataset.source.require_multiple_passes(f"This kind of standard error ({estimator.vcov_type})")
    design = design or infer_design(dataset, specification)
    estimate, plan, statistics = fit_least_squares(dataset, specification, design, arguments.tol)
    warn_undefined_values(dataset, plan, statistics)
    sample = EstimationSample(dataset, plan, estimate, statistics)
    covariance = estimator.compute_covariance(sample)
    covariance.warn_undefined_variances()
    return Fit(FitResult(estimate, covariance, sample))


@check_keyword_arguments
def lm(
    formula: str,
    data: Any,
    *,
    weights: Any = None,
    vcov: Vcov | None = None,
    cluster: Any = None,
    tol: float = DEFAULT_TOLERANCE,
) -> Fit:
    """Fit a linear model by least squares, as R's `lm` does.

    Args:
        formula: An R formula, such as "log(y) ~ x * group". Fixed effects to absorb follow a bar: "y ~ x | firm".
        data: A pandas, polars or pyarrow frame, or a dict of arrays; or data larger than memory.
        weights: Precision weights: a column's name, an expression or an array.
        vcov: "iid" (the default), "HC0" to "HC3", or `newey_west(lag, time, unit)`.
        cluster: The column to cluster standard errors by, or a list of columns.
        tol: A column is aliased if relative errors of this size in the data could explain what the earlier columns
            leave of it.

    Returns:
        The `Fit`.

    Example:
        bh.lm("log(sales) ~ brand * log(price)", data, cluster="store").summary()
    """
    arguments = resolve_arguments(formula, data, weights, vcov, cluster, tol)
    return fit_model(arguments, arguments.create_dataset())


@lru_cache(maxsize=8)
def _build_matrix_terms(response: str, names: tuple[str, ...], has_intercept: bool) -> tuple[str, Terms]:
    """The formula and the terms of a regression on the columns `names`."""
    variables = tuple(map(Name, names))
    labels = [node.text for node in variables] if has_intercept else ["0", *(node.text for node in variables)]
    terms = Terms(Name(response), variables, tuple((index,) for index in range(len(names))), has_intercept, (), ())
    return f"{response} ~ " + " + ".join(labels or ["1"]), terms


@check_keyword_arguments
def lm_fit(
    X: Any,
    y: Any,
    *,
    intercept: bool = True,
    names: Sequence[str] | None = None,
    weights: Any = None,
    vcov: Vcov | None = None,
    cluster: Any = None,
) -> Fit:
    """Fit a linear model on the columns of a matrix.

    Args:
        X: An array in any memory order, or a frame. It is read in place.
        y: The response, with an entry for each row of `X`.
        intercept: Whether to add an intercept.
        names: Of the columns. The default is a frame's own names, or else x1, x2, and so on.
        weights: An array of precision weights.
        vcov: As for `lm`.
        cluster: An array of cluster ids, or a list of such arrays.

    Returns:
        The `Fit`.

    Example:
        bh.lm_fit(X, y, names=["age", "income"]).coef["age"]
    """
    frame = open_source(X) if hasattr(X, "columns") else None
    if frame is None:
        columns = in_memory.split_matrix_columns(X)
    else:
        columns = [X[name] for name in getattr(X, "column_names", X.columns)]
    if names is None:
        names = [f"x{index + 1}" for index in range(len(columns))] if frame is None else frame.get_column_names()
    names = [names] if isinstance(names, str) else list(map(str, names))
    if len(names) != len(columns) or len({*names, INTERCEPT}) <= len(names):
        raise BetahatError(f"names must be {len(columns)} distinct names, one for each column of X, not {names}.")
    response = "y"
    while response in names:
        response += "_"
    source = in_memory.from_mapping(dict(zip(names, columns, strict=True)) | {response: y}, [*names, response])
    source.library = None if frame is None else frame.library
    formula, terms = _build_matrix_terms(response, tuple(names), bool(intercept))
    arguments = _resolve_options(formula, terms, source, weights, vcov, cluster, DEFAULT_TOLERANCE)
    dataset = arguments.create_dataset()
    compiler = dataset.get_schema_compiler()
    for node in (*arguments.specification.numeric_nodes, *terms.variables):
        compiler.compile_numeric_node(node)
    design = build_design(dataset, arguments.specification, [NUMBER] * len(names))
    names = [INTERCEPT, *names] if intercept else names
    return fit_model(arguments, dataset, replace(design, names=names, is_from_matrix=True))


def anova(*fits: Fit) -> Any:
    """F tests of each fit against the one before it.

    Args:
        fits: Nested fits with the same response, rows and weights. Where the larger fit of a pair has iid errors, the
            test uses the error variance of the largest fit. Otherwise it is a Wald test with that fit's covariance.

    Returns:
        A frame of `df_resid`, `rss`, `df`, `sum_sq`, `statistic` and `p_value`. For one fit, its sequential table.

    Example:
        bh.anova(bh.lm("y ~ x", data), bh.lm("y ~ x + z", data, cluster="firm"))
    """
    from betahat.inference.comparison import compute_comparison_columns

    if not fits or not all(isinstance(fit, Fit) for fit in fits):
        raise BetahatError("anova takes one or more results of lm, as in anova(small, large).")
    if len(fits) == 1:
        return fits[0].anova()
    results = list(map(get_result, fits))
    return make_frame(results[0].library, compute_comparison_columns(results))
