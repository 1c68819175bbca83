"""Fits every group of data that is not in memory, with the driver for its kind of source.

Entire groups are gathered in partitions that fit in memory, through a temporary file or by a Dask shuffle.
"""

from collections.abc import Sequence

from betahat.execution.dataset import Dataset
from betahat.fitting import FitArguments
from betahat.formula.syntax import Name, Node, collect_column_names
from betahat.grouped.dask_shuffle import fit_shuffled_groups
from betahat.grouped.partitioning import Grouper, StreamedFits
from betahat.grouped.spill_driver import fit_spilled_groups
from betahat.sources.partitions import DaskSource
from betahat.sources.stream import StreamSource


def fit_streamed_groups(arguments: FitArguments, by: Sequence[Node], dataset: Dataset) -> StreamedFits:
    specification = arguments.specification
    # Transforms in `by` must be learned before the state is frozen.
    dataset.get_schema_compiler().get_ids(by)
    id_nodes = [*by, *(node for key in specification.grouping_keys for node in key)]
    # Any expression other than a bare name may convert its columns to a factor.
    expressions = [node for node in specification.nodes if not isinstance(node, Name)]
    id_columns = frozenset(collect_column_names([*id_nodes, *expressions]))
    grouper = Grouper(by, arguments.columns, dataset.transform_state.freeze(), id_columns)
    source = arguments.source
    if isinstance(source, DaskSource):
        return fit_shuffled_groups(arguments, source, dataset, grouper)
    assert isinstance(source, StreamSource)
    return fit_spilled_groups(arguments, source, dataset, grouper)
