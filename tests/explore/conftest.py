import json
from pathlib import Path

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest


@pytest.fixture(scope="session")
def reference():
    return json.loads(Path(__file__).with_name("reference.json").read_text(encoding="utf-8"))


@pytest.fixture(params=[pd.DataFrame, pl.DataFrame, pa.table, dict], ids=["pandas", "polars", "pyarrow", "dict"])
def edge_case_frame(request, reference):
    columns = {
        name: values
        if name in ("flag", "group", "words")
        else [float("nan" if value is None else value) for value in values]
        for name, values in reference["data"].items()
    }
    return request.param(columns)
