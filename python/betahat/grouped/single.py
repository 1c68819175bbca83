"""The fit of one group on its own, by the passes of `lm`."""

from dataclasses import replace

from betahat.design.levels import build_design, infer_variables
from betahat.errors import BetahatError, InsufficientDataError
from betahat.estimation.least_squares import fit_least_squares
from betahat.estimation.sample import EstimationSample
from betahat.execution.dataset import Dataset
from betahat.execution.learning import create_dataset
from betahat.fitting import FitArguments
from betahat.grouped.pooled import PooledModel
from betahat.grouped.results import GroupResults
from betahat.inference.covariance.estimator import MeatResult, SandwichEstimator
from betahat.inference.fit_result import FitResult
from betahat.sources.base import Source
from betahat.sources.ids import Keys, format_levels


def fit_single_group(arguments: FitArguments, pooled: PooledModel, source: Source) -> FitResult:
    """`source` has the group's rows. Warnings are left to the caller, which gives one for all the groups."""
    specification = arguments.specification
    estimator = arguments.estimator
    dataset = create_dataset(source, arguments.columns, pooled.shared_state)
    design = build_design(dataset, specification, infer_variables(dataset, specification, pooled.design.variables))
    estimate, plan, statistics = fit_least_squares(dataset, specification, design, arguments.tol)
    if estimate.rank < len(design.slots):
        is_inestimable = estimate.fit.find_inestimable(estimate.options, pooled.find_checked_slots(design))
        inestimable_slots = tuple(slot for slot in estimate.kept_slots if is_inestimable[slot])
        estimate = replace(estimate, inestimable_slots=inestimable_slots)
    sample = EstimationSample(dataset, plan, estimate, statistics)
    try:
        covariance = estimator.compute_covariance(sample)
    except InsufficientDataError as error:
        assert isinstance(estimator, SandwichEstimator)
        undefined_meat = MeatResult(None, f"not available. {error}", 1 if estimator.required_ids else None)
        covariance = estimator.build_covariance(estimate, undefined_meat, estimate)
    return FitResult(estimate, covariance, sample)


def format_key(key: Keys) -> str:
    return ", ".join(format_levels(column)[0] for column in key)


def add_group_to_error(error: BetahatError, key: Keys) -> BetahatError:
    return type(error)(f"In the group {format_key(key)}: {error}")


def summarize_single_group(arguments: FitArguments, pooled: PooledModel, key: Keys, source: Source) -> GroupResults:
    """NaN if the group's rows are too few for the model. Any other error names the group."""
    try:
        try:
            return GroupResults.from_fit(key, fit_single_group(arguments, pooled, source))
        except InsufficientDataError:
            statistics = pooled.count_rows(Dataset(source, arguments.columns, pooled.design.transform_state))
            return GroupResults.without_fits(key, statistics.used_count)
    except BetahatError as error:
        raise add_group_to_error(error, key) from None
