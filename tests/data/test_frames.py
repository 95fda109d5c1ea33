"""Whatever holds the rows in Python, names decide and faults are named."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from spikeldl.data import DataWarning, model_features, model_labels, training_data
from spikeldl.data.plain import PlainFeatures
from spikeldl.errors import DataError
from spikeldl.schema import Schema

NAN = np.nan
SCHEMA = Schema(
    ("joy", "fear"), ("mass", "island", "bill"), categories={1: ("Biscoe", "Dream")}, gaps=(1, 2)
)
COLUMNS = {"Bill": [None, 4.5], "note": ["a", "b"], "island": ["Dream", None], "mass": [30, 41]}
EXPECTED = np.float32([[30, 1, NAN], [41, NAN, 4.5]])
HOLDERS = {
    "dict": dict,
    "pandas": pd.DataFrame,
    "pandas with NA": lambda columns: pd.DataFrame(columns).convert_dtypes(),
    "pandas categorical": lambda columns: pd.DataFrame(columns).astype({"island": "category"}),
    "records": lambda columns: pd.DataFrame(columns).to_records(),
    "list of dicts": lambda columns: pd.DataFrame(columns).to_dict("records"),
    "arrow table": pa.table,
    "arrow batch": pa.record_batch,
    "polars": lambda columns: pytest.importorskip("polars").DataFrame(columns),
}


@pytest.mark.parametrize("holder", HOLDERS)
def test_named_columns_are_taken_by_name(holder):
    np.testing.assert_array_equal(model_features(HOLDERS[holder](COLUMNS), SCHEMA, 3), EXPECTED)


@pytest.mark.parametrize(
    "row",
    [
        pd.DataFrame(COLUMNS).iloc[0],
        {"island": "dream", "bill": NAN, "mass": 30},
        [30, "Dream", None],
        EXPECTED[0],
        pd.DataFrame(EXPECTED[:1], columns=SCHEMA.feature_names),
    ],
)
def test_one_row_may_hold_names_or_codes(row):
    np.testing.assert_array_equal(model_features(row, SCHEMA, 3), EXPECTED[:1])


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ([[1, "Dream", 2], [1, "Mars", 2]], r"row 1, column 'island'.*'Mars' is no category"),
        ([[1, 2, 2]], r"row 0, column 'island'.*no category's code"),
        ([[1, 0.5, 2]], "no category's code"),
        ([[NAN, 0, 2]], r"column 'mass'.*no gaps in training"),
        ([[1, 0, np.inf]], r"column 'bill'.*infinite"),
        ({"mass": [1], "island": ["Dream"]}, "no column 'bill'"),
        ({"mass": [1, 2], "island": ["Dream"], "bill": [1]}, "differ in length"),
    ],
)
def test_a_fault_is_named(X, message):
    with pytest.raises(DataError, match=message):
        model_features(X, SCHEMA, 3)


def test_names_that_a_model_cannot_check_give_a_warning():
    with pytest.warns(DataWarning, match="by position"):
        model_features({"b": 1, "a": 2}, Schema.unnamed(2), 2)


def test_frames_give_a_schema_for_training():
    X = pd.DataFrame({"mass": [1, 2, 3, 4], "island": ["b", "a", "a", "b"], "bill": [1, None] * 2})
    D = pd.DataFrame({"joy": [1, 0, 0.5, None], "fear": [0, 1, 0.5, None]})
    rows, _, schema = training_data(X, D)
    np.testing.assert_array_equal(rows[:2], [[1, 1, 1], [2, 0, NAN]])
    assert schema == Schema(("joy", "fear"), tuple(X), categories={1: ("a", "b")}, gaps=(2,))
    again = training_data(X.iloc[:, ::-1], D.iloc[:, ::-1], schema)
    np.testing.assert_array_equal(again[0], rows)
    np.testing.assert_array_equal(again[1], D)
    with pytest.raises(DataError, match=r"column 'island'.*Leave it out"):
        training_data(X.assign(island=list("abcd")), D)


def test_labels_are_put_in_the_models_order():
    found = model_labels(pd.DataFrame({"fear": [0.25], "joy": [0.75]}), SCHEMA)
    assert found.tolist() == [[0.75, 0.25]]
    classes = Schema(("cat", "dog"), task="classes")
    assert model_labels(pd.Series(["dog", "cat"]), classes).tolist() == [[0, 1], [1, 0]]
    with pytest.raises(DataError, match="'cow' is no class"):
        model_labels(["cow"], classes)


def test_plain_features_are_fitted_on_the_training_rows_alone():
    plain = PlainFeatures.fit(np.float32([[0, 0, 1], [0, 0, 3], [0, 0, NAN]]), SCHEMA)
    assert plain.transform(EXPECTED).tolist() == [[30, 2, 0, 1, 0, 1], [41, 4.5, 0, 0, 1, 0]]
