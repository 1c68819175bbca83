import narwhals as nw
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import betahat as bh


def test_equals_pandas_for_any_index(data):
    data.index = np.arange(len(data))[::-1] // 2
    original = data.copy()
    expected = pd.concat([data, pd.get_dummies(data[["g", "year"]], columns=["g", "year"], dtype="int8")], axis=1)
    pd.testing.assert_frame_equal(bh.dummies(data, ["g", "year"]), expected)
    pd.testing.assert_frame_equal(data, original)


def test_a_missing_level_is_missing_in_every_indicator(reference, edge_case_frame):
    result = bh.dummies(edge_case_frame, "group")
    assert type(result) is (pd.DataFrame if isinstance(edge_case_frame, dict) else type(edge_case_frame))
    expected = [np.nan if level is None else level == "b" for level in reference["data"]["group"]]
    assert_array_equal(nw.from_native(result)["group_b"].to_numpy(), expected)


def test_drop_first_drops_the_baseline_of_lm(data):
    data["g"] = pd.Categorical(data.g, ["unused", "c", "a", "b"])
    result = bh.dummies(data, "g", drop_first=True)
    assert list(result)[-3:] == ["year", "g_a", "g_b"]
    assert bh.lm("y ~ g_a + g_b", result).coef.values == pytest.approx(bh.lm("y ~ g", data).coef.values)


class Producer:
    def __init__(self, frame):
        self.__arrow_c_stream__ = frame.__arrow_c_stream__


def test_invalid_arguments_are_rejected(data):
    with pytest.raises(bh.BetahatError, match="cannot be added to a Producer"):
        bh.dummies(Producer(data), "g")
    with pytest.raises(bh.BetahatError, match="'g_a' would replace"):
        bh.dummies(data.assign(g_a=1), "g")
    with pytest.raises(bh.BetahatError, match="2,000 distinct values"):
        bh.dummies({"id": np.arange(2000)}, "id")
