import numpy as np
import pytest
import torch
from learnable import learnable
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics import pairwise_distances

from spikeldl import metrics
from spikeldl.train.fit.validation import make_folds, observed_kl
from spikeldl.train.model.encoding import fit_encoding, to_levels
from spikeldl.train.optim.loop import seeded
from spikeldl.train.teacher import Teacher, TeacherSelection, select_teacher, synthetic_rows
from spikeldl.train.teacher.kernels import fit_kernels
from spikeldl.train.teacher.members import fit_trees


def as_levels(X):
    return to_levels(fit_encoding(X), X)


@pytest.mark.parametrize("density", [1.0, 0.03])
def test_a_kernel_machine_is_scikit_learns_kernel_ridge(density):
    rng = np.random.default_rng(0)
    levels = (rng.integers(1, 128, (90, 200)) * (rng.random((90, 200)) < density)).astype(np.uint8)
    D = rng.dirichlet(np.ones(3), 60).astype(np.float32)
    with seeded(0):
        machine = fit_kernels(levels[:60], D, ["kernel plain"])["kernel plain"]
    assert machine.landmarks.is_sparse_csr == (density < 1)
    kernel = np.exp(-pairwise_distances(levels * machine.metric.double().numpy()))[:, :60]
    ridge = KernelRidge(alpha=0.4, kernel="precomputed").fit(kernel[:60], D - D.mean(axis=0))
    expected = ridge.predict(kernel[60:]) + D.mean(axis=0)
    np.testing.assert_allclose(machine(levels[60:])[1], expected, atol=1e-3)


def test_a_learnt_measure_finds_the_features_that_matter():
    X, D = learnable(200, n_features=2)
    levels = as_levels(np.hstack([X, np.random.default_rng(1).normal(size=(200, 20))]))
    with seeded(0):
        metric = fit_kernels(levels, D, ["kernel reweighted"])["kernel reweighted"].metric
    assert metric[:2].min() > 2 * metric[2:].max()


def test_trees_that_are_cut_back_fit_their_rows_less_closely():
    X, D = learnable()
    with seeded(0):
        deep, shallow = fit_trees(as_levels(X), D)(as_levels(X))
    assert 2 * metrics.kl(D, deep) < metrics.kl(D, shallow) < metrics.kl(D, 0 * D + D.mean(axis=0))


def test_the_first_teacher_never_saw_the_first_fold_and_the_refit_did():
    rng = np.random.default_rng(0)
    X, D = learnable(200, n_features=2)
    # Rows far from the others, with labels that nothing else predicts.
    X[:20], D[:20] = 3 + 0.1 * rng.normal(size=(20, 2)), [0, 0, 0, 1]
    levels, folds = as_levels(X), np.array_split(np.arange(200), 4)
    with seeded(0):
        search = select_teacher(levels, D, folds)
        before, after = search.teacher.predict(levels), search.refit().predict(levels)
    assert before[:20, 3].max() < 0.6 < after[:20, 3].min()


def test_the_refit_averages_several_nets():
    X, D = learnable(100)
    levels = as_levels(X)
    teacher = Teacher({}, {"net": torch.ones(1)}, torch.tensor(D.mean(axis=0)), 1.0)
    with seeded(0):
        refitted = TeacherSelection(teacher, [], levels, np.arange(100), D).refit()
    singles = [metrics.kl(D, Q) for Q in refitted.members["net"](levels)]
    assert len(singles) == 4 and metrics.kl(D, refitted.predict(levels)) < np.mean(singles) < 0.02


def test_invented_rows_keep_sparse_columns_sparse_and_move_dense_ones():
    rng = np.random.default_rng(0)
    levels = np.column_stack([127 * (rng.random(200) < 0.1), rng.integers(20, 40, (200, 2)) * 2])
    with seeded(0):
        rows = synthetic_rows(levels.astype(np.uint8), 5_000)
    assert set(rows[:, 0]) == {0, 127} and (rows[:, 1] % 2).any()
    np.testing.assert_allclose(rows.mean(axis=0), levels.mean(axis=0), atol=1.5)


def test_folds_share_out_each_top_label_evenly():
    D = np.eye(2)[[0] * 40 + [1] * 10]
    folds = make_folds(D, 5, torch.randperm(50).numpy())
    assert sorted(np.concatenate(folds)) == list(range(50))
    assert all(D[fold].sum(axis=0).tolist() == [8, 2] for fold in folds)


def test_unobserved_labels_are_scored_as_one():
    D, Q = np.array([[0.5, np.nan, np.nan]]), np.array([[0.25, 0.05, 0.7]])
    assert observed_kl(D, Q) == pytest.approx(0.5 * np.log(4 / 3))
