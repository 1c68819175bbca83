"""Process-wide settings and limits."""

import os
from numbers import Integral

from betahat import _core
from betahat.errors import BetahatError, validate_choice

MAX_COLUMNS = 5000
"""The maximum number of coefficients in a model."""
MAX_THREADS = 1024
PRECISION = validate_choice(
    "BETAHAT_PRECISION", os.environ.get("BETAHAT_PRECISION") or "auto", ("auto", "double", "extended")
)
"""The initial precision of a fit. "auto" means extended for small problems, where its cost is negligible."""


def set_threads(n: int) -> None:
    """Set the maximum number of threads for all later calls in this process.

    The default is the environment variable `BETAHAT_NUM_THREADS`, or else the number of cores that this process may
    use. Results are the same to the last bit for any number of threads.

    Args:
        n: The maximum number of threads, from 1 to 1024.

    Returns:
        None.

    Example:
        bh.set_threads(4)
    """
    if isinstance(n, bool) or not isinstance(n, Integral) or not 1 <= n <= MAX_THREADS:
        raise BetahatError(f"The number of threads must be an integer from 1 to {MAX_THREADS}, not {n!r}.")
    _core.set_thread_count(int(n))


def get_threads() -> int:
    """Get the maximum number of threads that a call uses.

    Returns:
        The value last passed to `set_threads`, or else the default that is described there.

    Example:
        previous_count = bh.get_threads()
    """
    return _core.get_thread_count()


def _set_threads_from_environment() -> None:
    text = os.environ.get("BETAHAT_NUM_THREADS", "").strip()
    if not text:
        return
    if not text.isdecimal():
        raise BetahatError(f"BETAHAT_NUM_THREADS must be an integer, not {text!r}.")
    set_threads(int(text))


_set_threads_from_environment()
