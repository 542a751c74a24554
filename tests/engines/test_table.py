import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from pymc_npbn.engines.table import as_frame, encode_columns
from pymc_npbn.margins import Ordinal, as_margin

MARGINS = {"a": as_margin(None), "b": Ordinal(["low", "high"], [0.5, 0.5])}


def encoded(rows):
    return np.array(encode_columns(as_frame(rows, list(MARGINS)), MARGINS))


@pytest.mark.parametrize(
    "rows",
    [
        pd.DataFrame({"b": ["high"], "other": ["x"], "a": [0.25]}),
        {"a": [0.25], "b": pd.Categorical(["high"], ["high", "low"])},
        {"b": "high", "a": 0.25},
        pd.Series({"b": "high", "a": 0.25}),
        [{"b": "high", "a": 0.25}],
        [[0.25, "high"]],
        (0.25, "high"),
        pa.table({"b": ["high"], "a": [0.25]}),
    ],
)
def test_every_form_of_a_row(rows):
    np.testing.assert_array_equal(encoded(rows), [[0.25], [1]])


@pytest.mark.parametrize("dtype", ["Float64", "Int64", "boolean", object, "float32[pyarrow]"])
@pytest.mark.parametrize("repeats", [1, 10_000])
def test_every_kind_of_blank(dtype, repeats):
    rows = {"a": pd.array([1, None] * repeats, dtype), "b": [None, "low"] * repeats}
    np.testing.assert_array_equal(encoded(rows)[:, :2], [[1, np.nan], [np.nan, 0]])


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ({"a": [0.5]}, "column 'b'.*missing"),
        ({"a": ["much"], "b": ["low"]}, "column 'a'.*much"),
        ({"a": [0.5], "b": ["lo"]}, "column 'b'.*'lo' is not a level"),
        ({"a": pd.to_datetime(["2020-01-01"]), "b": ["low"]}, "column 'a'.*datetime"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "column 'a'.*more than once"),
        (np.zeros((4, 3)), "each of the 2 nodes"),
        ("rows.csv", "rows must be"),
    ],
)
def test_errors_name_the_column(rows, message):
    with pytest.raises((ValueError, TypeError), match=message):
        encoded(rows)
