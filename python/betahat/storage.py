"""Loads saved fits. docs/saved-format.md describes the format."""

import os

from betahat.fit import Fit
from betahat.serialization.document import deserialize_result, load_result


def load(path: str | os.PathLike[str]) -> Fit:
    """Read a fit that `Fit.save` wrote. No code in the file can run.

    Args:
        path: The file.

    Returns:
        A `Fit` that summarizes, tests and predicts as the original does. Results that need the rows of the data raise
        an error.

    Example:
        bh.load("model.json").predict({"x": [1, 2]})
    """
    return Fit(load_result(path))


def loads(content: bytes, name: str = "The pickled fit") -> Fit:
    """Read a fit from the bytes of a saved file. `name` is the subject of error messages.

    Every pickle of a `Fit` refers to this function, so its module, name and signature must not change.
    """
    return Fit(deserialize_result(content, name))
