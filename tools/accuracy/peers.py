"""The methods to beat, each tuned and calibrated by cross-validation on its training rows.

A peer is a list of settings. A setting learns once and answers several times, along a path of
penalties, tree depths or boosting rounds. For ordered values each answer competes twice: as it is,
and as an estimate of the value that an ordinal model turns into a distribution.
"""

from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.preprocessing import StandardScaler

from spikeldl.data.plain import PlainFeatures
from spikeldl.data.splits import assign_folds
from spikeldl.schema import Schema

N_INNER_FOLDS = 3
_PENALTIES = np.geomspace(1e3, 1e-3, 13)  # 1 / C, in scikit-learn's terms.
_LEAST_SPLITS = (2, 4, 8, 16, 32, 64, 128)
_N_TREES, _N_INNER_TREES = 300, 60
_MAX_ROUNDS, _ROUNDS_A_STEP, _PATIENCE = 600, 10, 4

# (X, D, rows to answer, whether the fit is the final one) -> the answers along the path. They are
# distributions, (n, L), or estimates of an ordered value, (n,), between -1 and 1.
Setting = Callable[[np.ndarray, np.ndarray, np.ndarray, bool], Iterator[np.ndarray]]
Finish = Callable[[np.ndarray], np.ndarray]


def answer(
    peer: str,
    X: np.ndarray,
    D: np.ndarray,
    schema: Schema,
    groups: np.ndarray | None,
    rows: np.ndarray,
) -> np.ndarray:
    """Train one of `PEERS` on `X` and `D`, and return its distributions for `rows`."""
    plain, D = PlainFeatures.fit(X, schema), D.astype(float)
    X, rows = plain.transform(X).astype(float), plain.transform(rows).astype(float)
    folds, is_ordered = assign_folds(D, N_INNER_FOLDS, groups), schema.task == "ordered"
    tried = []
    for setting in PEERS[peer](is_ordered):
        step, held_out = _best_step(setting, X, D, folds)
        fitters = [_calibration] * (held_out.ndim == 2) + [_ordinal_link] * is_ordered
        for finish in (fitter(held_out, D) for fitter in fitters):
            tried.append((_cross_entropy(D, finish(held_out)), setting, step, finish))
    _, setting, step, finish = min(tried, key=lambda one: one[0])
    return finish(next(Q for at, Q in enumerate(setting(X, D, rows, True)) if at == step))


def _best_step(
    setting: Setting, X: np.ndarray, D: np.ndarray, folds: np.ndarray
) -> tuple[int, np.ndarray]:
    """Walk the path in all folds at once. Return its best step, and the held-out answers there."""
    held = [folds == fold for fold in range(folds.max() + 1)]
    order = np.argsort(np.argsort(folds, kind="stable"))
    paths = [setting(X[~rows], D[~rows], X[rows], False) for rows in held]
    least, best_step, best = np.inf, 0, D
    for step, parts in enumerate(zip(*paths, strict=True)):
        Q = np.concatenate(parts)[order]
        loss = np.mean((Q - _value(D)) ** 2) if Q.ndim == 1 else _cross_entropy(D, Q + 1e-4)
        if loss < least:
            least, best_step, best = loss, step, Q
        elif step - best_step >= _PATIENCE:
            break
    return best_step, best


def _cross_entropy(D: np.ndarray, Q: np.ndarray) -> float:
    return float(-(D * np.log(np.maximum(Q, 1e-300))).sum(axis=1).mean())


def _value(Q: np.ndarray) -> np.ndarray:
    return Q if Q.ndim == 1 else Q @ np.linspace(-1, 1, Q.shape[1])


def _smoothed(D: np.ndarray) -> np.ndarray:
    """Add one row's worth of doubt, so that held-out rows without an error teach no certainty."""
    return (len(D) * D + 1 / D.shape[1]) / (len(D) + 1)


def _calibration(held_out: np.ndarray, D: np.ndarray) -> Finish:
    """Fit a floor and a temperature."""

    def calibrate(logs: np.ndarray, Q: np.ndarray) -> np.ndarray:
        return softmax(np.exp(logs[1]) * np.log(Q + np.exp(logs[0])), axis=1)

    targets, bounds = _smoothed(D), [(-16, 0), (-2, 2)]
    found = minimize(
        lambda logs: _cross_entropy(targets, calibrate(logs, held_out)), [-6, 0], bounds=bounds
    )
    return partial(calibrate, found.x)


def _ordinal_link(held_out: np.ndarray, D: np.ndarray) -> Finish:
    """Fit how the distribution's place and width follow the estimated value."""
    seen = _value(held_out)

    def powers(Q: np.ndarray) -> np.ndarray:
        z = (np.clip(_value(Q), seen.min(), seen.max()) - seen.mean()) / (seen.std() + 1e-9)
        return np.column_stack([z, z**2 - 1])

    basis = _polynomials(D.shape[1], 2)
    weight, bias = softmax_regression(powers(held_out), _smoothed(D), 1e-2, basis)
    return lambda Q: softmax(powers(Q) @ weight @ basis + bias, axis=1)


def _polynomials(n_labels: int, degree: int) -> np.ndarray:
    """Return orthonormal polynomials over the labels, (degree, L), from the straight line up."""
    powers = np.vander(np.linspace(-1, 1, n_labels), degree + 1, increasing=True)
    return np.linalg.qr(powers)[0].T[1:]


def softmax_regression(
    X: np.ndarray,
    D: np.ndarray,
    penalty: float,
    basis: np.ndarray,
    start: tuple[np.ndarray, np.ndarray] | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the weight and bias of ``softmax(X @ weight @ basis + bias)``.

    With the identity as `basis`, and classes, this is scikit-learn's `LogisticRegression` with
    ``C = 1 / penalty``, which takes no distributions.
    """
    shape = X.shape[1], len(basis)

    def unpack(flat: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return flat[: -D.shape[1]].reshape(shape), flat[-D.shape[1] :]

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        weight, bias = unpack(flat)
        logs = log_softmax(X @ weight @ basis + bias, axis=1)
        errors = np.exp(logs) - D
        gradient = np.append(X.T @ (errors @ basis.T) + penalty * weight, errors.sum(axis=0))
        return (penalty / 2 * (weight**2).sum() - (D * logs).sum()) / len(X), gradient / len(X)

    first = np.append(*(start or (np.zeros(shape), np.log(_smoothed(D).mean(axis=0)))))
    return unpack(minimize(loss, first, jac=True, method="L-BFGS-B", options={"ftol": 1e-7}).x)


def _linear(
    degree: int | None, X: np.ndarray, D: np.ndarray, rows: np.ndarray, is_final: bool
) -> Iterator[np.ndarray]:
    """With a `degree`, a feature's weights lie on a polynomial over the ordered labels."""
    scaler, fitted = StandardScaler().fit(X), None
    X, rows = scaler.transform(X), scaler.transform(rows)
    basis = _polynomials(D.shape[1], degree) if degree else np.eye(D.shape[1])
    for penalty in _PENALTIES:
        weight, bias = fitted = softmax_regression(X, D, penalty, basis, fitted)
        yield softmax(rows @ weight @ basis + bias, axis=1)


def _extra_trees(
    max_features: Any, X: np.ndarray, D: np.ndarray, rows: np.ndarray, is_final: bool
) -> Iterator[np.ndarray]:
    """Grow the trees once, and stop each row where each `min_samples_split` would have."""
    n_trees = _N_TREES if is_final else _N_INNER_TREES
    forest = ExtraTreesRegressor(n_trees, max_features=max_features, random_state=0).fit(X, D)
    trees = [one.tree_ for one in forest.estimators_]
    sizes = np.concatenate([tree.n_node_samples for tree in trees])
    is_leaf = np.concatenate([tree.children_left < 0 for tree in trees])
    means = np.concatenate([tree.value[:, :, 0] for tree in trees])
    visited = forest.decision_path(rows)[0].indices  # For each row, each tree from root to leaf.
    is_root = np.roll(is_leaf[visited], 1)
    for least in _LEAST_SPLITS:
        stops = is_leaf[visited] | (sizes[visited] < least)
        ends = visited[stops & (is_root | ~np.roll(stops, 1))]
        yield means[ends].reshape(len(rows), n_trees, -1).mean(axis=1)


def _boosting(
    options: dict[str, Any], X: np.ndarray, D: np.ndarray, rows: np.ndarray, is_final: bool
) -> Iterator[np.ndarray]:
    """LightGBM on the cross-entropy to the distributions, or on the squared error of the value."""
    lightgbm, n_labels = import_module("lightgbm"), D.shape[1]
    is_value, prior = options.get("objective") == "l2", np.log(_smoothed(D).mean(axis=0))

    def derivatives(logits: np.ndarray, _: Any) -> tuple[np.ndarray, np.ndarray]:
        Q = softmax(logits + prior, axis=1)
        return Q - D, Q * (1 - Q) * n_labels / (n_labels - 1)

    options = {
        "objective": "none",
        "num_class": 1 if is_value else n_labels,
        "learning_rate": 0.04 if is_value else 0.1,
        "min_data_in_leaf": 10,
        "feature_fraction": min(0.7, 2 / np.sqrt(X.shape[1])),
        "lambda_l2": 0.3,
        "max_bin": 63,
        "force_col_wise": True,
        "num_threads": 1,
        "verbose": -1,
    } | options
    booster = lightgbm.Booster(options, lightgbm.Dataset(X, _value(D), params=options))
    total = 0 if is_value else prior
    for _ in range(_MAX_ROUNDS // _ROUNDS_A_STEP):
        before = booster.current_iteration()
        for _ in range(_ROUNDS_A_STEP):
            booster.update(fobj=None if is_value else derivatives)
        total = total + booster.predict(rows, before, raw_score=True, num_threads=1)
        yield np.asarray(total) if is_value else softmax(total, axis=1)


def _boosting_settings(is_ordered: bool) -> list[Setting]:
    shapes: list[dict[str, Any]] = [{"num_leaves": 3}, {"num_leaves": 12}]
    shapes.append({"num_leaves": 12, "extra_trees": True, "min_data_in_leaf": 5})
    if is_ordered:
        shapes = [{"num_leaves": 6}, *(shape | {"objective": "l2"} for shape in shapes)]
    return [partial(_boosting, shape) for shape in shapes]


PEERS: dict[str, Callable[[bool], list[Setting]]] = {
    "linear": lambda is_ordered: [
        partial(_linear, degree) for degree in ((None, 1, 2) if is_ordered else (None,))
    ],
    "extra trees": lambda _: [partial(_extra_trees, share) for share in ("sqrt", 0.7)],
    "boosting": _boosting_settings,
}
