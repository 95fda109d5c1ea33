import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spikeldl.data.checks import Places
from spikeldl.data.names import split_unit
from spikeldl.data.readers.times import parse_times
from spikeldl.data.splits import assign_folds
from spikeldl.errors import DataError


@given(st.integers(2, 80), st.integers(2, 12), st.integers(0, 99), st.sampled_from("gtn"))
def test_no_fold_is_empty_and_no_group_is_cut(n_rows, n_folds, seed, kind):
    rng = np.random.default_rng(seed)
    D, keys = np.eye(3)[rng.integers(3, size=n_rows)], rng.integers(9, size=n_rows)
    D[rng.random(n_rows) < 0.1] = np.nan
    folds = assign_folds(D, n_folds, keys if kind == "g" else None, keys if kind == "t" else None)
    assert np.bincount(folds).all()
    assert 1 <= folds.max() < n_folds
    if kind == "g" and np.ptp(keys):
        assert len(set(zip(keys, folds, strict=True))) == len(set(keys))
        assert folds.max() + 1 == min(n_folds, len(set(keys)))


def test_groups_of_one_class_each_are_spread_over_the_folds():
    groups = np.repeat(np.arange(20), np.arange(10, 30))
    D = np.eye(2)[(groups < 5).astype(int)]
    folds = assign_folds(D, 5, groups)
    assert all(D[folds == fold].any(axis=0).all() for fold in range(5))
    assert np.bincount(folds).max() < 1.3 * np.bincount(folds).min()
    assert (folds != assign_folds(D, 5, groups, seed=1)).any()


@pytest.mark.parametrize("seed", range(6))
def test_the_last_fold_leaves_every_class_for_training(seed):
    groups = np.repeat([0, 1, 2], 10)
    D = np.eye(3)[np.r_[np.arange(25) % 2, [2] * 5]]
    assert D[assign_folds(D, 5, groups, seed=seed) < 2].any(axis=0).all()


def test_stretches_of_time_are_contiguous_and_the_last_is_the_latest():
    rng = np.random.default_rng(0)
    times = rng.permutation(200)
    folds = assign_folds(np.eye(2)[rng.integers(2, size=200)], 5, times=times)
    np.testing.assert_array_equal(folds, times // 40)


def test_one_activity_after_another_is_cut_within_each():
    folds = assign_folds(np.repeat(np.eye(3), 50, axis=0), 5, times=np.arange(150.0))
    np.testing.assert_array_equal(folds, np.arange(150) % 50 // 10)


@pytest.mark.parametrize(
    ("cells", "steps"),
    [
        (["2025-03-01 10:00:00", "2025-03-01T12:00:01.5+02:00"], [1.5]),
        (["23:59:59", "00:00:01,5"], [2.5]),
        (["3/1/2025 11:59 PM", "3/2/2025 12:01 AM"], [120]),
        (["01.03.25 23:59:00", "02.03.25 00:01:00"], [120]),
        (["30-Apr-2025", "1-May-2025"], [86_400]),
        (["0,5", "2"], [1.5]),
    ],
)
def test_times_become_seconds(cells, steps):
    assert np.diff(parse_times(cells, Places("log"))).tolist() == steps


@pytest.mark.parametrize("cell", ["", "noon", "31/31/2025"])
def test_a_cell_that_is_no_time_is_named(cell):
    with pytest.raises(DataError, match="row 1"):
        parse_times(["1/2/2025", cell], Places("log"))


@pytest.mark.parametrize("name", ["I (μA)", "I(µA)", "I [uA]", "I / uA"])
def test_a_unit_is_split_from_its_quantity(name):
    assert split_unit(name) == ("I", "uA")
