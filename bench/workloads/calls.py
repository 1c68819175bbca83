"""Each method of a fit, paired with the equivalent statsmodels call. Both receive the fit and its frame."""

import pickle
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

from bench.ours import import_betahat
from bench.peers.formula import build_statsmodels_model
from bench.spec import Model, Outputs, wrap_values


@dataclass(frozen=True)
class MethodCall:
    """The equivalent call in each library; `fereg` is None if fereg has none.

    `has_large_variant` marks the calls whose cost grows with the row count, or that would be first to show such growth.
    """

    ours: Callable[[Any, Any], Any]
    statsmodels: Callable[[Any, Any], Any]
    extract_outputs: Callable[[Any], Outputs] = wrap_values
    has_large_variant: bool = False
    fereg: Callable[[Any, Any], Any] | None = None


def _skip_comparison(result: Any) -> Outputs:
    return {}


def _import_stats_module(module: str) -> Any:
    return import_module(f"statsmodels.stats.{module}")


def _compute_statsmodels_vif(fit: Any, frame: Any) -> list[float]:
    design = fit.model.exog
    return [
        _import_stats_module("outliers_influence").variance_inflation_factor(design, index)
        for index in range(1, design.shape[1])
    ]


def _format_statsmodels_table(fit: Any, frame: Any) -> str:
    return str(import_module("statsmodels.iolib.summary2").summary_col([fit, fit], stars=True))


def _make_influence_call(
    attribute_name: str, get_measure: Callable[[Any], Any], has_large_variant: bool = False
) -> MethodCall:
    return MethodCall(
        lambda fit, _: getattr(fit, attribute_name),
        lambda fit, _: get_measure(fit.get_influence()),
        has_large_variant=has_large_variant,
    )


def _make_anova_call(anova_type: int) -> MethodCall:
    return MethodCall(
        lambda fit, _: fit.anova(type=anova_type)["sum_sq"],
        lambda fit, _: _import_stats_module("anova").anova_lm(fit, typ=anova_type)["sum_sq"],
    )


def _save_and_load(fit: Any, load: Callable[[Path], Any]) -> Any:
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "fit")
        fit.save(path)
        return load(path)


def _compute_statsmodels_nested_anova(fit: Any, frame: Any) -> Any:
    restricted_fit = build_statsmodels_model(frame, Model("y ~ x1")).fit()
    return _import_stats_module("anova").anova_lm(restricted_fit, fit)["F"].iloc[1:]


CALLS = {
    "glance": MethodCall(lambda fit, _: fit.glance(), lambda fit, _: fit.summary2().tables[0], _skip_comparison),
    # statsmodels keeps the matrix that patsy made for its fit.
    "model_matrix": MethodCall(
        lambda fit, _: fit.model_matrix(), lambda _, frame: import_module("patsy").dmatrix("x1 + x2", frame)
    ),
    "nested_anova": MethodCall(
        lambda fit, frame: import_betahat().anova(import_betahat().lm("y ~ x1", frame), fit)["statistic"].iloc[1:],
        _compute_statsmodels_nested_anova,
    ),
    "save": MethodCall(
        lambda fit, _: _save_and_load(fit, import_betahat().load).coef,
        lambda fit, _: _save_and_load(fit, import_module("statsmodels.iolib").load_pickle).params,
    ),
    "summary": MethodCall(
        lambda fit, _: str(fit.summary()), lambda fit, _: str(fit.summary()), _skip_comparison, has_large_variant=True
    ),
    "confint": MethodCall(
        lambda fit, _: fit.confint(), lambda fit, _: fit.conf_int(), fereg=lambda fit, _: fit.confint()
    ),
    "tidy": MethodCall(
        lambda fit, _: fit.tidy(),
        lambda fit, _: fit.summary2().tables[1],
        _skip_comparison,
        fereg=lambda fit, _: fit.tidy(),
    ),
    "test": MethodCall(
        lambda fit, _: fit.test(["x1 = 1", "x2 = 0"]).statistic, lambda fit, _: fit.f_test("x1 = 1, x2 = 0").fvalue
    ),
    "with_vcov": MethodCall(
        lambda fit, _: fit.with_vcov("HC1").se,
        lambda fit, _: fit.HC1_se,
        has_large_variant=True,
        fereg=lambda fit, _: fit.vcov("HC1").se(),
    ),
    "anova": _make_anova_call(1),
    "anova2": _make_anova_call(2),
    "residuals": MethodCall(
        lambda fit, _: fit.residuals, lambda fit, _: fit.resid, has_large_variant=True, fereg=lambda fit, _: fit.resid()
    ),
    "fitted": MethodCall(lambda fit, _: fit.fitted, lambda fit, _: fit.fittedvalues),
    "predict": MethodCall(
        lambda fit, frame: fit.predict(frame),
        lambda fit, frame: fit.predict(frame),
        fereg=lambda fit, frame: fit.predict(frame),
    ),
    "interval": MethodCall(
        lambda fit, frame: fit.predict(frame, interval="prediction")["lwr"],
        lambda fit, frame: fit.get_prediction(frame).conf_int(obs=True)[:, 0],
        has_large_variant=True,
    ),
    "leverage": _make_influence_call("leverage", lambda influence: influence.hat_matrix_diag, has_large_variant=True),
    "std_residuals": _make_influence_call("std_residuals", lambda influence: influence.resid_studentized_internal),
    "cooks_distance": _make_influence_call("cooks_distance", lambda influence: influence.cooks_distance[0]),
    "vif": MethodCall(lambda fit, _: fit.vif(), _compute_statsmodels_vif, _skip_comparison),
    "breusch_pagan": MethodCall(
        lambda fit, _: fit.breusch_pagan().statistic,
        lambda fit, _: _import_stats_module("diagnostic").het_breuschpagan(fit.resid, fit.model.exog)[0],
        has_large_variant=True,
    ),
    "durbin_watson": MethodCall(
        lambda fit, _: fit.durbin_watson(),
        lambda fit, _: _import_stats_module("stattools").durbin_watson(fit.resid),
        _skip_comparison,
    ),
    "table": MethodCall(
        lambda fit, _: str(import_betahat().table(fit, fit)), _format_statsmodels_table, _skip_comparison
    ),
    "pickle": MethodCall(
        lambda fit, _: pickle.loads(pickle.dumps(fit)).coef, lambda fit, _: pickle.loads(pickle.dumps(fit)).params
    ),
}

# statsmodels refits once per row for these, so only the smallest size finishes.
LEAVE_ONE_OUT_CALLS = {
    "studentized_residuals": _make_influence_call(
        "studentized_residuals", lambda influence: influence.resid_studentized_external
    ),
    "dffits": _make_influence_call("dffits", lambda influence: influence.dffits[0]),
    "dfbetas": _make_influence_call("dfbetas", lambda influence: influence.dfbetas),
    "augment": MethodCall(
        lambda fit, _: fit.augment(), lambda fit, _: fit.get_influence().summary_frame(), _skip_comparison
    ),
}
