"""Limits other than a speed-up: post-fit calls, memory, scaling and import time; and the largest problems."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from bench import data, ours, probes
from bench.peers import r
from bench.peers.fereg import FEREG
from bench.peers.formula import PYFIXEST, PYFIXEST_LSMR
from bench.peers.matrix import DUCKDB
from bench.spec import Model, Target, Workload
from bench.workloads.common import JUICE_FORMULA, MILLION, make_juice_data, make_linear_formula, make_numeric_factory
from bench.workloads.targets import PANEL_TOLERANCE, make_panel_model

POST_FIT_CALLS: dict[str, Callable[[Any, Any], Any]] = {
    "summary": lambda fit, frame: str(fit.summary()),
    "residuals": lambda fit, frame: fit.residuals,
    "leverage": lambda fit, frame: fit.leverage,
    "cooks_distance": lambda fit, frame: fit.cooks_distance,
    "predict": lambda fit, frame: fit.predict(frame),
}
# Two threads' score sums for 11 columns and a million clusters, doubled to allow for the cluster ids.
MAX_CLUSTER_MEGABYTES = 4 * 11 * 8

LIMIT_WORKLOADS = [
    Workload(
        "after-fit",
        make_numeric_factory(10),
        10 * MILLION,
        Model(make_linear_formula(10)),
        ours=[ours.make_post_fit_contender(name, call) for name, call in POST_FIT_CALLS.items()],
        baseline=replace(ours.make_lm_contender("pandas"), name="the fit"),
        target=Target(cost=3),
    ),
    Workload(
        "memory",
        make_numeric_factory(10),
        10 * MILLION,
        Model(make_linear_formula(10)),
        ours=[
            *map(ours.make_lm_contender, ("pandas", "polars", "pyarrow", "dict")),
            ours.make_lm_fit_contender("C"),
            ours.make_lm_fit_contender("F"),
        ],
        target=Target(megabytes=32),
    ),
    Workload(
        "memory-parquet",
        lambda row_count, directory: data.write_files(
            data.make_numeric_data(row_count // 4, 10), directory, copy_count=4
        ),
        20 * MILLION,
        Model(make_linear_formula(10)),
        ours=[probes.WHOLE_PROCESS],
        target=Target(megabytes=500),
    ),
    Workload(
        "million-clusters",
        lambda row_count, directory: data.add_ids(data.make_numeric_data(row_count, 10), {"g": row_count // 10}),
        10 * MILLION,
        Model(make_linear_formula(10), cluster=("g",)),
        ours=[ours.make_lm_contender("pandas")],
        slow_peers=[FEREG, r.FIXEST, PYFIXEST],
        target=Target(megabytes=MAX_CLUSTER_MEGABYTES),
    ),
    *(
        Workload(
            f"scaling-{name}",
            make_data,
            row_count,
            Model(formula),
            ours=[ours.make_lm_contender("pandas")],
            baseline=ours.make_subsample_contender("pandas"),
            target=Target(cost=11),
        )
        for name, make_data, row_count, formula in (
            ("numeric", make_numeric_factory(10), 40 * MILLION, make_linear_formula(10)),
            ("formula", make_juice_data, 30 * MILLION, JUICE_FORMULA),
        )
    ),
    Workload(
        "import", lambda row_count, directory: data.Data({}), 0, Model(""), [probes.IMPORT], target=Target(seconds=0.05)
    ),
]


def _make_huge_panel_workload(name: str, kind: str) -> Workload:
    return Workload(
        f"huge-panel-{name}",
        lambda row_count, directory: data.make_panel_data(row_count, kind, workers_per_firm=10),
        20 * MILLION,
        make_panel_model(3),
        ours=[ours.make_lm_contender("pandas")],
        peers=[FEREG],
        slow_peers=[r.FIXEST, PYFIXEST_LSMR],
        target=Target(input_multiple=2),
        tolerance=PANEL_TOLERANCE,
        timeout=90,
    )


HUGE_WORKLOADS = [
    _make_huge_panel_workload("easy", "random"),
    _make_huge_panel_workload("hard-modulo", "modulo"),
    _make_huge_panel_workload("hard-local", "local"),
    Workload(
        "huge-parquet",
        lambda row_count, directory: data.write_files(
            data.make_numeric_data(row_count // 20, 10), directory, copy_count=20
        ),
        200 * MILLION,
        Model(make_linear_formula(10), vcov="HC1"),
        ours=[probes.WHOLE_PROCESS],
        slow_peers=[DUCKDB],
        target=Target(megabytes=500),
        timeout=60,
    ),
]
