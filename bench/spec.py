"""Workload definitions and the timing of a single call."""

import gc
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from bench.data import Data

# A call faster than this is repeated for this duration, because a single measurement of it is mostly noise.
BATCH_SECONDS = 0.02
# Only this many leading values of a result are compared, which bounds the data sent between processes.
MAX_COMPARED_VALUES = 2000

Outputs = Mapping[str, Any]


@dataclass(frozen=True)
class Model:
    """One regression, in a form that every contender can translate to its API."""

    formula: str
    weights: str | None = None
    vcov: str = "iid"
    cluster: tuple[str, ...] = ()
    lag: int | None = None
    by: str | None = None


@dataclass(frozen=True)
class Run:
    """One timing. `seconds` is the median of a batch if the call is faster than `BATCH_SECONDS`."""

    seconds: float
    outputs: Outputs = field(default_factory=dict)
    memory: int | None = None


Timer = Callable[[], Run]


@dataclass(frozen=True)
class Contender:
    """`prepare` runs untimed in the contender's process. `requirements` lists modules, or "R" and "R:package"."""

    name: str
    prepare: Callable[[Data, Model], Timer]
    requirements: tuple[str, ...] = ()


@dataclass(frozen=True)
class Target:
    """Performance limits. The field names are keys of the JSON output.

    `must` and `aim` are the required and the desired speed-up over the fastest peer. `cost` is the maximum multiple of
    the baseline's time, and `input_multiple` the maximum memory as a multiple of the input's size.
    """

    must: float | None = None
    aim: float | None = None
    cost: float | None = None
    seconds: float | None = None
    megabytes: float | None = None
    input_multiple: float | None = None


@dataclass(frozen=True)
class Workload:
    """One data set and model. Each of `ours` is a row of the report, and all of them share the peers' timings."""

    name: str
    make: Callable[[int, Path], Data]
    rows: int
    model: Model
    ours: Sequence[Contender]
    peers: Sequence[Contender] = ()
    slow_peers: Sequence[Contender] = ()
    target: Target = Target()
    baseline: Contender | None = None
    tolerance: float = 1e-7
    timeout: float = 20.0
    threads: int | None = None


def make_timer(
    call: Callable[..., Any],
    extract_outputs: Callable[[Any], Outputs] = lambda result: {},
    setup: Callable[[], Any] | None = None,
) -> Timer:
    """Time `call()`, or `call(setup())` with `setup` untimed, so that no call reuses another call's cached results."""

    def time_call() -> Run:
        durations: list[float] = []
        batch_start = time.perf_counter()
        while not durations or time.perf_counter() - batch_start < BATCH_SECONDS:
            result = None  # Frees the previous result outside the timed region, before the next one is allocated.
            arguments = (setup(),) if setup else ()
            start = time.perf_counter()
            result = call(*arguments)
            durations.append(time.perf_counter() - start)
        outputs = {
            key: np.array(np.ravel(value)[:MAX_COMPARED_VALUES], dtype=float)
            for key, value in extract_outputs(result).items()
        }
        del result, arguments
        gc.collect()
        return Run(statistics.median(durations), outputs)

    return time_call


def sort_estimates(coef: Any, se: Any = None) -> Outputs:
    """Sort the coefficients and standard errors, because the peers order and name their terms differently."""
    arrays = {"coef": coef} if se is None else {"coef": coef, "se": se}
    return {key: np.sort(np.asarray(value, dtype=float), axis=None) for key, value in arrays.items()}


def wrap_values(result: Any) -> Outputs:
    return {"values": np.asarray(result, dtype=float)}
