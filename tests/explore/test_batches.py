"""A batched source gives the same results as the frame in memory."""

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import betahat as bh
from shuffled_source import ShuffledSource


@pytest.fixture
def frame(reference):
    return pd.DataFrame(reference["data"]).astype({"absent": float, "flag": "boolean"})


def test_skim(frame):
    in_memory = bh.skim(frame)
    batched = bh.skim(ShuffledSource(frame))
    for section in ("numeric", "text", "boolean"):
        pd.testing.assert_frame_equal(getattr(batched, section), getattr(in_memory, section), rtol=1e-12)


def test_cor(frame):
    in_memory = bh.cor(frame)
    batched = bh.cor(ShuffledSource(frame))
    assert batched.names == in_memory.names
    assert_allclose(batched.r, in_memory.r, atol=1e-12)


def test_groups_need_the_rows_in_memory(frame):
    with pytest.raises(bh.BetahatError, match="needs the data in memory"):
        bh.skim(ShuffledSource(frame), "group")
