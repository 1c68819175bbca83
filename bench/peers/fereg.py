"""fereg, a formula package with a Rust core. Text columns are passed as categoricals."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from bench.data import Data
from bench.ours import sample_order_statistics
from bench.spec import Contender, Model, Outputs, Timer, make_timer, sort_estimates

# The column that holds the row order, since fereg's Newey-West errors need a time.
ROW_NUMBER_COLUMN = "row_number"


def _fit_feols(frame: pd.DataFrame, model: Model, is_lean: bool) -> Any:
    import fereg

    options: dict[str, Any] = {"vcov": {"CRV1": "+".join(model.cluster)} if model.cluster else model.vcov}
    if model.lag:
        options = {"vcov": "NW", "vcov_kwargs": {"time_id": ROW_NUMBER_COLUMN, "lag": model.lag}}
    return fereg.feols(
        model.formula,
        frame,
        weights=model.weights,
        split=model.by,
        lean=is_lean,
        copy_data=False,
        store_data=not is_lean,
        **options,
    )


def _prepare_fit(data: Data, model: Model) -> Timer:
    frame = data.to_pandas("category")
    if model.lag:
        frame = frame.assign(**{ROW_NUMBER_COLUMN: np.arange(len(frame))})

    def extract_estimates(fit: Any) -> Outputs:
        if model.by:
            return sample_order_statistics([group_fit.coef() for group_fit in fit.to_list()])
        # Its HC3 has a further factor of n / (n - k), which R's sandwich does not have.
        factor = (1 - len(fit.coef()) / len(frame)) ** 0.5 if model.vcov == "HC3" else 1
        return sort_estimates(fit.coef(), fit.se() * factor)

    return make_timer(lambda: _fit_feols(frame, model, is_lean=True), extract_estimates)


def make_fereg_post_fit_contender(
    call: Callable[[Any, Any], Any], extract_outputs: Callable[[Any], Outputs] = lambda result: {}
) -> Contender:
    """Time `call(fit, frame)` alone, on a new fit each time."""

    def prepare(data: Data, model: Model) -> Timer:
        frame = data.to_pandas("category")
        return make_timer(
            lambda fit: call(fit, frame), extract_outputs, setup=lambda: _fit_feols(frame, model, is_lean=False)
        )

    return Contender("fereg", prepare, ("fereg",))


FEREG = Contender("fereg", _prepare_fit, ("fereg",))
