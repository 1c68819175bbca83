"""Python peers that take a formula. Text columns are passed as categoricals."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from bench.data import Data
from bench.spec import Contender, Model, Outputs, Timer, make_timer, sort_estimates

STATSMODELS_REQUIREMENTS = ("statsmodels.formula.api",)


def build_statsmodels_model(frame: pd.DataFrame, model: Model) -> Any:
    import statsmodels.formula.api as smf
    from patsy import EvalEnvironment

    functions = EvalEnvironment([{"log": np.log}])
    if model.weights:
        return smf.wls(model.formula, frame, weights=frame[model.weights], eval_env=functions)
    return smf.ols(model.formula, frame, eval_env=functions)


def _prepare_statsmodels(data: Data, model: Model) -> Timer:
    frame = data.to_pandas("category")
    cov_type = "nonrobust" if model.vcov == "iid" else model.vcov
    cov_options = None
    if model.cluster:
        cov_type = "cluster"
        cov_options = {"groups": frame[model.cluster[0]].to_numpy()}
    if model.lag:
        cov_type = "HAC"
        cov_options = {"maxlags": model.lag, "use_correction": True}

    def fit_model() -> Any:
        fit = build_statsmodels_model(frame, model).fit(cov_type=cov_type, cov_kwds=cov_options)
        return fit.params, fit.bse

    return make_timer(fit_model, lambda pair: sort_estimates(*pair))


def make_statsmodels_post_fit_contender(
    call: Callable[[Any, Any], Any], extract_outputs: Callable[[Any], Outputs] = lambda result: {}
) -> Contender:
    """Time `call(results, frame)` alone. Each `fit()` gives new results, with nothing yet cached on them."""

    def prepare(data: Data, model: Model) -> Timer:
        frame = data.to_pandas("category")
        return make_timer(
            lambda fit: call(fit, frame), extract_outputs, setup=build_statsmodels_model(frame, model).fit
        )

    return Contender("statsmodels", prepare, STATSMODELS_REQUIREMENTS)


def _fit_feols(frame: pd.DataFrame, model: Model, is_lean: bool, preconditioner: str | None = None) -> Any:
    import pyfixest as pf

    return pf.feols(
        model.formula,
        frame,
        vcov={"CRV1": "+".join(model.cluster)} if model.cluster else model.vcov,
        weights=model.weights,
        copy_data=False,
        store_data=not is_lean,
        lean=is_lean,
        demeaner=pf.LsmrDemeaner(preconditioner=preconditioner) if preconditioner else None,
    )


def make_pyfixest_contender(name: str, preconditioner: str | None = None) -> Contender:
    def prepare(data: Data, model: Model) -> Timer:
        frame = data.to_pandas("category")
        # Without copy_data pyfixest may mutate its input frame, so each call gets a separate shallow copy.
        return make_timer(
            lambda frame_copy: _fit_feols(frame_copy, model, True, preconditioner),
            lambda fit: sort_estimates(fit.coef(), fit.se()),
            setup=lambda: frame.copy(deep=False),
        )

    return Contender(name, prepare, ("pyfixest",))


def make_pyfixest_post_fit_contender(
    call: Callable[[Any, Any], Any], extract_outputs: Callable[[Any], Outputs] = lambda result: {}
) -> Contender:
    def prepare(data: Data, model: Model) -> Timer:
        frame = data.to_pandas("category")
        return make_timer(
            lambda fit: call(fit, frame),
            extract_outputs,
            setup=lambda: _fit_feols(frame.copy(deep=False), model, False),
        )

    return Contender("pyfixest", prepare, ("pyfixest",))


STATSMODELS = Contender("statsmodels", _prepare_statsmodels, STATSMODELS_REQUIREMENTS)
PYFIXEST = make_pyfixest_contender("pyfixest")
PYFIXEST_LSMR = make_pyfixest_contender("pyfixest LSMR", "additive")
