"""Measurements that are not a plain call: the bare read of the data, and runs in a new interpreter."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from bench.data import Data
from bench.spec import Contender, Model, Run, Timer, make_timer, sort_estimates

CHUNK_BYTES = 1 << 20

IMPORT_SCRIPT = """
import numpy, time
start = time.perf_counter()
import betahat
print(time.perf_counter() - start)
"""

FILE_SCRIPT = """
import json, re, sys, time
import betahat as bh
start = time.perf_counter()
fit = bh.lm(sys.argv[1], sys.argv[2], vcov=sys.argv[3])
coef, se, _ = fit.coef, fit.se, fit.r_squared
seconds = time.perf_counter() - start
peak = 1024 * int(re.findall(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[0])
print(json.dumps([seconds, list(dict(coef).values()), list(dict(se).values()), peak]))
"""


def _run_python(script: str, *arguments: str) -> str:
    process = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True)
    if process.returncode:
        raise RuntimeError(process.stderr[-180:])
    return process.stdout


def _prepare_bare_read(data: Data, model: Model) -> Timer:
    """Each thread reads an equal part of every column or file. A text column counts as its codes."""
    thread_count = len(os.sched_getaffinity(0))
    pool = ThreadPoolExecutor(thread_count)

    def read_file(path: Path, thread_index: int) -> None:
        buffer = bytearray(CHUNK_BYTES)
        with path.open("rb", buffering=0) as file:
            for offset in range(thread_index * CHUNK_BYTES, path.stat().st_size, thread_count * CHUNK_BYTES):
                os.preadv(file.fileno(), [buffer], offset)

    split_columns = [
        np.array_split(column.view(f"u{column.itemsize}"), thread_count) for column in data.columns.values()
    ]

    def read_part(thread_index: int) -> None:
        for path in data.files:
            read_file(path, thread_index)
        for column_parts in split_columns:
            column_parts[thread_index].max(initial=0)  # numpy's integer maximum is SIMD and releases the GIL.

    return make_timer(lambda: list(pool.map(read_part, range(thread_count))))


def _prepare_whole_process(data: Data, model: Model) -> Timer:
    def time_call() -> Run:
        seconds, coef, se, peak_bytes = json.loads(_run_python(FILE_SCRIPT, model.formula, data.path, model.vcov))
        return Run(seconds, sort_estimates(coef, se), peak_bytes)

    return time_call


BARE_READ = Contender("bare read", _prepare_bare_read)
IMPORT = Contender("after numpy", lambda data, model: lambda: Run(float(_run_python(IMPORT_SCRIPT))))
WHOLE_PROCESS = Contender("memory of the whole process", _prepare_whole_process, ("duckdb",))
