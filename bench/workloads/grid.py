"""Every public call that has a Python peer. One of input, size, width, type and threads varies at a time."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from bench import data, ours
from bench.data import Data
from bench.peers import frames, matrix
from bench.peers.fereg import FEREG, make_fereg_post_fit_contender
from bench.peers.formula import (
    PYFIXEST,
    STATSMODELS,
    make_pyfixest_post_fit_contender,
    make_statsmodels_post_fit_contender,
)
from bench.peers.matrix import DUCKDB, INTELEX, NUMPY_F, POLARS_DS, SKLEARN
from bench.spec import Contender, Model, Target, Workload
from bench.workloads.calls import CALLS, LEAVE_ONE_OUT_CALLS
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
from bench.workloads.explore import COR, SKIM, render_png
from bench.workloads.targets import FRAME_CONTENDERS, PANEL_TOLERANCE

SMALL_ROW_COUNT = 100
MEDIUM_ROW_COUNT = 100_000
LARGE_ROW_COUNT = 10 * MILLION
ROW_COUNTS = (SMALL_ROW_COUNT, MEDIUM_ROW_COUNT, LARGE_ROW_COUNT)
PANDAS_CONTENDERS = (ours.make_lm_contender("pandas"),)
ARRAY_CONTENDERS = (ours.make_lm_fit_contender("C"), ours.make_lm_fit_contender("F"))
SLOW_WHEN_LARGE = (STATSMODELS, PYFIXEST, SKLEARN, frames.PANDAS_DESCRIBE)
FRAME_INPUT_KINDS = ("pandas", "pandas Arrow-backed", "polars", "pyarrow")


def _iter_workloads(
    row_counts: Sequence[int],
    name: str,
    make_data: DataFactory,
    model: Model,
    our_contenders: Sequence[Contender],
    peers: Sequence[Contender],
    tolerance: float = 1e-7,
    thread_count: int | None = None,
) -> Iterator[Workload]:
    for row_count in row_counts:
        slow_peers = [peer for peer in peers[1:] if row_count >= LARGE_ROW_COUNT and peer in SLOW_WHEN_LARGE]
        fast_peers = [peer for peer in peers if peer not in slow_peers]
        label = f"grid-{name}-{format_row_count(row_count)}"
        yield Workload(
            label,
            make_data,
            row_count,
            model,
            our_contenders,
            fast_peers,
            slow_peers,
            Target(1),
            None,
            tolerance,
            10.0,
            thread_count,
        )


def _iter_input_workloads() -> Iterator[Workload]:
    model = Model(make_linear_formula(3))
    numeric_contenders = [
        *map(ours.make_lm_contender, (*FRAME_INPUT_KINDS, "pandas nullable", "dict")),
        *ARRAY_CONTENDERS,
    ]
    yield from _iter_workloads(
        ROW_COUNTS, "input", make_numeric_factory(3), model, numeric_contenders, [POLARS_DS, NUMPY_F, FEREG]
    )
    text_contenders = [*map(ours.make_lm_contender, (*FRAME_INPUT_KINDS, "pandas categorical", "pandas object"))]
    yield from _iter_workloads(
        ROW_COUNTS, "text", make_juice_data, Model(JUICE_FORMULA), text_contenders, [FEREG, PYFIXEST, STATSMODELS]
    )
    for suffix, sources in (("parquet", ("path", "LazyFrame", "DuckDB", "Dask")), ("csv", ("path",))):
        make_data = partial(_make_file_data, suffix=suffix)
        yield from _iter_workloads(
            ROW_COUNTS, suffix, make_data, model, [*map(ours.make_lm_contender, sources)], [POLARS_DS, DUCKDB]
        )


def _make_file_data(row_count: int, directory: Path, suffix: str) -> Data:
    return data.write_files(data.make_numeric_data(row_count, 3), directory, suffix)


def _iter_shape_workloads() -> Iterator[Workload]:
    our_contenders = (*PANDAS_CONTENDERS, ARRAY_CONTENDERS[0])
    peers = [POLARS_DS, NUMPY_F, FEREG]
    row_counts_by_width = {
        1: ROW_COUNTS,
        7: (10_000_019,),
        17: (101, 100_003),
        33: (100_003,),
        129: (100_003,),
        1000: (5003,),
    }
    for column_count, row_counts in row_counts_by_width.items():
        yield from _iter_workloads(
            row_counts,
            f"{column_count}-columns",
            make_numeric_factory(column_count),
            Model(make_linear_formula(column_count)),
            our_contenders,
            peers,
        )
    # Peers that compute in float32 keep about four digits.
    for dtype, row_counts, tolerance in (
        ("float32", ROW_COUNTS, 1e-2),
        ("int32", (LARGE_ROW_COUNT,), 1e-7),
        ("int64", (MEDIUM_ROW_COUNT,), 1e-7),
    ):
        yield from _iter_workloads(
            row_counts,
            dtype,
            make_numeric_factory(5, dtype),
            Model(make_linear_formula(5)),
            our_contenders,
            peers,
            tolerance,
        )
    for column_count, row_count in ((5, LARGE_ROW_COUNT), (10, MEDIUM_ROW_COUNT), (300, MEDIUM_ROW_COUNT)):
        name = f"one-thread-{column_count}-columns"
        yield from _iter_workloads(
            [row_count],
            name,
            make_numeric_factory(column_count),
            Model(make_linear_formula(column_count)),
            our_contenders,
            peers,
            thread_count=1,
        )


def _make_data_with_ids(row_count: int, directory: Path) -> Data:
    return data.add_ids(data.make_numeric_data(row_count, 3), {"g": max(10, row_count // 100), "h": 12})


def _iter_option_workloads() -> Iterator[Workload]:
    formula = make_linear_formula(3)
    short_row_counts = (SMALL_ROW_COUNT, MEDIUM_ROW_COUNT)
    # polars-ds 0.13 cannot take weights under polars 2.
    yield from _iter_workloads(
        ROW_COUNTS, "weights", make_weighted_factory(3), Model(formula, "w"), PANDAS_CONTENDERS, [NUMPY_F, FEREG]
    )
    yield from _iter_workloads(
        ROW_COUNTS, "HC1", make_numeric_factory(3), Model(formula, vcov="HC1"), PANDAS_CONTENDERS, [POLARS_DS, FEREG]
    )
    yield from _iter_workloads(
        short_row_counts,
        "HC3",
        make_numeric_factory(3),
        Model(formula, vcov="HC3"),
        PANDAS_CONTENDERS,
        [POLARS_DS, FEREG],
    )
    yield from _iter_workloads(
        ROW_COUNTS,
        "newey_west",
        make_numeric_factory(3),
        Model(formula, lag=4),
        PANDAS_CONTENDERS,
        [FEREG, STATSMODELS],
    )
    yield from _iter_workloads(
        short_row_counts,
        "cluster",
        _make_data_with_ids,
        Model(formula, cluster=("g",)),
        PANDAS_CONTENDERS,
        [FEREG, PYFIXEST, STATSMODELS],
    )
    two_way = Model(formula, cluster=("g", "h"))
    yield from _iter_workloads(
        short_row_counts, "two-way", _make_data_with_ids, two_way, PANDAS_CONTENDERS, [FEREG, PYFIXEST], PANEL_TOLERANCE
    )
    absorbed = Model(f"{formula} | g + h")
    yield from _iter_workloads(
        ROW_COUNTS, "absorb", _make_data_with_ids, absorbed, FRAME_CONTENDERS, [FEREG, PYFIXEST], PANEL_TOLERANCE
    )
    effects = ours.make_post_fit_contender("pandas", lambda fit, _: fit.fixed_effects)
    peer_effects = [
        make_contender(lambda fit, _: fit.fixef())
        for make_contender in (make_fereg_post_fit_contender, make_pyfixest_post_fit_contender)
    ]
    yield from _iter_workloads(
        short_row_counts, "fixed_effects", _make_data_with_ids, absorbed, [effects], peer_effects
    )
    grouped_contenders = [ours.make_lm_by_contender("polars")]
    yield from _iter_workloads(
        ROW_COUNTS,
        "lm_by",
        lambda row_count, directory: data.make_grouped_data(row_count),
        Model(formula, by="g"),
        grouped_contenders,
        [POLARS_DS, FEREG],
    )


def _iter_method_workloads() -> Iterator[Workload]:
    for name, call in (CALLS | LEAVE_ONE_OUT_CALLS).items():
        if name in LEAVE_ONE_OUT_CALLS:
            row_counts = (SMALL_ROW_COUNT,)
        elif call.has_large_variant:
            row_counts = ROW_COUNTS
        else:
            row_counts = (SMALL_ROW_COUNT, MEDIUM_ROW_COUNT)
        our_contender = ours.make_post_fit_contender("pandas", call.ours, call.extract_outputs)
        peers = [make_statsmodels_post_fit_contender(call.statsmodels, call.extract_outputs)]
        if call.fereg:
            peers.append(make_fereg_post_fit_contender(call.fereg, call.extract_outputs))
        yield from _iter_workloads(
            row_counts, name, make_numeric_factory(2), Model(make_linear_formula(2)), [our_contender], peers
        )
    for name, is_prediction in (("sklearn-fit", False), ("sklearn-predict", True)):
        our_contender = matrix.make_estimator_contender("C-order array", "betahat.sklearn", is_prediction=is_prediction)
        peers = [INTELEX, SKLEARN]
        if is_prediction:
            peers = [matrix.make_estimator_contender("scikit-learn", "sklearn.linear_model", is_prediction=True)]
        yield from _iter_workloads(ROW_COUNTS, name, make_numeric_factory(3), Model(""), [our_contender], peers)


def _iter_descriptive_workloads() -> Iterator[Workload]:
    dummies: tuple[Any, Any] = (lambda bh, frame: bh.dummies(frame, ["brand"])), (lambda frame: {})
    for name, make_data, call, peers in (
        ("skim", make_numeric_factory(2), SKIM, [frames.POLARS_DESCRIBE, frames.PANDAS_DESCRIBE]),
        ("cor", make_numeric_factory(2), COR, [frames.NUMPY_CORR, frames.PANDAS_CORR]),
        ("dummies", make_juice_data, dummies, [frames.POLARS_DUMMIES, frames.PANDAS_DUMMIES]),
    ):
        our_contenders = [ours.make_frame_contender(input_kind, *call) for input_kind in ("pandas", "polars")]
        yield from _iter_workloads(ROW_COUNTS, name, make_data, Model(""), our_contenders, peers)


def _make_seaborn_contender(draw: Callable[[Any, Any], Any]) -> Contender:
    return frames.make_frame_contender(
        "seaborn",
        Data.to_pandas,
        lambda frame: render_png(draw(import_module("seaborn"), frame).figure),
        requirements=("seaborn",),
    )


def _draw_statsmodels_mosaic(frame: Any) -> None:
    render_png(import_module("statsmodels.graphics.mosaicplot").mosaic(frame, ["ad", "brand"])[0])


def _iter_plot_workloads() -> Iterator[Workload]:
    plots: dict[str, tuple[Callable[[Any, Any], Any], Contender]] = {
        "histogram": (
            lambda bh, frame: render_png(bh.plot.histogram(frame, "log(price)", by="brand")),
            _make_seaborn_contender(
                lambda sns, frame: sns.displot(frame, x=np.log(frame["price"]), col="brand", bins=30)
            ),
        ),
        "scatter": (
            lambda bh, frame: render_png(bh.plot.scatter(frame, "sales ~ price", by="brand")),
            _make_seaborn_contender(lambda sns, frame: sns.lmplot(frame, x="price", y="sales", hue="brand", ci=None)),
        ),
        "mosaic": (
            lambda bh, frame: render_png(bh.plot.mosaic(frame, "ad", by="brand")),
            frames.make_frame_contender(
                "statsmodels", Data.to_pandas, _draw_statsmodels_mosaic, requirements=STATSMODELS.requirements
            ),
        ),
    }
    for name, (call, peer) in plots.items():
        yield from _iter_workloads(
            (SMALL_ROW_COUNT, MEDIUM_ROW_COUNT),
            name,
            make_juice_data,
            Model(""),
            [ours.make_frame_contender("pandas", call)],
            [peer],
        )


WORKLOADS = [
    *_iter_input_workloads(),
    *_iter_shape_workloads(),
    *_iter_option_workloads(),
    *_iter_method_workloads(),
    *_iter_descriptive_workloads(),
    *_iter_plot_workloads(),
]
