import numpy as np
import pytest
import torch
from learnable import clustered, learnable, rows_of
from sklearn.datasets import make_classification

from spikeldl import metrics
from spikeldl.train import SpikingLDL
from spikeldl.train.fit.rows import Split
from spikeldl.train.model.encoding import fit_encoding, to_levels
from spikeldl.train.optim.loop import seeded
from spikeldl.train.teacher import select_teacher, synthetic_rows
from spikeldl.train.teacher.examples import Examples
from spikeldl.train.teacher.neighbourhoods import describe, find_neighbourhoods
from spikeldl.train.teacher.trial import Trial

X, D, CENTRES = clustered()
ENCODING = fit_encoding(X)
LEVELS, TRUE_CENTRES = to_levels(ENCODING, X), to_levels(ENCODING, CENTRES).astype(float)
N_LABELLED, NEW = 120, slice(600, None)
HIDDEN = np.where(np.arange(600)[:, None] < N_LABELLED, D[:600], np.float32("nan"))


def teacher_of(X, D):
    folds = np.array_split(np.arange(N_LABELLED), 5)
    split = Split(np.arange(N_LABELLED), folds, folds[0], np.r_[len(folds[0]) : len(X)], None)
    with seeded(0):
        return select_teacher(rows_of(X, D), split)


def test_new_rows_are_given_the_centre_of_their_own_neighbourhood():
    found = find_neighbourhoods(LEVELS[:600]).centres_of(torch.tensor(LEVELS[NEW]).float()).numpy()
    error, departure = (np.square(rows - TRUE_CENTRES[NEW]).mean() for rows in (found, LEVELS[NEW]))
    # A mean of 20 rows would leave a twentieth. A wrong group would be 20 times the departure.
    assert error < 0.2 * departure


def test_unlabelled_rows_make_the_spiking_model_better():
    settings = {"width": 128, "depth": 3, "epochs": 15, "graph": "none", "random_state": 0}
    kept = SpikingLDL(**settings).fit(X[:600], HIDDEN)
    dropped = SpikingLDL(**settings).fit(X[:N_LABELLED], D[:N_LABELLED])
    with_them, without = (metrics.kl(D[NEW], model.predict(X[NEW])) for model in (kept, dropped))
    assert with_them < 0.75 * without
    assert kept.summary_["neighbourhoods"]


def test_rows_that_form_no_neighbourhoods_are_read_as_they_are():
    X, D = learnable(N_LABELLED)
    assert teacher_of(X, D).neighbourhoods is None


def test_neighbourhoods_that_help_only_the_kernel_machine_are_left_out():
    X, classes = make_classification(
        1_500,
        30,
        n_informative=20,
        n_classes=8,
        n_clusters_per_class=3,
        class_sep=2.5,
        random_state=1,
    )
    levels, D = to_levels(fit_encoding(X), X), np.eye(8, dtype=np.float32)[classes]
    folds, groups = np.array_split(np.arange(1_500), 3), find_neighbourhoods(levels)
    trial = Trial(
        Examples(levels, D, np.ones(len(D), np.float32)),
        torch.tensor(D),
        torch.tensor(D.mean(axis=0)),
        folds,
        None,
    )
    with seeded(0):
        assert trial.neighbourhoods_may_help(groups)
        assert trial.best_blend(groups).blend.neighbourhoods is None


def test_validation_rows_shape_only_the_refitted_neighbourhoods():
    teacher = teacher_of(X[:600], HIDDEN)
    assert len(teacher.neighbourhoods.landmarks) == 600 - N_LABELLED // 5
    with seeded(0):
        assert len(teacher.refit(None).neighbourhoods.landmarks) == 600


def test_every_second_synthetic_row_stays_in_its_neighbourhood():
    with seeded(0):
        rows = synthetic_rows(rows_of(X, D), 1_000, find_neighbourhoods(LEVELS))
    # These columns hardly vary within a group.
    centres = np.unique(TRUE_CENTRES[:, 4:], axis=0)
    gaps = np.abs(rows[:, None, 4:] - centres).mean(axis=2).min(axis=1)
    assert 3 * gaps[1::2].mean() < gaps[::2].mean()


@pytest.mark.parametrize(
    "levels",
    [np.zeros((100, 3)), np.arange(100)[:, None], np.repeat(LEVELS[:2], 50, 0), 127 * np.eye(100)],
    ids=["constant", "one column", "copies", "one-hot"],
)
def test_centres_stay_among_the_rows_in_degenerate_data(levels):
    levels = levels.astype(np.uint8)
    centres = describe(levels, find_neighbourhoods(levels))[:, levels.shape[1] :]
    # Means in float32 round a little.
    assert (centres > levels.min(axis=0) - 1e-3).all()
    assert (centres < levels.max(axis=0) + 1e-3).all()
