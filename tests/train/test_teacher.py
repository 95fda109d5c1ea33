from dataclasses import replace

import numpy as np
import pytest
import torch
from learnable import learnable, rows_of
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import pairwise_distances

from spikeldl import metrics
from spikeldl.schema import Schema
from spikeldl.train.fit.rows import Split, hold_out
from spikeldl.train.fit.validation import observed_kl
from spikeldl.train.model.conditioning import fit_conditioner
from spikeldl.train.model.decoding import to_features
from spikeldl.train.model.encoding import Input, to_levels, with_inputs
from spikeldl.train.optim.loop import seeded
from spikeldl.train.teacher import linear, select_teacher, synthetic_rows
from spikeldl.train.teacher.blend import Blend
from spikeldl.train.teacher.examples import Examples
from spikeldl.train.teacher.kernels import fit_kernels
from spikeldl.train.teacher.ordinal import OrdinalLink
from spikeldl.train.teacher.selection import refit_blend
from spikeldl.train.teacher.trees import fit_boosting, fit_forest


def examples_of(X, D):
    rows = rows_of(X, D)
    return Examples(rows.levels, rows.D, rows.weights)


@pytest.mark.parametrize("density", [1.0, 0.03])
def test_a_kernel_machine_is_scikit_learns_kernel_ridge(density):
    rng = np.random.default_rng(0)
    levels = (rng.integers(1, 128, (90, 200)) * (rng.random((90, 200)) < density)).astype(np.uint8)
    D = rng.dirichlet(np.ones(3), 60).astype(np.float32)
    with seeded(0):
        machine = fit_kernels(
            Examples(levels[:60], D, np.ones(60, np.float32)), {"kernel plain": None}
        )["kernel plain"]
    assert machine.landmarks.is_sparse_csr == (density < 1)
    kernel = np.exp(-pairwise_distances(levels * machine.metric.double().numpy()))[:, :60]
    ridge = KernelRidge(alpha=0.4, kernel="precomputed").fit(kernel[:60], D - D.mean(axis=0))
    expected = ridge.predict(kernel[60:]) + D.mean(axis=0)
    np.testing.assert_allclose(machine(levels[60:])[1], expected, atol=1e-3)


def test_the_linear_member_is_scikit_learns_logistic_regression():
    X, D = learnable()
    classes = (D.cumsum(axis=1) < np.random.default_rng(0).random((len(D), 1))).sum(axis=1)
    examples = examples_of(X, np.eye(4, dtype=np.float32)[classes])
    scaled = examples.features * fit_conditioner(examples.features).numpy()
    theirs = LogisticRegression(C=1 / linear._PENALTIES[4], tol=1e-6).fit(scaled, classes)
    ours = linear.fit_linear(examples)(examples.features)[4]
    np.testing.assert_allclose(ours, theirs.predict_proba(scaled), atol=5e-3)


def test_a_learnt_measure_finds_the_features_that_matter():
    X, D = learnable(200, n_features=2)
    examples = examples_of(np.hstack([X, np.random.default_rng(1).normal(size=(200, 20))]), D)
    with seeded(0):
        metric = fit_kernels(examples, {"kernel reweighted": None})["kernel reweighted"].metric
    assert metric[:2].min() > 2 * metric[2:].max()


def test_trees_that_are_cut_back_or_boosted_less_fit_their_rows_less_closely():
    examples, D = examples_of(*learnable()), learnable()[1]
    with seeded(0):
        deep, shallow = fit_forest(examples)(examples.features)
        boosted = [metrics.kl(D, Q) for Q in fit_boosting(examples)(examples.features)]
    mean_kl = metrics.kl(D, 0 * D + D.mean(axis=0))
    assert 2 * metrics.kl(D, deep) < metrics.kl(D, shallow) < mean_kl
    assert boosted == sorted(boosted, reverse=True) and boosted[-1] < 0.05 * mean_kl


def test_the_ordinal_link_mends_answers_that_are_too_wide_and_off_centre():
    values, places = torch.linspace(-0.5, 0.5, 200)[:, None], torch.linspace(-1, 1, 12)
    D, Q = (
        (-(((places - values) / 0.25) ** 2)).softmax(1),
        (-((places - values / 2) ** 2)).softmax(1),
    )
    link = OrdinalLink.fit(Q, D, torch.ones(200), D.mean(0))
    assert metrics.kl(D, link(Q)) < 0.25 * metrics.kl(D, Q)


def test_the_first_teacher_never_saw_the_first_fold_and_the_refit_did():
    rng = np.random.default_rng(0)
    X, D = learnable(200, n_features=2)
    # Rows far from the others, with labels that nothing else predicts.
    X[:20], D[:20] = 3 + 0.1 * rng.normal(size=(20, 2)), [0, 0, 0, 1]
    rows, folds = rows_of(X, D), np.array_split(np.arange(200), 4)
    with seeded(0):
        teacher = select_teacher(rows, Split(np.arange(200), folds, folds[0], np.r_[50:200], None))
        before, after = teacher.predict(rows.levels), teacher.refit(None).predict(rows.levels)
    assert before[:20, 3].max() < 0.6 < after[:20, 3].min()


def test_the_refit_averages_several_nets():
    examples = examples_of(*learnable(100))
    levels, D = examples.features, examples.D
    blend = Blend({}, {"net": torch.ones(1)}, torch.tensor(D.mean(axis=0)), 1.0)
    with seeded(0):
        refitted = refit_blend(blend, [], examples, levels, None)
    singles = [metrics.kl(D, Q) for Q in refitted.members["net"](levels)]
    assert len(singles) == 4 and metrics.kl(D, refitted.predict(levels)) < np.mean(singles) < 0.02


def test_synthetic_rows_keep_sparse_columns_sparse_and_move_dense_ones():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.random(200) < 0.1, rng.integers(20, 40, (200, 2))])
    rows = rows_of(X.astype(np.float32), np.full((200, 2), 0.5))
    with seeded(0):
        levels = synthetic_rows(rows, 5_000)
    assert set(levels[:, 0]) == {0, 127} and len(set(levels[:, 1])) > 100
    np.testing.assert_allclose(levels.mean(axis=0), rows.levels.mean(axis=0), atol=2)


def test_synthetic_rows_could_occur():
    """All inputs of a feature agree: on one category, on a gap, and on one value."""
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.integers(4, size=200), rng.normal(size=200)]).astype(np.float32)
    X[rng.random(X.shape) < 0.1] = np.nan
    schema = replace(Schema.unnamed(2), categories={0: tuple("abcd")}, gaps=(0, 1))
    rows = rows_of(X, np.full((200, 2), 0.5), schema)
    encoding = with_inputs(rows.encoding, [Input(1, 0.2, 600)], X)
    with seeded(0):
        levels = synthetic_rows(
            replace(rows, encoding=encoding, levels=to_levels(encoding, X)), 2_000
        )
    features = to_features(encoding, schema, levels)
    np.testing.assert_array_equal(to_levels(encoding, features), levels)
    assert set(np.nan_to_num(features[:, 0], nan=-1)) == {-1, 0, 1, 2, 3}
    np.testing.assert_allclose(np.isnan(features).mean(axis=0), np.isnan(X).mean(axis=0), atol=0.03)


def test_folds_share_out_each_top_label_evenly():
    D = np.eye(2)[[0] * 40 + [1] * 10]
    folds = hold_out(D, 5).folds
    assert sorted(np.concatenate(folds)) == list(range(50))
    assert all(D[fold].sum(axis=0).tolist() == [8, 2] for fold in folds)


def test_unobserved_labels_are_scored_as_one():
    D, Q = np.array([[0.5, np.nan, np.nan]]), np.array([[0.25, 0.05, 0.7]])
    assert observed_kl(D, Q) == pytest.approx(0.5 * np.log(4 / 3))
