import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spikeldl.data import (
    DataWarning,
    check_distributions,
    check_features,
    load_dataset,
    make_labels,
)
from spikeldl.errors import DataError, SettingError

NAN = np.nan


@pytest.mark.parametrize(
    ("y", "expected"),
    [
        ([[0.33, 0.33, 0.33], [0.5, 0.5, 0]], [[1 / 3] * 3, [0.5, 0.5, 0]]),
        ([[25, 75], [49.5, 49.5]], [[0.25, 0.75], [0.5, 0.5]]),
        ([[1, 3], [10, 0]], [[0.25, 0.75], [1, 0]]),
        ([[24, 72], [52, 52]], [[0.25, 0.75], [0.5, 0.5]]),
        ([[1, 3], [NAN, NAN]], [[0.25, 0.75], [NAN, NAN]]),
        ([[0.2, NAN, 0.3], [NAN] * 3, [0, 1, 0]], [[0.2, NAN, 0.3], [NAN] * 3, [0, 1, 0]]),
        ([[20, NAN, 30], [10, 10, 80]], [[0.2, NAN, 0.3], [0.1, 0.1, 0.8]]),
        ([[-1e-17, 1], [0.5, 0.5]], [[0, 1], [0.5, 0.5]]),
    ],
    ids=[
        "rounded",
        "percent",
        "counts",
        "about 100",
        "unlabelled",
        "incomplete",
        "part percent",
        "speck",
    ],
)
def test_rows_become_distributions(y, expected):
    D, schema = make_labels(y)
    np.testing.assert_allclose(D, expected, rtol=1e-6)  # float32
    assert schema.task == "distribution"


def test_hundreds_of_truncated_labels_are_rescaled():
    exact = np.random.default_rng(0).dirichlet(np.ones(300), 10)
    cut = np.floor(exact * 1000) / 1000
    assert cut.sum(axis=1).max() < 0.9
    np.testing.assert_allclose(make_labels(cut)[0], cut / cut.sum(1, keepdims=True), rtol=1e-6)


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([[0.5, 0.5], [0, 0]], "row 1.*every label is zero"),
        ([[0.5, 0.5], [1.5, -0.5]], "row 1, column 1.*not negative"),
        ([[0.5, 0.5], [0.5, 0.8]], "row 1.*sum to 1.3.*--label-kind counts"),
        ([[3, 1, 2], [4, NAN, 1]], "row 1, column 1.*count is missing"),
        ([[NAN, NAN]], "Every label"),
        ([1, 2, 3], "--label-kind classes or --label-kind ordered"),
        ([250.01, 401.9, 428.0] * 3, "3 numbers that repeat may be classes"),
        (["EU", "NA", "APAC"], "--na class or --na missing"),
        ([*np.linspace(18.1, 80, 30), 999], "row 30.*999 lies far from the other values"),
        ([-9999, -9998, *np.linspace(18.1, 80, 30)], "row 0.*-9999 lies far"),
        (["a", "a"], "nothing to learn"),
        (["1.5", "2.5", "3.5", "4x"], "row 3.*'4x' is not a number"),
    ],
)
def test_wrong_labels_are_named(y, message):
    with pytest.raises(DataError, match=message):
        make_labels(y)


def test_each_question_has_an_answer():
    assert make_labels(["EU", "NA", "APAC"], na="class")[1].label_names == ("APAC", "EU", "NA")
    assert np.isnan(make_labels(["EU", "NA", "APAC"], na="missing")[0][1]).all()
    assert make_labels([*np.linspace(18.1, 80, 30), 999], bins=50)[1].label_values[-1] == 999
    assert make_labels([1.5, 2, 4.5] * 3)[1].task == "ordered"


def test_a_row_without_votes_is_unlabelled():
    with pytest.warns(DataWarning, match="row 1.* has no votes"):
        D, _ = make_labels([[1, 3], [0, 0]])
    np.testing.assert_array_equal(D, [[0.25, 0.75], [NAN, NAN]])


def test_scores_are_divided_by_their_sum_on_request():
    np.testing.assert_allclose(make_labels([[0.5, 1.5]], "counts")[0], [[0.25, 0.75]])


def test_class_names_become_one_hot_rows_and_gaps_stay_unlabelled():
    D, schema = make_labels(["very\xa0sad", "None", None, "very sad ", "", "NA"])
    assert (schema.label_names, schema.task) == (("None", "very sad"), "classes")
    np.testing.assert_array_equal(D, [[0, 1], [1, 0], [NAN] * 2, [0, 1], [NAN] * 2, [NAN] * 2])


def test_classes_that_are_spelt_nearly_alike_are_reported(caplog):
    make_labels(["cat", "Cat.", "dog"])
    assert "'Cat.', 'cat' count as different classes" in caplog.text


def test_numbered_classes_are_sorted_as_numbers():
    D, schema = make_labels(pd.Series([10, 2, None, 1]), "classes")
    assert schema.label_names == ("1", "2", "10")
    np.testing.assert_array_equal(D[[0, 1, 3]], np.eye(3)[::-1])


def test_an_age_becomes_a_gaussian_around_it():
    D, schema = make_labels([0, 50, 100, NAN], bins=101, spread=2)
    bell = np.exp(-((np.arange(101) - 50) ** 2) / 8)
    np.testing.assert_allclose(D[1], bell / bell.sum(), atol=1e-6)
    assert schema.label_values == tuple(range(101))
    assert np.isnan(D[3]).all()


def test_ratings_get_one_label_each():
    assert make_labels([1, 5, 2], "ordered")[1].label_names == ("1", "2", "3", "4", "5")


def test_a_wide_range_of_ages_gets_whole_labels():
    assert make_labels([16, 77], "ordered")[1].label_values == tuple(range(16, 81, 4))


@given(
    st.lists(st.integers(-9000, 9000), min_size=2, max_size=20, unique=True),
    st.integers(2, 60),
    st.none() | st.floats(0, 500),
)
def test_the_expected_value_of_a_spread_is_the_value_itself(tenths, bins, spread):
    values = np.array(tenths) / 10
    D, schema = make_labels(values, bins=bins, spread=spread)
    # The centres come from a table, which is interpolated.
    np.testing.assert_allclose(D @ schema.label_values, values, atol=1e-4 * np.ptp(values))
    np.testing.assert_allclose(D.sum(axis=1), 1, rtol=1e-5)
    assert len(set(schema.label_names)) == bins


@pytest.mark.parametrize("options", [{"bins": 1}, {"spread": -1}, {"kind": "classes", "bins": 3}])
def test_impossible_settings_are_refused(options):
    with pytest.raises(SettingError):
        make_labels([1, 2, 3], **options)


VOTES = "clip,user_id,length,vote\nb,1,2.5,5\na,1,1.5,1\nb,2,2.5,5\nb,3,2.5,2\nb,4,2.5,\nc,1,9,\n"


def test_votes_are_pooled_by_item(tmp_path):
    (tmp_path / "votes.csv").write_text(VOTES)
    dataset = load_dataset(tmp_path / "votes.csv", "vote", votes_by="clip")
    np.testing.assert_array_equal(dataset.X, [[2.5], [1.5], [9]])
    np.testing.assert_allclose(dataset.D, [[0, 1 / 3, 2 / 3], [1, 0, 0], [NAN] * 3])
    assert (dataset.schema.label_names, dataset.schema.task) == (("1", "2", "5"), "distribution")

    rated = load_dataset(tmp_path / "votes.csv", "vote", votes_by="clip", label_kind="ordered")
    np.testing.assert_allclose(rated.D[0], [0, 1 / 3, 0, 0, 2 / 3])


def test_votes_on_one_item_must_share_its_features(tmp_path):
    (tmp_path / "votes.csv").write_text(VOTES.replace("3,2.5", "3,2.6"))
    with pytest.raises(DataError, match=r"row 5, column 'length'.*row 2"):
        load_dataset(tmp_path / "votes.csv", "vote", votes_by="clip")


def test_empty_labels_and_an_unused_label_are_kept_and_reported(tmp_path, caplog):
    caplog.set_level("INFO")
    (tmp_path / "a.csv").write_text("x,a,b,c\n1,0.5,0.5,0\n2,,,\n3,0.25,,0\n")
    dataset = load_dataset(tmp_path / "a.csv", "a:c")
    np.testing.assert_array_equal(dataset.D, [[0.5, 0.5, 0], [NAN] * 3, [0.25, NAN, 0]])
    for note in ("1 of 3 rows have no labels", "unknown, not 0", "'c' is never above zero"):
        assert note in caplog.text


def test_a_data_frame_is_matched_by_name():
    frame = pd.DataFrame({"id": ["a"], "Skin Temp": [2.0], "heartRate": [1]})
    np.testing.assert_array_equal(check_features(frame, 2, ["heart_rate", "skin_temp"]), [[1, 2]])


@pytest.mark.parametrize(
    ("X", "message"),
    [([[1, 2], [3]], "differ in length"), ([[1, "x"]], "row 0, column 1"), ([[1]], "takes 2")],
)
def test_wrong_features_are_named(X, message):
    with pytest.raises(DataError, match=message):
        check_features(X, 2)


def test_missing_labels_are_refused_where_all_are_needed():
    with pytest.raises(DataError, match="row 0, column 1"):
        check_distributions([[0.5, NAN]])
