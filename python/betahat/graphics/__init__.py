"""Draws figures with matplotlib, from arrays, datasets and fit results. `betahat.plot` is the public interface."""

from importlib.util import find_spec

# This runs before any module of the package imports matplotlib.
if find_spec("matplotlib") is None:
    raise ModuleNotFoundError('Plots need matplotlib: pip install "betahat[plot]"', name="matplotlib")
