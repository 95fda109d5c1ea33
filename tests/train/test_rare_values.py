"""No part of the training range that tells labels apart is lost on the way to the exported file."""

import numpy as np
import pytest
from sklearn.ensemble import ExtraTreesClassifier

from spikeldl import metrics
from spikeldl.data import load_dataset
from spikeldl.export import export
from spikeldl.runtime import Predictor
from spikeldl.train import SpikingLDL


def one_feature_problem(seed):
    """Return a sampler of a bulk split by a threshold, with rare tails, a sentinel and gaps."""
    rng = np.random.default_rng(seed)
    centre, spread = rng.choice([0, 50, 1e4]), 10 ** rng.uniform(-1.5, 2)
    threshold, near, far = rng.uniform(-1, 1), rng.uniform(6, 12), 10 ** rng.uniform(1.5, 4)
    side = rng.choice([-1, 1])
    rare = rng.uniform(0.008, 0.03, 2)
    sentinel, gaps = rng.uniform(0.02, 0.4, 2) * (np.array([seed % 2, seed // 2 % 2]) > 0)
    shares = [*rare, sentinel, gaps / 2]

    def sample(n_rows):
        kinds = rng.choice(5, n_rows, p=[1 - sum(shares), *shares])
        bulk, share = rng.normal(size=n_rows), rng.uniform(1, 1.5, n_rows)
        x = centre + spread * np.choose(
            np.minimum(kinds, 2), [bulk, side * near * share, side * far * share]
        )
        x = np.where(kinds == 3, -9_999_999, np.where(kinds == 4, np.nan, x))
        classes = np.where(kinds == 0, bulk > threshold, kinds + 1)
        return x.astype(np.float32)[:, None], np.unique(classes, return_inverse=True)[1]

    return sample


def exported(model, tmp_path):
    export(model.network_, tmp_path / "model.onnx")
    return Predictor(tmp_path / "model.onnx")


@pytest.mark.parametrize("seed", range(4))
def test_every_class_is_recalled_within_two_points_of_extra_trees(seed, tmp_path):
    sample = one_feature_problem(seed)
    (X, classes), (X_new, truth) = sample(1_200), sample(20_000)
    model = SpikingLDL().fit(X, np.eye(classes.max() + 1)[classes])
    ours = exported(model, tmp_path).predict(X_new).argmax(axis=1)
    theirs = ExtraTreesClassifier(50, random_state=0).fit(X, classes).predict(X_new)
    for label in np.unique(truth):
        recalls = [np.mean(found[truth == label] == label) for found in (ours, theirs)]
        assert recalls[0] >= recalls[1] - 0.02, f"class {label}"


def test_a_warm_start_follows_rows_that_have_left_the_old_range():
    def season(low, high, seed):
        X = np.random.default_rng(seed).uniform(low, high, (300, 1)).astype(np.float32)
        share = 1 / (1 + np.exp(-(X - 15) / 5))
        return X, np.hstack([share, 1 - share])

    settings = {"width": 16, "depth": 2, "epochs": 15}
    winter = SpikingLDL(**settings).fit(*season(-10, 5, 0))
    year = SpikingLDL(**settings, warm_start=winter.ann_network_).fit(*season(-10, 35, 1))
    X, D = season(-10, 35, 2)
    cold = SpikingLDL(**settings).fit(*season(-10, 35, 1))
    before, warm, anew = (metrics.kl(D, model.predict(X)) for model in (winter, year, cold))
    # Both are within a hundredth of what the old range would lose.
    assert max(warm, anew) < before / 100


def test_the_alarm_in_a_real_looking_file_is_not_clipped(shared, tmp_path):
    data = load_dataset(shared / "cases/tables/tail.csv", labels="state")
    model = exported(SpikingLDL(epochs=30).fit(data.X, data.D, data.schema), tmp_path)
    rows = np.tile(np.median(data.X, axis=0), (2, 1))
    rows[:, 0] = 82, 120
    assert [data.schema.label_names[at] for at in model.predict(rows).argmax(1)] == ["warm", "fire"]
