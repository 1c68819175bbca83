"""Infers a design from the data: the kind of each variable, and the levels that occur in complete rows."""

from collections.abc import Sequence
from dataclasses import replace

from betahat.design.columns import BOOLEAN, NUMBER, Variable, assign_columns
from betahat.design.complete_rows import build_completeness_plan, make_no_complete_rows_error
from betahat.design.design import Design
from betahat.design.specification import ModelSpecification
from betahat.errors import BetahatError, FormulaError
from betahat.execution.dataset import Dataset
from betahat.expression.compiler import Compiler
from betahat.expression.levels import ObservedLevels, collect_levels, order_levels
from betahat.expression.program_cache import get_or_build, get_schema
from betahat.expression.values import Factor, Matrix, NumericColumn
from betahat.formula.numeric_text import reject_numeric_text
from betahat.formula.syntax import Name
from betahat.formula.terms import Terms
from betahat.settings import MAX_COLUMNS

LevelsByVariable = dict[int, ObservedLevels]
"""By each factor's index among the variables."""


def compile_factors(compiler: Compiler, specification: ModelSpecification) -> dict[int, Factor]:
    """The factors by their index among the variables. It compiles every expression, so that each learns its state."""
    for node in specification.numeric_nodes:
        compiler.compile_numeric_node(node)
    for key in specification.grouping_keys:
        compiler.get_ids(key)
    values = map(compiler.compile, specification.terms.variables)
    used_variables = specification.terms.used_variables
    return {index: value for index, value in enumerate(values) if isinstance(value, Factor) and index in used_variables}


def _find_batch_levels(compiler: Compiler, specification: ModelSpecification) -> LevelsByVariable:
    factors = compile_factors(compiler, specification)
    codes = list(map(compiler.get_codes, factors.values()))
    with build_completeness_plan(compiler, specification) as core_plan:
        is_present = core_plan.find_present_codes(codes, [len(factor.labels) for factor in factors.values()])
    return dict(zip(factors, map(collect_levels, factors.values(), is_present), strict=True))


def _merge_levels(first: LevelsByVariable, second: LevelsByVariable) -> LevelsByVariable:
    # Past the limit the model is refused, so further levels do not matter.
    return {
        index: levels if len(levels) > MAX_COLUMNS else levels | second.get(index, {})
        for index, levels in (second | first).items()
    }


def find_levels(dataset: Dataset, specification: ModelSpecification) -> LevelsByVariable:
    factors = compile_factors(dataset.get_schema_compiler(), specification)
    if not factors:
        return {}
    nodes = specification.terms.variables
    dataset.source.require_multiple_passes(f"Finding the levels of {nodes[min(factors)].text}")
    levels = dataset.run_pass(lambda compiler: _find_batch_levels(compiler, specification), _merge_levels)
    for index, factor in factors.items():
        if factor.is_plain_text:
            node = nodes[index]
            dataset.source.check_levels(node.name if isinstance(node, Name) else node.text, list(levels[index]))
            reject_numeric_text(node.text, list(levels[index]))
    return levels


def _align_with_pooled(pooled: Variable, observed: ObservedLevels) -> Variable:
    """A factor with the levels `observed` in one group, coded so that its columns mean what those of `pooled` do."""
    if pooled.contrasts != "treatment":
        return pooled
    baseline = pooled.labels[pooled.baseline]
    labels = tuple(label for label in pooled.labels if label in observed or label == baseline)
    return pooled._replace(labels=labels, baseline=labels.index(baseline))


def describe_variables(
    compiler: Compiler, terms: Terms, levels: LevelsByVariable, pooled: Sequence[Variable] = ()
) -> list[Variable]:
    """For the rows of one group, `pooled` has the variables of all the groups together."""
    variables = []
    for index, node in enumerate(terms.variables):
        value = compiler.compile(node)
        if index not in terms.used_variables:
            variables.append(Variable("unused"))
        elif isinstance(value, NumericColumn):
            variables.append(BOOLEAN if value.kind == "boolean" else NUMBER)
        elif isinstance(value, Matrix):
            variables.append(Variable("number", value.suffixes))
        elif pooled and levels[index].keys() <= set(pooled[index].labels):
            variables.append(_align_with_pooled(pooled[index], levels[index]))
        else:
            labels, baseline = order_levels(node.text, value, levels[index])
            variables.append(Variable("factor", labels, value.contrasts, baseline, value.reference is not None))
    return variables


def infer_variables(
    dataset: Dataset, specification: ModelSpecification, pooled: Sequence[Variable] = ()
) -> list[Variable]:
    levels = find_levels(dataset, specification)
    if not all(levels.values()):
        raise make_no_complete_rows_error(dataset, specification)
    return describe_variables(dataset.get_schema_compiler(), specification.terms, levels, pooled)


def _reject_absorbed_regressors(terms: Terms, variables: Sequence[Variable]) -> None:
    """ivreg repeats the exogenous regressors after its bar, where they would be absorbed along with the instruments."""
    for term in terms.terms:
        node = terms.variables[term[0]]
        if len(term) == 1 and variables[term[0]].kind == "number" and (node,) in terms.effects:
            raise FormulaError(
                f"{node.text} is both a regressor and an absorbed effect: what follows the bar is absorbed, and is"
                " not a list of instruments. Remove it from one side. Instruments are written y ~ w | x ~ z, which this"
                " version does not fit."
            )


def build_design(
    dataset: Dataset, specification: ModelSpecification, variables: Sequence[Variable], allow_sparse: bool = True
) -> Design:
    terms = specification.terms
    if terms.effects:
        _reject_absorbed_regressors(terms, variables)
    return Design(
        specification.formula,
        terms,
        dataset.columns,
        tuple(variables),
        dataset.transform_state.freeze(),
        specification.weights,
        *assign_columns(terms, tuple(variables), allow_sparse),
    )


def _infer_uncached_design(dataset: Dataset, specification: ModelSpecification) -> Design:
    variables = infer_variables(dataset, specification)
    for node, variable in zip(specification.terms.variables, variables, strict=True):
        if variable.kind == "factor" and len(variable.labels) == 1:
            raise BetahatError(
                f"{node.text} has only one level, {variable.labels[0]!r}, in the rows that are used. A factor needs two"
                " or more: take it out of the formula."
            )
    return build_design(dataset, specification, variables)


def infer_design(dataset: Dataset, specification: ModelSpecification) -> Design:
    if not specification.is_cacheable:
        return _infer_uncached_design(dataset, specification)

    def infer_cacheable_design() -> Design:
        return replace(_infer_uncached_design(dataset, specification), caches_programs=True)

    compiler = dataset.in_memory_compiler
    if compiler is None:  # Only a pass shows the schema of a stream, but its batches share their programs.
        return infer_cacheable_design()
    schema = get_schema(compiler)
    if schema is None:
        return _infer_uncached_design(dataset, specification)
    is_present = []
    if schema.factor_codes:
        with build_completeness_plan(compiler, specification) as core_plan:
            is_present = core_plan.find_present_codes(schema.factor_codes, schema.level_counts)
    return get_or_build((specification, schema.key, *is_present), infer_cacheable_design)
