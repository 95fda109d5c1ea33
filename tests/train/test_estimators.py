import numpy as np
import pandas as pd
import pytest
from learnable import QUICK, interrupt_on, learnable
from sklearn.base import clone

from spikeldl import metrics
from spikeldl.data import make_labels
from spikeldl.errors import DataError, SettingError
from spikeldl.export import export
from spikeldl.network import simulate
from spikeldl.runtime import Predictor
from spikeldl.train import BaselineMLP, SpikingLDL
from spikeldl.train.recipe import make_recipe
from spikeldl.train.shapes import Shape

X, D = learnable()
X_NEW, D_NEW = learnable(seed=1)
MEAN_KL = metrics.kl(D_NEW, np.tile(D.mean(axis=0), (len(D_NEW), 1)))


def quick(**settings):
    return SpikingLDL(**QUICK | settings)


def relative_kl(model, rows=X_NEW):
    return -model.score(rows, D_NEW) / MEAN_KL


@pytest.fixture(scope="module")
def fitted():
    return quick().fit(X, D)


def test_the_exported_file_gives_the_estimators_answers(fitted, tmp_path):
    export(fitted.network_, tmp_path / "model.onnx")
    found = Predictor(tmp_path / "model.onnx", engine="onnx").predict(X_NEW)
    np.testing.assert_allclose(found, fitted.predict(X_NEW), atol=1e-5)
    assert relative_kl(fitted) < 0.2 and fitted.summary_["beats_mean"]


def test_a_fit_is_reproducible_from_its_seed(fitted):
    np.testing.assert_array_equal(clone(fitted).fit(X, D).predict(X_NEW), fitted.predict(X_NEW))
    assert not np.array_equal(quick(random_state=1).fit(X, D).predict(X), fitted.predict(X))


@pytest.mark.parametrize(
    "settings",
    [
        {"preset": "paper", "graph": None, "epochs": 25, "learning_rate": 3e-3},
        {"loss": "cjs", "n_subtasks": 5},
        {"key_width": 2, "graph": "correlation", "projection": 4},
        {"views": True, "mode": "1/2", "n_steps": 10},
        {"output": "lnf", "key_width": 0, "augment": "mixup", "width": 50, "depth": 1},
    ],
)
def test_options_compose_and_still_learn(settings):
    model = quick(**settings).fit(X, D)
    assert relative_kl(model) < 0.4
    assert metrics.kl(D_NEW, simulate(model.network_, X_NEW, "stepwise")) < 0.5 * MEAN_KL
    if "views" in settings:
        assert (model.network_.views.sum(axis=0) == 8).all()


def test_the_baseline_is_an_ann_that_learns_as_well(fitted):
    mlp = BaselineMLP(width=32, depth=3, epochs=9, batch_size=32).fit(X, D)
    assert mlp.network_.n_steps is None and relative_kl(mlp) < 1.1 * relative_kl(fitted)


def test_paper_preset_takes_the_papers_tables_for_a_training_fold():
    small, large = (make_recipe({"preset": "paper"}, n, 243, 6) for n in (170, 2_000))
    assert (small.batch_size, small.learning_rate, small.augment) == (213, 2e-2, "masked")
    assert (large.batch_size, large.learning_rate, large.augment) == (1000, 1e-3, "none")
    assert (large.n_points, large.output) == (12, "lnf")
    assert large.shapes == (Shape(1024, 8, key_width=4, graph="complete"),)


@pytest.mark.parametrize("distil", [False, True])
def test_unobserved_cells_and_unlabelled_rows_are_learnt_around(distil):
    gappy = np.where(np.random.default_rng(0).random(D.shape) < 0.3, np.nan, D)
    gappy[::3] = np.nan
    model = quick(distil=distil, batch_size=256 if distil else 32, epochs=6).fit(X, gappy)
    assert relative_kl(model) < 0.3 and model.summary_["n_labelled"] <= 200


@pytest.mark.parametrize("epochs", [2, 40])
def test_with_no_teacher_guessed_labels_are_kept_only_if_they_validate_better(epochs):
    half = np.where(np.arange(len(D))[:, None] % 2, D, np.nan)
    summary = quick(distil=False, epochs=epochs, n_subtasks=0).fit(X, half).summary_
    plain, guessed = summary["tried"][:2]
    assert (plain["stage"], guessed["stage"]) == ("mlp", "self-trained")
    assert summary["dense_kl"] == min(plain["kl"], guessed["kl"])


def test_classes_and_ordered_values_are_scored_as_such():
    classes, schema = make_labels(np.where(X[:, 0] > 0, "high", "low"), "classes")
    assert quick().fit(X, classes, schema).summary_["scores"]["snn"]["accuracy"] > 0.85
    ages, schema = make_labels(40 + 10 * X[:, 0], "ordered")
    expected = quick().fit(X, ages, schema).predict(X_NEW) @ schema.label_values
    # Always answering 40 would be off by 8.
    assert np.abs(expected - 40 - 10 * X_NEW[:, 0]).mean() < 3


def test_a_warm_start_keeps_what_was_learnt(fitted):
    brief = {"epochs": 1, "learning_rate": 1e-4}
    warm = quick(warm_start=fitted.ann_network_, **brief).fit(X[:40], D[:40])
    assert relative_kl(warm) < 0.3 < 0.7 < relative_kl(quick(**brief).fit(X[:40], D[:40]))


def test_a_warm_start_gets_new_ends_for_other_columns(fitted):
    start = fitted.ann_network_
    model = SpikingLDL(warm_start=start, epochs=1, learning_rate=1e-4).fit(*learnable(40, 9, 3))
    assert (model.network_.n_features, model.network_.n_labels) == (9, 3)
    hidden = model.ann_network_.layers[1].affine.weight
    np.testing.assert_allclose(hidden, start.layers[1].affine.weight, atol=0.01)
    with pytest.raises(SettingError, match="has width 32, not 64"):
        SpikingLDL(warm_start=start, width=64).fit(X, D)
    with pytest.raises(SettingError, match="needs a trained ANN"):
        SpikingLDL(warm_start=fitted.network_).fit(X, D)


def test_awkward_columns_do_no_harm():
    def awkward(rows):
        scaled = rows * np.float32([1e9, 1e-9, 1, 1, 1, 1])
        return np.column_stack([scaled, np.full(len(rows), 3, np.float32)])

    model = quick().fit(awkward(X), np.column_stack([D, np.zeros(len(D))]))
    Q = model.predict(awkward(X_NEW))
    assert metrics.kl(D_NEW, Q[:, :4]) < 0.25 * MEAN_KL and Q[:, 4].mean() < 0.01
    np.testing.assert_allclose(model.predict(np.full((1, 7), 1e30)).sum(), 1, rtol=1e-5)


@pytest.mark.parametrize(
    "data",
    [learnable(10), learnable(5, 1, 2), learnable(40, 6, 300), (np.ones((12, 3)), D[:12])],
    ids=["ten rows", "the least of all", "300 labels", "constant features"],
)
def test_extreme_shapes_give_distributions(data):
    model = quick(distil=True, epochs=1, batch_size=512).fit(*data)
    np.testing.assert_allclose(model.predict(data[0]).sum(axis=1), 1, rtol=1e-5)
    uniform = np.full(data[1].shape, 1 / data[1].shape[1])
    assert -model.score(*data) < 1.1 * metrics.kl(data[1], uniform)


def test_a_frames_names_reach_the_network_and_order_the_columns():
    frame = pd.DataFrame(X, columns=list("abcdef"))
    model = quick(epochs=1).fit(frame, pd.DataFrame(D, columns=list("wxyz")))
    assert model.network_.schema.label_names == tuple("wxyz")
    np.testing.assert_array_equal(model.predict(frame[list("fedcba")]), model.predict(X))
    np.testing.assert_array_equal(
        model.predict(frame[list("fedcba")].iloc[0]), model.predict(X[:1])
    )
    assert model.score(frame, pd.DataFrame(D[:, ::-1], columns=list("zyxw"))) == model.score(X, D)


@pytest.mark.parametrize("words", ["Converting", "all rows"])
def test_ctrl_c_leaves_a_usable_model(words):
    model = quick()
    with interrupt_on(words), pytest.raises(KeyboardInterrupt):
        model.fit(X, D)
    assert model.summary_["interrupted"] and not model.summary_["refitted"]
    assert relative_kl(model) < 0.5


def test_a_spent_time_budget_cuts_a_long_fit_short():
    model = SpikingLDL(epochs=100_000, time_budget=1e-3, graph="none").fit(X, D)
    assert "time budget" in model.summary_["shape_reason"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"width": 0}, "width is 0"),
        ({"n_steps": 128}, "from 1 to 127"),
        ({"mode": "50%"}, "one of 99.9%"),
        ({"loss": "mse"}, "Unknown loss"),
        ({"time_budget": float("nan")}, "time_budget is nan"),
        ({"learning_rate": 1e30, "epochs": 2}, "diverged"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(SettingError, match=message):
        quick(**settings).fit(X, D)


def test_too_few_or_unmatched_rows_are_refused():
    with pytest.raises(DataError, match="Only 4 rows"):
        quick().fit(X[:4], D[:4])
    with pytest.raises(DataError, match="300 rows of features but 299"):
        quick().fit(X, D[1:])
