"""R's `lm` for Python: fast, accurate least squares on a Rust core."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from betahat._core import VERSION as __version__
from betahat.errors import BetahatError, BetahatWarning, FormulaError
from betahat.fit import Fit
from betahat.fitting import anova, lm, lm_fit
from betahat.inference.covariance.newey_west import NeweyWest, newey_west
from betahat.report.summary import Summary
from betahat.settings import get_threads, set_threads
from betahat.vector import NamedVector

if TYPE_CHECKING:
    from betahat import plot as plot  # Not in __all__, since importing it needs matplotlib.
    from betahat.explore.cor import Correlations, cor
    from betahat.explore.dummies import dummies
    from betahat.explore.skim import Skim, skim
    from betahat.grouped.fits import GroupedFits, lm_by
    from betahat.inference.diagnostics import BreuschPagan, VarianceInflationFactors
    from betahat.inference.hypothesis import HypothesisTest
    from betahat.report.layout import Table
    from betahat.sources.csv_files import CsvSource, csv
    from betahat.sources.parquet_files import ParquetSource, parquet
    from betahat.storage import load
    from betahat.tables import table

_LAZY_MODULES = {
    "Correlations": "betahat.explore.cor",
    "cor": "betahat.explore.cor",
    "dummies": "betahat.explore.dummies",
    "Skim": "betahat.explore.skim",
    "skim": "betahat.explore.skim",
    "GroupedFits": "betahat.grouped.fits",
    "lm_by": "betahat.grouped.fits",
    "BreuschPagan": "betahat.inference.diagnostics",
    "VarianceInflationFactors": "betahat.inference.diagnostics",
    "HypothesisTest": "betahat.inference.hypothesis",
    "plot": "betahat.plot",
    "Table": "betahat.report.layout",
    "CsvSource": "betahat.sources.csv_files",
    "csv": "betahat.sources.csv_files",
    "ParquetSource": "betahat.sources.parquet_files",
    "parquet": "betahat.sources.parquet_files",
    "load": "betahat.storage",
    "table": "betahat.tables",
}
"""For each public name that is imported on first use, its module."""

__all__ = [
    "BetahatError",
    "BetahatWarning",
    "BreuschPagan",
    "Correlations",
    "CsvSource",
    "Fit",
    "FormulaError",
    "GroupedFits",
    "HypothesisTest",
    "NamedVector",
    "NeweyWest",
    "ParquetSource",
    "Skim",
    "Summary",
    "Table",
    "VarianceInflationFactors",
    "__version__",
    "anova",
    "cor",
    "csv",
    "dummies",
    "get_threads",
    "lm",
    "lm_by",
    "lm_fit",
    "load",
    "newey_west",
    "parquet",
    "set_threads",
    "skim",
    "table",
]


def __getattr__(name: str) -> Any:
    if name not in _LAZY_MODULES:
        raise AttributeError(f"module 'betahat' has no attribute {name!r}")
    module = import_module(_LAZY_MODULES[name])
    value = globals()[name] = module if module.__name__ == f"betahat.{name}" else getattr(module, name)
    return value


def __dir__() -> list[str]:
    return __all__
