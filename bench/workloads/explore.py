"""Plots and descriptive statistics of large data."""

import io
from typing import Any

from bench import ours
from bench.data import Data
from bench.peers import frames
from bench.spec import Contender, Model, Target, Timer, Workload, wrap_values
from bench.workloads.common import MILLION, make_linear_formula, make_numeric_factory

# Each pair is the timed call and the function that extracts its outputs.
SKIM = (lambda bh, frame: bh.skim(frame)), (lambda skim: wrap_values(skim.numeric["mean"]))
COR = (lambda bh, frame: bh.cor(frame)), (lambda cor: wrap_values(cor.r))


def render_png(figure: Any) -> None:
    import matplotlib.pyplot as plt

    figure.savefig(io.BytesIO(), format="png", dpi=100)
    plt.close(figure)


_PLOT = ours.make_post_fit_contender("pandas", lambda fit, frame: render_png(fit.plot()))


def _prepare_small_plot(data: Data, model: Model) -> Timer:
    return _PLOT.prepare(data.head(1000), model)


WORKLOADS = [
    Workload(
        "plot",
        make_numeric_factory(10),
        10 * MILLION,
        Model(make_linear_formula(10)),
        ours=[_PLOT],
        baseline=Contender("1,000 rows", _prepare_small_plot),
        target=Target(cost=10),
    ),
    *(
        Workload(
            name,
            make_numeric_factory(9),
            10 * MILLION,
            Model(""),
            ours=[ours.make_frame_contender(input_kind, *call) for input_kind in ("pandas", "polars")],
            peers=[peer],
            target=Target(3),
        )
        for name, call, peer in (("skim", SKIM, frames.PANDAS_DESCRIBE), ("cor", COR, frames.PANDAS_CORR))
    ),
]
