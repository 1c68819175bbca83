"""Converts between a `FitResult` and the top-level fields of a saved fit."""

import importlib.util
from typing import Any

import numpy as np

from betahat import _core
from betahat.design.design import Design
from betahat.estimation.estimate import Estimate
from betahat.estimation.sample import ResidualSummary, SampleSummary
from betahat.inference.covariance.registry import VCOV_TYPES
from betahat.inference.covariance.result import ClusterCount, Covariance
from betahat.inference.fit_result import FitResult
from betahat.serialization.basis import Basis
from betahat.serialization.design import decode_design, encode_design
from betahat.serialization.fields import Field, encode_number
from betahat.serialization.fixed_effects import decode_fixed_effects, encode_fixed_effects

MAX_CLUSTER_DIMENSIONS = 100
"""Of the format. It is independent of the limit on new fits."""
_MAX_RESIDUALS = 100_000
_COEFFICIENT_TOLERANCE = 1e-9
"""The relative tolerance between the listed estimates and standard errors and those that are computed on loading."""


def encode_result(result: FitResult) -> dict[str, Any]:
    estimate = result.estimate
    design = estimate.design
    basis = Basis(design)
    row_counts: dict[str, Any] = {"used": estimate.nobs, "incomplete": estimate.incomplete_count}
    return {
        "formula": design.formula,
        "coefficients": {
            "names": list(design.names),
            "estimates": list(map(encode_number, result.coef.values.tolist())),
            "std_errors": list(map(encode_number, result.se.values.tolist())),
        },
        "rows": row_counts | _encode_sample_summary(result.sample_summary),
        "design": encode_design(design),
        "moments": _encode_moments(estimate, basis),
        "solution": _encode_solution(estimate, basis),
        "covariance": _encode_covariance(result.covariance, basis),
        "absorbed": None if estimate.fixed_effects is None else encode_fixed_effects(estimate.fixed_effects, basis),
    }


def decode_result(document: Field) -> FitResult:
    """Raises `ValueError` if a field is invalid."""
    coefficients = document["coefficients"]
    design = decode_design(document["design"], document["formula"].read_text(), coefficients["names"])
    basis = Basis(design)
    estimate = _decode_estimate(document, design, basis)
    covariance = _decode_covariance(document["covariance"], estimate, basis)
    result = FitResult(estimate, covariance, _decode_sample_summary(document["rows"]))
    # These lists are redundant, so a mismatch means that this version has misread the other fields.
    for name, computed in (("estimates", result.coef.values), ("std_errors", result.se.values)):
        stored = coefficients[name].read_numbers(len(computed))
        is_close = np.allclose(computed, stored, rtol=_COEFFICIENT_TOLERANCE, atol=0, equal_nan=True)
        coefficients[name].require(is_close, "what the solution gives")
    return result


# The estimate


def _encode_moments(estimate: Estimate, basis: Basis) -> dict[str, Any]:
    moments = estimate.fit.moments
    return {
        "shift": basis.encode_vector(moments.shift),
        "cross_products": basis.encode_matrix(moments.gram),
        "log_weights": encode_number(moments.log_weights),
        "extended": estimate.fit.solution.precision == _core.Precision.EXTENDED,
        "tolerance": basis.encode_vector(estimate.options.tolerances),
    }


def _encode_solution(estimate: Estimate, basis: Basis) -> dict[str, Any]:
    solution = estimate.fit.solution
    indices_by_slot = {slot: index for index, slot in enumerate(estimate.design.slots)}
    return {
        "coefficients": basis.encode_extended(solution.coefficients),
        "inverse": basis.encode_matrix(solution.inverse),
        "explained": basis.encode_vector(solution.sequential_sum_squares),
        "remainder": basis.encode_vector(solution.relative_pivots),
        "aliases": [
            {
                "coefficient": indices_by_slot[alias.slot],
                "combination": basis.encode_extended(alias.combination),
                "slack": encode_number(alias.tolerance),
            }
            for alias in solution.aliases
        ],
        "rss": encode_number(solution.rss),
        "perfect": solution.is_perfect,
        "rounding_sum_squares": encode_number(solution.rounding_sum_squares),
        "relative_error": encode_number(solution.relative_error),
        "inestimable": sorted(indices_by_slot[slot] for slot in estimate.inestimable_slots),
    }


def _decode_estimate(document: Field, design: Design, basis: Basis) -> Estimate:
    nobs = document["rows"]["used"].read_integer(1)
    fixed_effects = None
    norms = None
    max_rank = nobs
    if design.terms.effects:
        fixed_effects = decode_fixed_effects(document["absorbed"], design, basis)
        norms = fixed_effects.norms
        max_rank = max(nobs - fixed_effects.rank, 0)
    else:
        document["absorbed"].require(document["absorbed"].is_null, "null without absorbed effects")

    moments_field = document["moments"]
    moments = _core.Moments(
        basis.decode_matrix(moments_field["cross_products"]),
        basis.decode_vector(moments_field["shift"]),
        moments_field["log_weights"].read_finite(),
    )
    precision = _core.Precision.EXTENDED if moments_field["extended"].read_boolean() else _core.Precision.DOUBLE
    solution = _decode_solution(document["solution"], design, basis, precision)
    tolerances = basis.decode_vector(moments_field["tolerance"], 0).tolist()
    inestimable_fields = document["solution"]["inestimable"].read_list(len(design.slots))
    return Estimate(
        design=design,
        fit=_core.LeastSquaresFit(moments, solution),
        # Only the double-precision solver reads `is_exact_indicator`, and a loaded fit is re-solved only in extended.
        options=_core.SolverOptions(design.slots, tolerances, max_rank, norms=norms),
        nobs=nobs,
        incomplete_count=document["rows"]["incomplete"].read_integer(),
        fixed_effects=fixed_effects,
        inestimable_slots=tuple(_decode_slot(field, design) for field in inestimable_fields),
    )


def _decode_slot(field: Field, design: Design) -> int:
    """Return the slot of the coefficient whose index among the names is `field`."""
    return design.slots[field.read_integer(0, len(design.slots) - 1)]


def _decode_solution(field: Field, design: Design, basis: Basis, precision: _core.Precision) -> _core.Solution:
    aliases = [
        _core.Alias(
            _decode_slot(alias["coefficient"], design),
            basis.decode_extended(alias["combination"]),
            alias["slack"].read_finite(0),
        )
        for alias in field["aliases"].read_list(len(design.slots))
    ]
    field["aliases"].require(len({alias.slot for alias in aliases}) == len(aliases), "of distinct coefficients")
    return _core.Solution(
        coefficients=basis.decode_extended(field["coefficients"]),
        inverse=basis.decode_matrix(field["inverse"]),
        sequential_sum_squares=basis.decode_vector(field["explained"], 0),
        relative_pivots=basis.decode_vector(field["remainder"], 0, allow_non_finite=True),
        aliases=aliases,
        rss=field["rss"].read_finite(0),
        is_perfect=field["perfect"].read_boolean(),
        rounding_sum_squares=field["rounding_sum_squares"].read_finite(0),
        relative_error=field["relative_error"].read_finite(),
        precision=precision,
    )


# The covariance


def _encode_covariance(covariance: Covariance, basis: Basis) -> dict[str, Any]:
    core_covariance = covariance.core_covariance
    matrix = core_covariance.matrix
    return {
        "kind": covariance.vcov_type,
        "label": covariance.label,
        "matrix": None if matrix is None else basis.encode_matrix(matrix),
        "scale": encode_number(core_covariance.scale),
        "df": core_covariance.df,
        "variance_floor": core_covariance.variance_tolerance,
        "repaired": core_covariance.has_clipped_eigenvalues,
        "clusters": [{"label": label, "count": count} for label, count in covariance.clusters],
    }


def _decode_covariance(field: Field, estimate: Estimate, basis: Basis) -> Covariance:
    vcov_type = field["kind"].read_choice(VCOV_TYPES)
    cluster_fields = field["clusters"].read_list(MAX_CLUSTER_DIMENSIONS, 1 if vcov_type == "cluster" else 0)
    if vcov_type == "iid":
        return Covariance.from_iid(estimate)
    scale = field["scale"].read_number()
    field["scale"].require(not scale < 0, "zero or more")  # NaN is valid.
    core_covariance = _core.Covariance(
        estimate.fit,
        basis.decode_matrix(field["matrix"], allow_non_finite=True),
        scale,
        field["df"].read_integer(0, estimate.nobs),
        None if field["variance_floor"].is_null else field["variance_floor"].read_finite(0),
        field["repaired"].read_boolean(),
    )
    clusters = [ClusterCount(entry["label"].read_text(), entry["count"].read_integer(1)) for entry in cluster_fields]
    return Covariance(estimate, core_covariance, vcov_type, field["label"].read_text(), tuple(clusters))


# The summary of the rows


def _encode_sample_summary(summary: SampleSummary) -> dict[str, Any]:
    residuals = None
    if summary.residuals is not None:
        values = list(map(encode_number, summary.residuals.values.tolist()))
        residuals = {"names": summary.residuals.names, "values": values}
    return {
        "residuals": residuals,
        "signature": None if summary.signature is None else f"{summary.signature:016x}",
        "library": summary.library,
    }


def _decode_sample_summary(field: Field) -> SampleSummary:
    residuals = None
    if not field["residuals"].is_null:
        names = field["residuals"]["names"].read_texts(_MAX_RESIDUALS)
        values = field["residuals"]["values"].read_numbers(len(names))
        residuals = ResidualSummary(tuple(names), np.array(values))
    signature = None if field["signature"].is_null else int(field["signature"].read_text()[:16], 16)
    library = None if field["library"].is_null else field["library"].read_choice(("pandas", "polars", "pyarrow"))
    # The environment that loads the fit may have a different data frame library from the one that saved it.
    if library is not None and importlib.util.find_spec(library) is None:
        library = None
    return SampleSummary(residuals, signature, library)
