import numpy as np
import pytest

from spikeldl.schema import Schema
from spikeldl.train.model.encoding import describe, fit_encoding, to_levels
from spikeldl.train.model.refinement import refine_encoding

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


def refined_levels(column, is_high):
    X, D = np.asarray(column, np.float32)[:, None], np.eye(2)[np.asarray(is_high, int)]
    return to_levels(refine_encoding(fit_encoding(X), X, D, Schema.unnamed(2)), X).astype(int)


def test_a_cluster_beside_a_sentinel_gets_levels_of_its_own_whatever_the_labels():
    levels = refined_levels(np.r_[50 + NORMAL / 20, np.full(300, -9999)], RNG.random(800) < 0.5)
    assert len(np.unique(levels[:500], axis=0)) > 60


def test_a_rare_tail_gets_levels_only_if_it_tells_labels_apart():
    column = np.r_[NORMAL, RNG.uniform(20, 30, 4), RNG.uniform(50, 60, 4)]
    levels = refined_levels(column, column > 40)
    assert (levels[-4:].sum(axis=1).min() - levels[-8:-4].sum(axis=1).max()) > 20
    assert refined_levels(column, RNG.random(508) < 0.5).shape[1] == 1


def test_one_wild_value_with_a_label_of_its_own_does_no_harm():
    levels = refined_levels([*NORMAL, 1e12], np.r_[RNG.random(500) < 0.02, True])
    assert np.ptp(levels[:-1, 0]) > 50
