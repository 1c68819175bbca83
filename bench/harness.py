"""Run one workload: warm up, check that the outputs agree, then alternate the contenders."""

import importlib
import importlib.util
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from bench.data import Data
from bench.peers import r
from bench.probes import BARE_READ
from bench.report import ResultRow
from bench.spec import Contender, Model, Outputs, Run, Timer, Workload
from bench.worker import Worker, WorkerError

ROUND_COUNT = 3
MAX_CALLS_PER_ROUND = 4
# A contender whose calls total more than this is excluded from later rounds.
MAX_TOTAL_SECONDS = 2.0
# A call that takes longer than this is not repeated.
MAX_REPEATED_CALL_SECONDS = 10.0
# Added to each timeout, for extracting the outputs.
GRACE_SECONDS = 1.0
# For betahat and the baselines, the timeout only detects a hang.
HANG_TIMEOUT = 600.0
WARM_UP_ROW_COUNT = 3000
# Slow to import and safe to fork, so they are imported once for all workloads.
PRELOADED_MODULES = ("statsmodels.formula.api", "pyfixest", "sklearn.linear_model", "seaborn")


@dataclass(frozen=True)
class Options:
    scale: float
    only_betahat: bool
    all_peers: bool
    thread_count: int


@dataclass
class ContenderState:
    """A contender's progress through the rounds."""

    contender: Contender
    timeout: float
    worker: Worker | None = None
    runs: list[Run] = field(default_factory=list)
    error_message: str | None = None
    has_timed_out: bool = False

    @property
    def seconds(self) -> float | None:
        return self.timeout if self.has_timed_out else min((run.seconds for run in self.runs), default=None)

    def run_round(self) -> None:
        """Repeat the call consecutively until its time stops decreasing.

        An idle process releases its memory, and page faults on new memory can make the next call ten times slower.
        """
        if self.worker is None:
            return
        try:
            previous_seconds = np.inf
            for _ in range(MAX_CALLS_PER_ROUND):
                run = self.worker.run(self.timeout + GRACE_SECONDS)
                self.runs.append(run)
                if run.seconds > min(MAX_REPEATED_CALL_SECONDS, 0.7 * previous_seconds):
                    break
                previous_seconds = run.seconds
        except TimeoutError:
            self.has_timed_out = not self.runs
            self.stop_worker()
        except WorkerError as error:
            self.error_message = f"failed: {error}"
        if self.error_message or sum(run.seconds for run in self.runs) > MAX_TOTAL_SECONDS:
            self.stop_worker()

    def stop_worker(self) -> None:
        if self.worker:
            self.worker.close()
        self.worker = None


def _is_r_requirement(requirement: str) -> bool:
    return requirement.partition(":")[0] == "R"


def is_installed(requirement: str) -> bool:
    if _is_r_requirement(requirement):
        return r.is_installed(requirement.partition(":")[2] or "stats")
    return importlib.util.find_spec(requirement.partition(".")[0]) is not None


def compute_relative_difference(our_outputs: Outputs, peer_outputs: Outputs) -> float:
    """Return the maximum difference over the outputs that both report, each relative to its largest magnitude."""
    max_difference = 0.0
    for key in our_outputs.keys() & peer_outputs.keys():
        actual, expected = our_outputs[key], peer_outputs[key]
        is_finite = np.isfinite(actual)
        if (
            actual.shape != expected.shape
            or not np.array_equal(is_finite, np.isfinite(expected))
            or not is_finite.any()
        ):
            return np.inf
        max_difference = max(max_difference, np.nanmax(np.abs(actual - expected)) / (np.nanmax(np.abs(expected)) or 1))
    return max_difference


def measure_workload(workload: Workload, options: Options) -> Iterator[ResultRow]:
    row_count = max(round(workload.rows * options.scale), min(workload.rows, 5000))
    thread_count = workload.threads or options.thread_count
    selected_peers = [] if options.only_betahat else list(workload.peers)
    if options.all_peers and not options.only_betahat:
        selected_peers += workload.slow_peers
    ours = [ContenderState(contender, HANG_TIMEOUT) for contender in workload.ours]
    peers = [
        ContenderState(contender, workload.timeout * (6 if options.all_peers else 1)) for contender in selected_peers
    ]
    if workload.baseline:
        peers.append(ContenderState(workload.baseline, HANG_TIMEOUT))
    read_probe = ContenderState(BARE_READ, HANG_TIMEOUT)
    states = [*ours, *peers, read_probe]

    with ExitStack() as stack:
        temporary_directory = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="betahat-bench-")))
        data = workload.make(row_count, Path(tempfile.mkdtemp(dir=temporary_directory)))
        sample = data
        if row_count > 10 * WARM_UP_ROW_COUNT:
            sample = workload.make(WARM_UP_ROW_COUNT, Path(tempfile.mkdtemp(dir=temporary_directory)))
        for state in states:
            stack.callback(state.stop_worker)
            _start_worker(state, workload.model, data, sample, thread_count, temporary_directory)
            state.run_round()
        _check_outputs(ours, peers, workload.tolerance)
        for _ in range(ROUND_COUNT - 1):
            for state in states:
                state.run_round()
        input_bytes = data.nbytes

    peer_seconds = {state.contender.name: state.seconds for state in peers if state.seconds and not state.error_message}
    timed_out_peers = [state.contender.name for state in peers if state.has_timed_out]
    notes = [f"{state.contender.name} {state.error_message}" for state in peers if state.error_message]
    for state in ours:
        yield ResultRow(
            workload=workload.name,
            variant=state.contender.name,
            rows=row_count,
            threads=thread_count,
            seconds=state.seconds if state.runs else None,
            peers=peer_seconds,
            over_cap=timed_out_peers,
            target=workload.target,
            memory=max((run.memory or 0 for run in state.runs), default=None),
            input_bytes=input_bytes,
            read_seconds=read_probe.seconds if input_bytes else None,
            problem=state.error_message or ("failed: timed out" if state.has_timed_out else None),
            notes=notes,
        )


def _start_worker(
    state: ContenderState, model: Model, data: Data, sample: Data, thread_count: int, temporary_directory: Path
) -> None:
    requirements = state.contender.requirements
    missing_requirements = [requirement for requirement in requirements if not is_installed(requirement)]
    if missing_requirements:
        state.error_message = f"skipped: {', '.join(missing_requirements)} is not installed"
        return
    for module in set(requirements) & set(PRELOADED_MODULES):
        importlib.import_module(module)
    state.worker = Worker(
        partial(_prepare_with_warm_up, state.contender, model, data, sample), thread_count, temporary_directory
    )
    try:
        state.worker.wait_until_ready()
    except WorkerError as error:
        state.error_message = f"failed: {error}"
        state.stop_worker()


def _prepare_with_warm_up(contender: Contender, model: Model, data: Data, sample: Data) -> Timer:
    """Call once on `sample`, which excludes imports from the measured memory and from a single-run peer's time."""
    if not any(map(_is_r_requirement, contender.requirements)):  # serve.R does the warm-up for R.
        contender.prepare(sample, model)()
    return contender.prepare(data, model)


def _check_outputs(ours: Sequence[ContenderState], peers: Sequence[ContenderState], tolerance: float) -> None:
    """Fail each of `ours` whose outputs differ from a peer's by more than `tolerance`; either side may be wrong."""
    for state in ours:
        for peer in peers:
            if state.runs and peer.runs:
                difference = compute_relative_difference(state.runs[0].outputs, peer.runs[0].outputs)
                if difference > tolerance:
                    state.error_message = f"failed: differs from {peer.contender.name} by {difference:.1e}"
                    state.stop_worker()
