"""The formula language, small and large, against the peers that take a formula."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bench import data, ours
from bench.data import Data
from bench.peers import r
from bench.peers.fereg import FEREG, make_fereg_post_fit_contender
from bench.peers.formula import (
    PYFIXEST,
    STATSMODELS,
    make_pyfixest_post_fit_contender,
    make_statsmodels_post_fit_contender,
)
from bench.spec import Contender, Model, Target, Workload, wrap_values
from bench.workloads.common import (
    JUICE_FORMULA,
    MILLION,
    DataFactory,
    format_row_count,
    make_juice_data,
    make_linear_formula,
    make_numeric_factory,
    make_weighted_factory,
)

SMALL_ROW_COUNT = 1000
LARGE_ROW_COUNT = 10 * MILLION


def _make_text_data(row_count: int, directory: Path) -> Data:
    return data.add_ids(data.make_numeric_data(row_count, 2), {"a": 5, "b": 10}, as_text=True)


def _make_many_level_data(row_count: int, directory: Path) -> Data:
    return data.add_ids(data.make_numeric_data(row_count, 2), {"g": 1000}, as_text=True)


def _iter_small_and_large(
    name: str, make_data: DataFactory, model: Model, large_row_count: int = LARGE_ROW_COUNT
) -> Iterator[Workload]:
    our_contenders = [ours.make_lm_contender("pandas")]
    # statsmodels has no poly().
    optional_peers: list[Contender] = [] if "poly" in model.formula else [STATSMODELS]
    small_peers = [r.LM, r.FIXEST, FEREG, PYFIXEST, *optional_peers]
    yield Workload(
        f"{name}-{format_row_count(SMALL_ROW_COUNT)}",
        make_data,
        SMALL_ROW_COUNT,
        model,
        our_contenders,
        small_peers,
        (),
        Target(1),
    )
    # pyfixest comes close to fixest only where most of the work is in building a basis.
    if "(" in model.formula:
        peers = [r.FIXEST, PYFIXEST]
        slow_peers = [r.LM]
    else:
        peers = [r.FIXEST]
        slow_peers = [PYFIXEST, r.LM]
    yield Workload(
        f"{name}-{format_row_count(large_row_count)}",
        make_data,
        large_row_count,
        model,
        our_contenders,
        [FEREG, *peers],
        slow_peers + optional_peers,
        Target(10),
    )


def _make_predict_workload(row_count: int, min_speedup: float) -> Workload:
    def predict(fit: Any, frame: Any) -> Any:
        return fit.predict(frame)

    other_peers = [r.LM_PREDICT, r.FIXEST_PREDICT, make_pyfixest_post_fit_contender(predict, wrap_values)]
    return Workload(
        f"predict-{format_row_count(row_count)}",
        make_juice_data,
        row_count,
        Model(JUICE_FORMULA),
        ours=[ours.make_post_fit_contender("pandas", predict, wrap_values)],
        peers=[
            make_statsmodels_post_fit_contender(predict, wrap_values),
            make_fereg_post_fit_contender(predict, wrap_values),
            *(other_peers if row_count == SMALL_ROW_COUNT else ()),
        ],
        slow_peers=() if row_count == SMALL_ROW_COUNT else other_peers,
        target=Target(min_speedup),
    )


WORKLOADS = [
    *_iter_small_and_large("text", _make_text_data, Model("y ~ x1 + x2 + a + b")),
    # The peers build a dense design, which would take 80 GB at ten million rows.
    *_iter_small_and_large("levels", _make_many_level_data, Model("y ~ x1 + x2 + g"), large_row_count=100_000),
    Workload(
        "levels-10M",
        _make_many_level_data,
        LARGE_ROW_COUNT,
        Model("y ~ x1 + x2 + g"),
        [ours.make_lm_contender("pandas")],
    ),
    *_iter_small_and_large(
        "missing",
        lambda row_count, directory: data.add_missing_values(data.make_numeric_data(row_count, 5), 0.05),
        Model(make_linear_formula(5)),
    ),
    *_iter_small_and_large("weights", make_weighted_factory(5), Model(make_linear_formula(5), "w")),
    *_iter_small_and_large("poly", make_numeric_factory(2), Model("y ~ poly(x1, 3) + x2")),
    *_iter_small_and_large("spline", make_numeric_factory(2), Model("y ~ bs(x1, df = 6) + x2")),
    _make_predict_workload(SMALL_ROW_COUNT, 1),
    _make_predict_workload(LARGE_ROW_COUNT, 10),
]
