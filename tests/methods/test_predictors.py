import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.base import clone
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from toy_data import toy_rows

from spikeldl import metrics
from spikeldl.errors import DataError, SettingError
from spikeldl.train import methods
from spikeldl.train.methods import kernel
from spikeldl.train.methods.catalogue import PREDICTORS, make_method, parse_method
from spikeldl.train.methods.solvers import project_simplex

X, D = toy_rows(260)
TRAIN, TEST = slice(200), slice(200, None)
MEAN_KL = metrics.kl(D[TEST], np.tile(D[TRAIN].mean(axis=0), (60, 1)))
CLASSIFIERS = [name for name in PREDICTORS if name.endswith(("ldl4c", "hr", "ldlm"))]
# One name for each class, and the losses with state of their own.
DISTINCT = [*{kind: name for name, (kind, _) in PREDICTORS.items()}.values(), "s-kld", "s-scl"]


def quick(name, effort=30):
    """Return a method with its inner search switched off."""
    known = make_method(name).get_params()
    settings = {"epochs": effort, "max_iter": effort, "n_estimators": effort, "n_rounds": 2}
    settings |= {"learning_rate": 0.03, "penalty": 0.01, "sparsity": 0.001}
    settings |= {"estimator": quick("ridge", effort)} if "estimator" in known else {}
    return make_method(name, **{key: value for key, value in settings.items() if key in known})


def held_out_kl(method, features=X, labels=D):
    return -method.fit(features[TRAIN], labels[TRAIN]).score(features[TEST], D[TEST])


@pytest.mark.parametrize("name", [n for n in PREDICTORS if n not in ("mean", *CLASSIFIERS)])
def test_every_method_learns(name):
    assert held_out_kl(clone(quick(name))) < MEAN_KL / 3


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_every_classifier_finds_the_top_label(name):
    Q = quick(name).fit(X[TRAIN], D[TRAIN]).predict(X[TEST])
    assert metrics.accuracy(D[TEST], Q) > 0.7


@pytest.mark.parametrize("name", ["ridge", "bfgs-lld", "kernel-ridge", "ldlsf", "s-kld"])
def test_inner_splits_stop_a_method_from_learning_noise(name):
    noise = np.random.default_rng(1).standard_normal((260, 150))
    assert held_out_kl(make_method(name), noise) < 1.15 * MEAN_KL


@pytest.mark.parametrize("name", DISTINCT)
@pytest.mark.parametrize("n_labels", [2, 3])
def test_awkward_data_still_gives_distributions(name, n_labels):
    """Ten rows, wild units, a constant column, a label that is always zero, far-off new rows."""
    features = toy_rows(10)[0] * [1e9, 1e-9, 1, 0, 1]
    labels = np.eye(n_labels)[np.arange(10) % 2]
    Q = quick(name, 2).fit(features, labels).predict(np.vstack([features, features * 1e6]))
    assert Q.shape == (20, n_labels)
    assert (Q >= 0).all()
    assert Q.sum(axis=1) == pytest.approx(np.ones(20))


@pytest.mark.parametrize("name", DISTINCT)
def test_a_fit_repeats_and_works_in_a_pipeline(name):
    pipeline = make_pipeline(StandardScaler(), quick(name, 2))
    first, second = (clone(pipeline).fit(X[:40], D[:40]).predict(X[TEST]) for _ in range(2))
    assert (first == second).all()


def test_grid_search_prefers_the_better_setting_also_of_an_inner_estimator():
    pipeline = make_pipeline(StandardScaler(), methods.ShallowSLDL(methods.LinearLDL(), 3))
    grid = {"shallowsldl__estimator__penalty": [100.0, 0.001]}
    search = GridSearchCV(pipeline, grid, cv=2).fit(X, D)
    assert search.best_params_ == {"shallowsldl__estimator__penalty": 0.001}
    search = GridSearchCV(quick("s-kld"), {"epochs": [1, 20]}, cv=2).fit(X, D)
    assert search.best_params_ == {"epochs": 20}


def test_ridge_softmax_on_classes_is_logistic_regression():
    ours = methods.LinearLDL(penalty=0.05).fit(X, np.eye(4)[D.argmax(axis=1)])
    scaled = ours.scaling_(X)
    peer = LogisticRegression(C=1 / (0.05 * len(X)), tol=1e-8).fit(scaled, D.argmax(axis=1))
    assert ours.predict(X) == pytest.approx(peer.predict_proba(scaled), abs=2e-3)


def test_kernel_ridge_agrees_with_scikit_learn_and_landmarks_come_close(monkeypatch):
    ours = methods.KernelRidgeLDL(gamma=1.0, penalty=3.0).fit(X, D)
    scaled, mean = ours.scaling_(X), D.mean(axis=0)
    peer = KernelRidge(3.0, kernel="rbf", gamma=1 / 20).fit(scaled, D - mean).predict(scaled) + mean
    clear = peer.min(axis=1) > 0.02  # Elsewhere ours lifts the degrees.
    assert ours.predict(X)[clear] == pytest.approx(peer[clear], abs=1e-4)
    monkeypatch.setattr(kernel, "MAX_LANDMARKS", 100)
    sampled = clone(ours).fit(X, D)
    assert len(sampled.landmarks_) == 100
    assert sampled.predict(X) == pytest.approx(ours.predict(X), abs=0.01)


def test_aa_knn_averages_the_nearest_rows():
    nearest = np.linalg.norm(X[TRAIN] - X[-1], axis=1).argsort()[:5]
    Q = methods.AAkNN().fit(X[TRAIN], D[TRAIN]).predict(X[-1:])
    assert Q[0] == pytest.approx(D[nearest].mean(axis=0), abs=1e-6)


def test_simplex_projection_of_a_case_worked_on_paper():
    projected = project_simplex(torch.tensor([[0.9, 0.5, -0.3]]))
    assert projected[0].tolist() == pytest.approx([0.7, 0.3, 0])


@pytest.mark.parametrize("name", ["incomldl", "s-incomldl", "s-kld", "s-scl", "ldlf"])
def test_unobserved_cells_are_not_read_as_zeros(name):
    hidden = D.copy()
    # Read as zeros, these gaps would starve the first label.
    hidden[np.random.default_rng(0).random(D.shape) < [0.8, 0.3, 0.3, 0.3]] = np.nan
    assert held_out_kl(quick(name), labels=hidden) < MEAN_KL / 4


def test_unlabelled_rows_are_left_out_and_partial_rows_refused_where_they_cannot_be_used():
    labels = D.copy()
    labels[TEST] = np.nan
    expected = methods.AAkNN().fit(X[TRAIN], D[TRAIN]).predict(X)
    assert methods.AAkNN().fit(X, labels).predict(X) == pytest.approx(expected)
    labels[2, 0] = np.nan
    with pytest.raises(DataError, match=r"Row 3 .* incomldl"):
        methods.AAkNN().fit(X, labels)


def test_the_subtask_loss_teaches_the_subtask_head():
    errors = []
    for weight in (0, 1):
        net = quick("s-kld").set_params(subtask_weight=weight).fit(X, D)
        parts = net.net_.subtasks(net.net_.encoder(torch.tensor(net.scaling_(X))))
        errors.append(net.net_.subtasks.loss(parts, torch.tensor(D)).item())
    assert errors[1] < errors[0] / 2


@pytest.mark.parametrize(
    "setting", ["join=subtasks", "join=representation", "normalisation=min-max", "n_bins=3"]
)
def test_each_ablation_learns_and_changes_the_model(setting):
    changed = quick("s-kld").set_params(**parse_method(f"s-kld:{setting}")[1])
    assert held_out_kl(quick("s-kld")) != held_out_kl(changed) < MEAN_KL / 3


def test_settings_are_parsed_by_kind():
    assert parse_method(
        "SNN:width=64,mode=99.9%,views=True,epochs=null,graph=none,weight-decay=1e-3"
    ) == (
        "snn",
        {
            "width": 64,
            "mode": "99.9%",
            "views": True,
            "epochs": None,
            "graph": "none",
            "weight_decay": 1e-3,
        },
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("s-kdl", "Did you mean s-kld"),
        ("aa-knn:k=3", "n_neighbors"),
        ("aa-knn:n_neighbors", "no value"),
        ("aa-knn:n_neighbors=0", "a count from 1"),
        ("ridge:penalty=nan", "a number from 0"),
        ("ridge:loss=mse", "Unknown loss"),
        ("s-shallow:estimator=lp", "inner estimator"),
        ("extra-trees:max_features=7.5", "max_features"),
        ("s-kld:width=100000", "at most"),
        ("s-kld:random_state=99999999999", "at most"),
        ("s-kld:learning_rate=1e30,epochs=5", "diverged"),
    ],
)
def test_a_wrong_setting_is_named(text, cause):
    with pytest.raises(SettingError, match=cause):
        name, settings = parse_method(text)
        make_method(name, **settings).fit(X, D).predict(X)


def test_df_ldl_refuses_more_labels_than_its_pairs_allow():
    with pytest.raises(DataError, match="limit is 30"):
        methods.DFLDL().fit(*toy_rows(n_labels=31))


def test_aa_knn_refuses_a_search_that_would_take_too_long():
    features, labels = toy_rows(320_000, 2, 1)
    with pytest.raises(DataError, match="pairs"):
        methods.AAkNN().fit(features, labels).predict(features)


def test_score_matches_a_data_frames_labels_by_name():
    labels = pd.DataFrame(D).add_prefix("emotion ")
    method = quick("ridge").fit(X, labels)
    assert (
        method.score(X, labels.iloc[:, ::-1]) == method.score(X, D) != method.score(X, D[:, ::-1])
    )
    with pytest.raises(DataError, match="emotion 0"):
        method.score(X, labels.rename(columns={"emotion 0": "joy"}))


def test_a_data_frames_columns_are_matched_by_name():
    frame = pd.DataFrame(X, columns=list("abcde"))
    method = quick("ridge").fit(frame, D)
    assert (method.predict(frame[list("edcba")]) == method.predict(X)).all()
