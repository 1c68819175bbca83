"""Runs one contender in a separate process, which reports time and memory on request and is killed on timeout."""

import ctypes
import gc
import multiprocessing
import os
import re
import signal
import tempfile
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from multiprocessing.connection import Connection
from pathlib import Path

from threadpoolctl import threadpool_limits

from bench.spec import Run, Timer

THREAD_VARIABLES = ("BETAHAT_NUM_THREADS", "POLARS_MAX_THREADS", "RAYON_NUM_THREADS", "OMP_NUM_THREADS")
SETUP_TIMEOUT = 180


class WorkerError(Exception):
    """The contender raised an error or its process exited."""


class Worker:
    """Forked, so that every contender sees the same data without a copy or a second round of imports."""

    def __init__(self, prepare: Callable[[], Timer], thread_count: int, temporary_directory: Path) -> None:
        self._pipe, child_end = multiprocessing.Pipe()
        arguments = (child_end, self._pipe, prepare, thread_count, temporary_directory)
        self._process = multiprocessing.get_context("fork").Process(target=_serve_requests, args=arguments)
        self._process.start()
        child_end.close()

    def wait_until_ready(self) -> None:
        try:
            self._receive_run(SETUP_TIMEOUT)
        except TimeoutError:
            raise WorkerError(f"not ready after {SETUP_TIMEOUT} s") from None

    def run(self, timeout: float) -> Run:
        self._pipe.send(None)
        return self._receive_run(timeout)

    def close(self) -> None:
        if self._pipe.closed:
            return
        self._pipe.close()
        assert self._process.pid is not None
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)  # The group includes any R child process.
        self._process.kill()
        self._process.join()

    def _receive_run(self, timeout: float) -> Run:
        if not self._pipe.poll(timeout):
            raise TimeoutError
        try:
            message = self._pipe.recv()
        except (EOFError, ConnectionError):
            raise WorkerError("its process exited, perhaps out of memory") from None
        if isinstance(message, str):
            raise WorkerError(message)
        return message


def _serve_requests(
    pipe: Connection, parent_end: Connection, prepare: Callable[[], Timer], thread_count: int, temporary_directory: Path
) -> None:
    parent_end.close()
    os.setpgid(0, 0)
    gc.freeze()  # The collector would otherwise traverse, and so copy, every inherited object.
    warnings.simplefilter("ignore")
    tempfile.tempdir = str(temporary_directory)
    if thread_count != len(os.sched_getaffinity(0)):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:thread_count])
        threadpool_limits(thread_count)
    os.environ.update(dict.fromkeys(THREAD_VARIABLES, str(thread_count)))
    try:
        timer = prepare()
        baseline_rss = _reset_peak_memory()
        _wait_until_idle()
        pipe.send(Run(0))
        while True:
            pipe.recv()
            run = timer()
            _wait_until_idle()
            pipe.send(replace(run, memory=run.memory or _read_status_bytes("VmHWM") - baseline_rss))
    except (EOFError, ConnectionError):
        return
    except Exception as error:
        pipe.send(f"{type(error).__name__}: {' '.join(str(error).split())[:200]}")


def _read_status_bytes(key: str) -> int:
    return 1024 * int(re.findall(rf"{key}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def _reset_peak_memory() -> int:
    """Reset the peak RSS and return the current RSS. Freed memory is released first, or its reuse would not count."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    return _read_status_bytes("VmRSS")


def _wait_until_idle() -> None:
    """BLAS and OpenMP threads spin for a while after a call, which would slow the next contender."""
    for _ in range(60):
        cpu_seconds = time.process_time()
        time.sleep(0.005)
        if time.process_time() - cpu_seconds < 0.001:
            return
