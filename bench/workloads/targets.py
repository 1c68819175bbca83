"""The headline workloads, each with its required and its desired speed-up."""

from pathlib import Path

from bench import data, ours
from bench.data import Data
from bench.peers import matrix, r
from bench.peers.fereg import FEREG
from bench.peers.formula import PYFIXEST, PYFIXEST_LSMR, STATSMODELS
from bench.peers.matrix import DUCKDB, INTELEX, LSTSQ, NUMPY_C, NUMPY_F, POLARS_DS, SKLEARN
from bench.spec import Contender, Model, Target, Workload
from bench.workloads.common import JUICE_FORMULA, MILLION, make_juice_data, make_linear_formula, make_numeric_factory

FRAME_CONTENDERS = (ours.make_lm_contender("pandas"), ours.make_lm_contender("polars"))
EFFECTS = ("worker", "firm", "year")
ORDERS = ("sorted", "shuffled")
# Iterative peers stop near the sixth digit, and count the absorbed degrees of freedom a little differently.
PANEL_TOLERANCE = 1e-3


def _apply_row_order(table: Data, order: str) -> Data:
    return data.shuffle_rows(table) if order == "shuffled" else table


def make_panel_model(effect_count: int) -> Model:
    return Model(f"{make_linear_formula(5)} | {' + '.join(EFFECTS[:effect_count])}", cluster=("worker",))


def _make_dense_workload(
    name: str, row_count: int, column_count: int, target: Target, fast_peers: tuple[Contender, ...]
) -> Workload:
    other_peers = [peer for peer in (POLARS_DS, INTELEX, NUMPY_C, NUMPY_F) if peer not in fast_peers]
    return Workload(
        name,
        make_numeric_factory(column_count),
        row_count,
        Model(make_linear_formula(column_count)),
        ours=(*FRAME_CONTENDERS, ours.make_lm_fit_contender("C")),
        peers=(*fast_peers, FEREG),
        slow_peers=(*other_peers, SKLEARN, LSTSQ, matrix.make_statsmodels_array_contender("qr"), r.FIXEST, r.LM),
        target=target,
    )


def _make_panel_workload(name: str, kind: str, effect_count: int, order: str) -> Workload:
    is_easy = kind == "random"
    return Workload(
        f"{name}-{order}",
        lambda row_count, directory: _apply_row_order(data.make_panel_data(row_count, kind), order),
        2 * MILLION,
        make_panel_model(effect_count),
        ours=(ours.make_lm_contender("pandas"),),
        peers=(FEREG, r.FIXEST if is_easy else PYFIXEST_LSMR),
        slow_peers=(PYFIXEST, PYFIXEST_LSMR) if is_easy else (r.FIXEST,),
        target=Target(2, 4),
        tolerance=PANEL_TOLERANCE,
    )


def _make_grouped_workload(order: str) -> Workload:
    return Workload(
        f"groups-{order}",
        lambda row_count, directory: _apply_row_order(data.make_grouped_data(row_count), order),
        5 * MILLION,
        Model(make_linear_formula(3), by="g"),
        ours=(ours.make_lm_by_contender("pandas"), ours.make_lm_by_contender("polars")),
        peers=(POLARS_DS, FEREG),
        target=Target(8, 15),
    )


def _make_clustered_data(row_count: int, directory: Path) -> Data:
    return data.add_ids(data.make_numeric_data(row_count, 10), {"g": min(10_000, row_count // 10)})


WORKLOADS = [
    _make_dense_workload("tall", 10 * MILLION, 10, Target(3, 6, megabytes=32), (POLARS_DS, INTELEX, NUMPY_F)),
    _make_dense_workload("medium", MILLION, 100, Target(2, 2.7), (NUMPY_C, NUMPY_F, INTELEX)),
    _make_dense_workload("wide", 100_000, 1000, Target(1.05, 1.25), (NUMPY_C, NUMPY_F)),
    Workload(
        "formula",
        make_juice_data,
        10 * MILLION,
        Model(JUICE_FORMULA),
        ours=FRAME_CONTENDERS,
        peers=(FEREG, r.FIXEST),
        slow_peers=(PYFIXEST, r.LM, STATSMODELS),
        target=Target(25, 50),
    ),
    Workload(
        "small",
        make_juice_data,
        100,
        Model(JUICE_FORMULA),
        ours=(ours.make_summary_contender("pandas"),),
        peers=(r.LM, FEREG, STATSMODELS),
        slow_peers=(r.FIXEST, PYFIXEST),
        target=Target(3, 6),
    ),
    Workload(
        "robust",
        make_numeric_factory(10),
        10 * MILLION,
        Model(make_linear_formula(10), vcov="HC3"),
        ours=(ours.make_lm_contender("pandas"),),
        peers=(FEREG, POLARS_DS),
        slow_peers=(PYFIXEST, STATSMODELS),
        target=Target(15, 25),
    ),
    Workload(
        "clustered",
        _make_clustered_data,
        10 * MILLION,
        Model(make_linear_formula(10), cluster=("g",)),
        ours=(ours.make_lm_contender("pandas"),),
        peers=(FEREG, r.FIXEST),
        slow_peers=(PYFIXEST, STATSMODELS),
        target=Target(15, 25),
    ),
    *(
        _make_panel_workload(f"panel-easy-{effect_count}", "random", effect_count, order)
        for effect_count in (1, 2, 3)
        for order in ORDERS
    ),
    *(_make_panel_workload(f"panel-hard-{kind}", kind, 3, order) for kind in ("modulo", "local") for order in ORDERS),
    *map(_make_grouped_workload, ORDERS),
    Workload(
        "parquet",
        lambda row_count, directory: data.write_files(data.make_numeric_data(row_count, 10), directory),
        10 * MILLION,
        Model(make_linear_formula(10)),
        ours=(ours.make_lm_contender("path"),),
        peers=(DUCKDB, POLARS_DS),
        target=Target(1.5, 3, megabytes=500),
    ),
    Workload(
        "ill-conditioned",
        lambda row_count, directory: data.make_ill_conditioned_data(row_count, 10),
        10 * MILLION,
        Model(make_linear_formula(10)),
        ours=(ours.make_lm_contender("pandas"),),
        # fereg, and the QR method of statsmodels, keep only three digits on this design.
        peers=(matrix.make_statsmodels_array_contender("pinv"),),
        slow_peers=(r.LM,),
        target=Target(15, 30),
        tolerance=1e-5,
    ),
]
