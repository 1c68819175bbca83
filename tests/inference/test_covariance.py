"""Robust, clustered and Newey-West covariances against the dense sandwich."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import betahat as bh
from assertions import (
    assert_close,
    assert_close_normwise,
    assert_pvalues_close,
    assert_raises_with,
    assert_same_fit,
    assert_vcov_close,
    assert_warns_with,
    contains_phrase,
    get_summary_notes,
)
from datasets import (
    ILL_CONDITIONED_CASES,
    MODEL,
    build_design_matrix,
    make_ill_conditioned_problem,
    make_sample,
    random_generators,
    regression_problems,
)
from oracles import compute_wald_statistic, mask_negative_variances, solve_least_squares, solve_least_squares_exactly

HC_KINDS = ["HC0", "HC1", "HC2", "HC3"]


@given(regression_problems(), st.integers(0, 9))
def test_robust_covariances_match_numpy(problem, lag):
    expected = solve_least_squares(problem.design, problem.y, problem.weights)
    cases = [(kind, expected.compute_vcov(kind)) for kind in HC_KINDS]
    cases.append((bh.newey_west(lag), expected.compute_newey_west_vcov(lag)))
    for option, vcov in cases:
        assert_vcov_close(bh.lm(problem.formula, problem.columns, weights=problem.weights, vcov=option).vcov, vcov)


@pytest.mark.filterwarnings("ignore::betahat.BetahatWarning")
@given(regression_problems(), random_generators, st.lists(st.integers(3, 60), min_size=1, max_size=3))
def test_clustered_covariances_match_numpy(problem, rng, cluster_counts):
    ids = {
        f"id{index}": rng.permutation(len(problem.y)) % cluster_count
        for index, cluster_count in enumerate(cluster_counts)
    }
    fit = bh.lm(problem.formula, problem.columns | ids, weights=problem.weights, cluster=list(ids))
    solution = solve_least_squares(problem.design, problem.y, problem.weights)
    unmasked_vcov = solution.compute_clustered_vcov(*ids.values())
    assert_close(fit.vcov, mask_negative_variances(unmasked_vcov), scale=np.abs(unmasked_vcov).max())


@pytest.mark.parametrize("name", ILL_CONDITIONED_CASES)
@pytest.mark.parametrize("weights", [None, "w"])
def test_ill_conditioned_sandwiches_match_exact_arithmetic(name, weights):
    formula, columns, X = make_ill_conditioned_problem(name)
    fit = bh.lm(formula, columns, weights=weights)
    exact = solve_least_squares_exactly(X, columns["y"], columns.get(weights))
    for kind in HC_KINDS:
        assert_vcov_close(fit.with_vcov(kind).vcov, exact.compute_vcov(kind))
    assert_vcov_close(fit.with_vcov(cluster="firm").vcov, exact.compute_clustered_vcov(columns["firm"]))
    assert_vcov_close(fit.with_vcov(bh.newey_west(3)).vcov, exact.compute_newey_west_vcov(3))
    assert_close_normwise(fit.cooks_distance, exact.cooks_distance)


@pytest.mark.parametrize("row_count", [200, 30_000])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_an_extreme_outlier_matches_the_leave_one_out_fit(row_count, is_weighted):
    # The outlier's leverage is within 1e-12 of one. Its leave-one-out residual avoids the cancellation in 1 - h.
    rng = np.random.default_rng(0)
    outlier_index = row_count - 1
    x = rng.normal(size=row_count)
    y = rng.normal(size=row_count)
    w = rng.uniform(1, 2, row_count) if is_weighted else np.ones(row_count)
    x[outlier_index] = 1e6 * row_count**0.5
    X = np.column_stack([np.ones(row_count), x])
    columns = {"x": x, "y": y + x, "w": w, "g": np.zeros(row_count)}
    columns["y"][outlier_index] = 0
    leave_one_out = solve_least_squares(X[:outlier_index], columns["y"][:outlier_index], w[:outlier_index])
    exact = solve_least_squares_exactly(X, columns["y"], w)
    deleted_residuals = np.append(
        exact.residuals[:outlier_index] / (1 - exact.leverage[:outlier_index]), -X[outlier_index] @ leave_one_out.coef
    )
    expected = (exact.sensitivity.T * deleted_residuals**2) @ exact.sensitivity
    options = {"weights": "w" if is_weighted else None, "vcov": "HC3"}
    fit = bh.lm("y ~ x", columns, **options)
    assert_vcov_close(fit.vcov, expected)
    assert_close(bh.lm_by("y ~ x", columns, "g", **options).tidy()["std_error"], np.sqrt(np.diag(expected)))
    assert_close(
        fit.cooks_distance[outlier_index],
        w[outlier_index] * deleted_residuals[outlier_index] ** 2 * exact.leverage[outlier_index] / 2 / exact.sigma**2,
    )
    expected_dfbetas = (exact.coef - leave_one_out.coef) / leave_one_out.sigma / np.sqrt(np.diag(exact.bread))
    assert_close(fit.dfbetas[outlier_index], expected_dfbetas)
    assert fit.plot().axes


def test_wald_tests_on_an_ill_conditioned_design_match_the_centered_design():
    formula, columns, _ = make_ill_conditioned_problem("cubic in the year")
    shifted_columns = columns | {"x": columns["x"] - 2000}
    fit = bh.lm(formula, columns, vcov="HC1")
    centered = bh.lm(formula, shifted_columns, vcov="HC1")
    assert_close(fit.f_statistic, centered.f_statistic, 1e-8)
    assert_close(fit.test(["x = 0", "I(x^2) = 0", "I(x^3) = 0"]).statistic, centered.f_statistic, 1e-8)
    assert_close_normwise(
        fit.predict(columns, interval="confidence"), centered.predict(shifted_columns, interval="confidence"), 1e-8
    )


@pytest.mark.parametrize("lag", [1, 300])
def test_newey_west_across_chunks_and_dropped_rows(lag):
    data = make_sample(150_001)
    data.loc[data.index % 11 == 0, "x"] = np.nan
    data.loc[60_000:70_000, "x"] = np.nan
    complete = data.dropna()
    expected = solve_least_squares(build_design_matrix(complete), complete.y, complete.w)
    scores = expected.scores
    kernel = 1 - np.abs(np.arange(-lag, lag + 1)) / (lag + 1)
    smoothed = np.column_stack([np.convolve(column, kernel, "same") for column in scores.T])
    fit = bh.lm(MODEL, data, weights="w", vcov=bh.newey_west(lag))
    assert_vcov_close(fit.vcov, scores.T @ smoothed * expected.nobs / expected.df_resid)


def test_many_clusters():
    data = make_sample(200_000).assign(pair=np.random.default_rng(0).permutation(200_000) // 2 * 1_000_003)
    expected = solve_least_squares(build_design_matrix(data), data.y).compute_clustered_vcov(data.pair)
    assert_vcov_close(bh.lm(MODEL, data, cluster="pair").vcov, expected)


COVARIANCE_CASES = {
    "iid": ({}, 115),
    "HC2": ({"vcov": "HC2"}, 115),
    "Newey-West": ({"vcov": bh.newey_west(4)}, 115),
    "firm": ({"cluster": "firm"}, 14),
    "year": ({"cluster": ["firm", "year"]}, 7),
}


@pytest.mark.parametrize("label", COVARIANCE_CASES)
def test_all_inference_uses_the_chosen_covariance(data, label):
    options, df = COVARIANCE_CASES[label]
    fit = bh.lm("y ~ x + z + g" if df == 115 else "y ~ x + z", data, **options)
    coef = np.asarray(fit.coef)
    se = np.sqrt(np.diag(fit.vcov))
    assert_close(fit.se, se)
    assert_pvalues_close(fit.pvalues, 2 * stats.t.sf(np.abs(coef / se), df))
    assert_close_normwise(fit.confint(), coef[:, None] + np.outer(se, stats.t.ppf([0.025, 0.975], df)))
    f_statistic = compute_wald_statistic(coef[1:], fit.vcov[1:, 1:])
    assert_close(fit.f_statistic, f_statistic)
    assert_pvalues_close(fit.f_pvalue, stats.f.sf(f_statistic, len(coef) - 1, df))
    assert fit.test("x = 2").df_resid == df
    assert contains_phrase(get_summary_notes(fit), label)


@pytest.mark.parametrize("label", COVARIANCE_CASES)
def test_with_vcov_equals_refitting(data, label):
    data.loc[37, ["x", "firm"]] = np.nan
    options = COVARIANCE_CASES[label][0]
    original = bh.lm(MODEL, data, weights="w", cluster="year")
    original_se = np.array(original.se)
    explicit_options = options or {"vcov": "iid"}
    assert_same_fit(original.with_vcov(**explicit_options), bh.lm(MODEL, data, weights="w", **options))
    np.testing.assert_array_equal(np.asarray(original.se), original_se)


@pytest.mark.parametrize("options", [options for options, _ in COVARIANCE_CASES.values()], ids=COVARIANCE_CASES)
def test_an_aliased_column_does_not_affect_inference(data, options):
    fit = bh.lm("y ~ x + I(2 * x) + z", data, **options)
    full_rank_fit = bh.lm("y ~ x + z", data, **options)
    assert_close(fit.se, np.insert(np.asarray(full_rank_fit.se), 2, np.nan))
    assert_close(fit.f_statistic, full_rank_fit.f_statistic)


def test_too_few_clusters_for_a_joint_test(data):
    fit = bh.lm("y ~ x + z + w + year", data, cluster="g")
    assert np.isfinite(np.asarray(fit.se)).all()
    with assert_warns_with("overall F", "positive definite"):
        assert np.isnan([fit.f_statistic, fit.f_pvalue]).all()
    with assert_warns_with("x = 0", "positive definite"):
        assert np.isnan(fit.test(["x = 0", "z = 0", "w = 0"]).pvalue)
    with assert_raises_with("redundant"):
        fit.test(["x = 0", "2*x = 0"])


def test_new_clusters_must_cover_the_estimation_sample(data):
    fit = bh.lm(MODEL, data.assign(firm=data.firm.mask(data.index == 37)))
    with assert_raises_with("firm", "missing"):
        fit.with_vcov(cluster="firm")


@pytest.mark.parametrize(
    ("call", "phrases"),
    [
        (lambda fit: fit.with_vcov("HC4"), ["HC4", "HC3"]),
        (lambda fit: fit.with_vcov(cluster="frim"), ["frim", "firm"]),
        (lambda fit: fit.with_vcov("HC3", cluster="firm"), ["cluster"]),
        (lambda fit: fit.with_vcov(bh.newey_west(-1)), ["lag"]),
        (lambda fit: fit.with_vcov(bh.newey_west(1.5)), ["lag"]),
        (lambda fit: fit.confint(level=95), ["level"]),
    ],
)
def test_invalid_arguments_are_rejected(data, call, phrases):
    fit = bh.lm(MODEL, data)
    with assert_raises_with(*phrases):
        call(fit)


@pytest.mark.parametrize("options", [{"vcov": "HC0"}, {"cluster": "row"}, {"vcov": bh.newey_west(0)}])
def test_a_low_variance_group_keeps_its_se_beside_a_high_variance_group(options):
    row_count = 40_000
    is_noisy = np.arange(row_count) % 3 > 0
    y = np.random.default_rng(2).normal(size=row_count) * np.where(is_noisy, 1e6, 1)
    data = {"y": y, "noisy": is_noisy, "row": np.arange(row_count), "all": np.zeros(row_count)}
    small_sample_factor = 1 if options.get("vcov") == "HC0" else np.sqrt(row_count / (row_count - 2))
    expected = y[~is_noisy].std() / np.sqrt((~is_noisy).sum()) * small_sample_factor
    assert_close(bh.lm("y ~ noisy", data, **options).se[0], expected)
    assert_close(bh.lm_by("y ~ noisy", data, "all", **options).tidy().std_error[0], expected)
