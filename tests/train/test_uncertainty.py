"""Intervals cover new rows, and are narrow where the errors are small."""

import numpy as np
import pytest
from learnable import QUICK, interrupt_on, learnable

from spikeldl.network.uncertainty import spread
from spikeldl.train import SpikingLDL
from spikeldl.train.uncertainty import fit_uncertainty
from tools.accuracy.intervals import judge_intervals


def votes(n_rows, seed, n_voters=20):
    """Return features, the true means, and shares of a few voters, whose variance is known."""
    X, Q = learnable(n_rows, seed=seed)
    Q = Q.astype(np.float64) ** 2
    Q /= Q.sum(axis=1, keepdims=True)
    rng = np.random.default_rng(seed)
    if n_voters == 1:
        return X, Q, rng.multinomial(1, Q).astype(float)
    gammas = rng.gamma((n_voters - 1) * Q)
    return X, Q, gammas / gammas.sum(axis=1, keepdims=True)


X_NEW, Q_NEW, D_NEW = votes(3000, seed=1)


def is_covered(uncertainty, Q=Q_NEW, D=D_NEW):
    _, low, high = spread(uncertainty, Q)
    return (low <= D) & (high >= D)


@pytest.mark.parametrize("hidden", [0, 0.4])
def test_each_label_is_covered_and_the_deviation_is_the_true_one(hidden):
    _, Q, D = votes(3000, seed=0)
    D[np.random.default_rng(0).random(D.shape) < hidden] = np.nan
    uncertainty = fit_uncertainty(Q, D)
    # Three standard errors of the two samples.
    np.testing.assert_allclose(is_covered(uncertainty).mean(axis=0), 0.9, atol=0.027)
    ratios = spread(uncertainty, Q_NEW)[0] / np.sqrt(Q_NEW * (1 - Q_NEW) / 20)
    np.testing.assert_allclose(np.quantile(ratios, [0.1, 0.9]), 1, atol=0.12)


def test_a_class_is_left_open_unless_the_answer_rules_it_out():
    uncertainty = fit_uncertainty(*votes(500, seed=0, n_voters=1)[1:])
    assert is_covered(uncertainty, *votes(3000, seed=1, n_voters=1)[1:]).mean(axis=0).min() > 0.9
    deviation, low, high = spread(uncertainty, np.array([[0.5, 0.5, 0, 0], [0.98, 0.02, 0, 0]]))
    np.testing.assert_allclose(low[:, :2], [[0, 0], [0.98, 0]], atol=1e-6)
    np.testing.assert_allclose(high[:, :2], [[1, 1], [1, 0.02]], atol=1e-6)
    np.testing.assert_allclose(deviation[:, 0], [0.5, 0.14], rtol=0.05)


def test_odd_labels_are_covered_and_too_few_rows_give_no_interval():
    _, Q, D = votes(200, seed=0)
    assert fit_uncertainty(Q[:8], D[:8]) is None
    assert is_covered(fit_uncertainty(Q, Q), Q, Q).all()
    constant = np.full_like(Q, 0.25)
    assert is_covered(fit_uncertainty(constant, D), constant, D).mean() == pytest.approx(0.9, 0.03)
    D[:, 0] = np.nan
    assert is_covered(fit_uncertainty(Q, D))[:, 0].mean() > 0.8


@pytest.mark.parametrize(
    ("model", "facts"),
    [
        (SpikingLDL(**QUICK, distil=True), {"groups": np.arange(450) // 10}),
        (SpikingLDL(**QUICK), {}),
        (SpikingLDL(**QUICK | {"epochs": 25}, preset="paper", learning_rate=3e-3), {}),
        (SpikingLDL(**QUICK | {"width": 1, "depth": 1}, distil=True), {}),
    ],
    ids=["teacher", "no teacher", "paper", "far behind its teacher"],
)
def test_a_fit_covers_new_rows(model, facts):
    X, _, D = votes(450, seed=0)
    coverages = []
    for seed in range(3):
        model.set_params(random_state=seed).fit(X, D, **facts)
        coverages.append((found := judge_intervals(model, X_NEW, D_NEW))["coverage"])
    # The fewest calibration rows here are 45, which leave one fit a standard error of 0.025.
    assert 0.85 < np.mean(coverages) < 0.96
    if facts:
        assert len(model.calibration_[0]) == len(X)
        assert found["width"] < found["constant_width"] and found["row_correlation"] > 0.1


def test_ctrl_c_leaves_a_calibrated_model_despite_missing_labels():
    X, _, D = votes(450, seed=0)
    D[::3, :2] = D[::10] = np.nan
    model = SpikingLDL(**QUICK)
    with interrupt_on("Converting"), pytest.raises(KeyboardInterrupt):
        model.fit(X, D)
    assert 0.85 < judge_intervals(model, X_NEW, D_NEW)["coverage"] < 0.96
