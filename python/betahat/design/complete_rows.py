"""Which rows are complete: those in which every variable and id of a model is present."""

from functools import partial

from betahat import _core
from betahat.design.specification import GroupingKeys, ModelSpecification
from betahat.errors import InsufficientDataError
from betahat.execution.dataset import Dataset
from betahat.expression.compiler import Compiler
from betahat.expression.plan import Plan, build_plan
from betahat.expression.program_cache import get_or_compile_plan
from betahat.expression.values import Factor, Matrix
from betahat.formula.syntax import Node


def compile_filter(compiler: Compiler, node: Node) -> int:
    """A graph node that is NaN where the expression `node` is missing."""
    value = compiler.compile(node)
    if isinstance(value, Factor):
        return compiler.compile_presence(value)
    return value.nodes[0] if isinstance(value, Matrix) else value.node


def compile_id_filters(compiler: Compiler, keys: GroupingKeys) -> list[int]:
    """Graph nodes that are NaN where a row lacks one of the `keys`."""
    return [compiler.graph.add_array(ids.codes, -1) for ids in map(compiler.get_ids, keys) if ids.has_missing]


def _build_filter_plan(compiler: Compiler, filters: list[int]) -> Plan:
    return build_plan(compiler.graph, compiler.batch, _core.ColumnLayout(filters[:1], (), filters))


def _compile_completeness_plan(specification: ModelSpecification, compiler: Compiler) -> Plan:
    nodes = (*specification.numeric_nodes, *specification.terms.variables)
    filters = [compile_filter(compiler, node) for node in nodes]
    return _build_filter_plan(compiler, filters + compile_id_filters(compiler, specification.grouping_keys))


def build_completeness_plan(compiler: Compiler, specification: ModelSpecification) -> Plan:
    """A plan that only tells which rows are complete."""
    key = specification if specification.is_cacheable else None
    return get_or_compile_plan(compiler, key, partial(_compile_completeness_plan, specification))


def _has_complete_rows(plan: Plan) -> bool:
    with plan as core_plan:
        return core_plan.count_rows().used_count > 0


def make_no_complete_rows_error(dataset: Dataset, specification: ModelSpecification) -> InsufficientDataError:
    compiler = dataset.in_memory_compiler
    if compiler is None:
        return InsufficientDataError(
            "The data has no rows in which every variable is present and the weight is positive."
        )
    if not compiler.batch.row_count:
        return InsufficientDataError("The data has no rows.")
    for node in specification.nodes:
        if not _has_complete_rows(_build_filter_plan(compiler, [compile_filter(compiler, node)])):
            return InsufficientDataError(f"There are no complete rows: {node.text} is missing or NaN in every row.")
    if _has_complete_rows(build_completeness_plan(compiler, specification)):
        return InsufficientDataError("There are no rows to fit: every complete row has a weight of zero.")
    return InsufficientDataError(
        "There are no complete rows: each of them has a missing value in some variable of the model."
    )
