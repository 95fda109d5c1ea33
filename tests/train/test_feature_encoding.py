import numpy as np
import pytest

from spikeldl.train.model.encoding import describe, fit_encoding, to_levels

RNG = np.random.default_rng(0)
NORMAL = RNG.normal(size=500)


def levels_of(column):
    X = np.asarray(column, np.float32)[:, None]
    encoding = fit_encoding(X)
    return encoding, to_levels(encoding, X)[:, 0]


@pytest.mark.parametrize(("unit", "offset"), [(1e9, 0), (1e-9, 0), (1e5, 1e9), (1e-30, 0)])
def test_units_do_not_change_the_levels(unit, offset):
    encoding, levels = levels_of(NORMAL * unit + offset)
    assert encoding.is_linear
    assert np.abs(levels.astype(int) - levels_of(NORMAL)[1]).max() <= 1


def test_a_constant_column_is_level_zero_whatever_comes_later():
    encoding, levels = levels_of(np.full(20, 7.0))
    assert not levels.any() and not to_levels(encoding, np.float32([[1e9]])).any()


@pytest.mark.parametrize("values", [np.ones(3), RNG.lognormal(0, 3, 100)])
def test_a_sparse_column_keeps_zero_at_level_zero(values):
    encoding, levels = levels_of(np.concatenate([np.zeros(400), values]))
    assert not levels[:400].any() and np.median(levels[400:]) > 20
    assert describe(encoding, levels[:, None])["sparse"] == 1


@pytest.mark.parametrize("n_rows", [10, 500])
def test_one_outlier_leaves_the_other_rows_their_levels(n_rows):
    _, levels = levels_of([*NORMAL[: n_rows - 1], 1e12])
    assert np.ptp(levels[:-1]) > 50


@pytest.mark.parametrize("column", [RNG.lognormal(0, 3, 2_000), RNG.standard_cauchy(2_000)])
def test_a_heavy_tail_is_bent_and_keeps_its_order(column):
    encoding, levels = levels_of(np.sort(column))
    assert encoding.bend[0] > 0 and (np.diff(levels.astype(int)) >= 0).all()
    assert levels[1_500] - levels[500] > 30 and levels[1_980] > levels[1_800]
