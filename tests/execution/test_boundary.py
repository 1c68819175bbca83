"""The core's types survive pickling exactly, and cannot be changed."""

import pickle

import numpy as np
import pytest

import betahat as bh
from betahat import _core
from betahat.fit import get_result


def copy_by_pickle(value):
    return pickle.loads(pickle.dumps(value))


@pytest.mark.parametrize("enum", [_core.Precision, _core.RowStatistic, _core.VcovType])
def test_enum_members_pickle(enum):
    members = [getattr(enum, name) for name in dir(enum) if name.isupper()]
    assert len(set(members)) == len(members) > 1
    assert list(map(copy_by_pickle, members)) == members


def test_a_covariance_and_a_model_give_the_same_bits_after_pickling(data):
    fit = bh.lm("y ~ x + z + I(x - z) | firm", data, vcov="HC1")
    result = get_result(fit)
    covariance = copy_by_pickle(result.covariance.core_covariance)
    table = covariance.compute_coefficient_table(result.design.slots, [])
    np.testing.assert_array_equal(table.standard_errors, fit.se)
    assert covariance.fit.solution.aliased_slots == [result.design.slots[-1]]

    model = copy_by_pickle(result.estimate.build_model())
    residuals = result.sample.collect("residuals", lambda plan, _: plan.evaluate(_core.RowStatistic.RESIDUAL, model))
    np.testing.assert_array_equal(residuals, fit.residuals)


def test_group_sums_merge_in_extended_precision_and_are_read_only():
    parts = [_core.GroupSums(np.array([[value, 2.0]]), np.zeros((1, 2))) for value in (1.0, 1e-20)]
    total = copy_by_pickle(_core.GroupSums.merge(parts, np.array([1, 1], np.int32), 2))
    assert total.high.tolist() == [[0, 0], [1, 4]]
    assert total.low.tolist() == [[0, 0], [1e-20, 0]]
    with pytest.raises(ValueError, match="read-only"):
        total.high[0, 0] = 1


def test_inconsistent_arguments_are_errors():
    with pytest.raises(ValueError, match="lower_triangle has size 2; expected 3"):
        _core.SymmetricMatrix(_core.ExtendedVector(np.ones(2)))
    with pytest.raises(ValueError, match='unknown operation "gamma"'):
        _core.Node.apply("gamma", [0])
