"""A progress bar for long passes, in a terminal or a notebook."""

import importlib.util
import math
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

DELAY = 2.0
"""The duration of an operation, in seconds, after which a bar appears."""
_MAX_IDLE_SECONDS = 0.5
"""Passes that are at most this far apart belong to one operation."""


class _Operation(threading.local):
    """The current thread's sequence of consecutive passes."""

    start_time = 0.0
    end_time = -math.inf
    pass_count = 0


_operation = _Operation()


def is_progress_enabled() -> bool:
    is_notebook = type(sys.stderr).__module__.startswith(("ipykernel", "marimo"))
    is_terminal = hasattr(sys.stderr, "isatty") and sys.stderr.isatty()
    return (is_notebook or is_terminal) and importlib.util.find_spec("tqdm") is not None


@contextmanager
def track_progress(total: int | None, unit: str) -> Iterator[Callable[[int], object]]:
    """Yield a thread-safe function that takes a count of newly completed units."""
    if not is_progress_enabled():
        yield lambda count: None
        return
    from tqdm import tqdm

    now = time.monotonic()
    if now - _operation.end_time > _MAX_IDLE_SECONDS:
        _operation.start_time = now
        _operation.pass_count = 0
    _operation.pass_count += 1
    delay = max(_operation.start_time + DELAY - now, 0)
    title = f"betahat, pass {_operation.pass_count}"
    lock = threading.Lock()
    with tqdm(desc=title, total=total, unit=f" {unit}", unit_scale=unit == "rows", delay=delay, leave=False) as bar:

        def advance_progress(count: int) -> None:
            with lock:
                bar.update(count)

        try:
            yield advance_progress
        finally:
            _operation.end_time = time.monotonic()
