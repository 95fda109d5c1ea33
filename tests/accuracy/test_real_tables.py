"""The comparison on real tables is fair: honest folds, and peers that are what they claim."""

from dataclasses import replace
from importlib import metadata

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import LogisticRegression

from spikeldl.data import Dataset, make_labels
from spikeldl.metrics import kl
from tools.accuracy import peers, tables
from tools.accuracy.__main__ import main
from tools.accuracy.comparison import compare, report


def test_tables_set_aside_never_change():
    assert tables.UNTOUCHED == ("vowels", "italy-power", "orange-juice", "wages", "bike-hires")


def test_table_set_aside_is_not_scored_by_accident(capsys):
    with pytest.raises(SystemExit):
        main(["wages"])
    assert "wages is not among these tables" in capsys.readouterr().err


@pytest.mark.parametrize("name", tables.TABLES)
def test_table_is_fully_labelled_and_no_column_gives_the_answer(name):
    try:
        data = tables.load(name)
    except (ModuleNotFoundError, metadata.PackageNotFoundError) as error:
        pytest.skip(f"needs the accuracy extra: {error}")
    assert 150 <= len(data.X) <= tables.MAX_ROWS
    np.testing.assert_allclose(data.D.sum(axis=1), 1, atol=1e-5)
    value = data.D @ np.arange(data.D.shape[1])
    varied = [column for column in np.nan_to_num(data.X).T if np.ptp(column)]
    assert max(abs(np.corrcoef(column, value)[0, 1]) for column in varied) < 0.96


def test_sample_keeps_groups_whole():
    units = np.repeat(np.arange(50), np.arange(50) % 7 + 1)
    kept = tables.sample_whole(units, 100)
    assert 93 < kept.sum() <= 100
    assert not set(units[kept]) & set(units[~kept])


def test_linear_peer_is_logistic_regression():
    data = tables.load("iris")
    X = ((data.X - data.X.mean(axis=0)) / data.X.std(axis=0)).astype(float)
    weight, bias = peers.softmax_regression(X, data.D.astype(float), 2.0, np.eye(3))
    stock = LogisticRegression(C=0.5, tol=1e-8).fit(X, data.D.argmax(axis=1))
    # Both stop short of the optimum.
    np.testing.assert_allclose(softmax(X @ weight + bias, 1), stock.predict_proba(X), atol=5e-3)


def test_trees_peer_starts_as_the_stock_forest_and_ends_at_the_mean():
    data = tables.load("iris")
    X, D, rows = data.X[::2], data.D[::2].astype(float), data.X[1::2]
    first, *_, last = peers.PEERS["extra trees"](False)[0](X, D, rows, True)
    stock = ExtraTreesRegressor(300, max_features="sqrt", random_state=0).fit(X, D)
    np.testing.assert_allclose(first, stock.predict(rows), atol=1e-12)
    np.testing.assert_allclose(last, 1 / 3)  # 75 rows are too few for the last step to split.


@pytest.mark.parametrize("name", ["penguins", "diabetes"])
@pytest.mark.parametrize("peer", peers.PEERS)
def test_peer_beats_the_mean_and_never_answers_zero(name, peer):
    if peer == "boosting":
        pytest.importorskip("lightgbm")
    data = tables.load(name)
    Q = peers.answer(peer, data.X[::2], data.D[::2], data.schema, None, data.X[1::2])
    mean = np.tile(data.D[::2].mean(axis=0), (len(Q), 1))
    assert Q.min() > 0
    assert kl(data.D[1::2], Q) < 0.9 * kl(data.D[1::2], mean)


class Stranger:
    """Answers 3:1 for the first class, and checks that it has met nobody it is asked about."""

    def fit(self, X, D, schema, groups):
        assert np.array_equal(groups, X[:, 0])
        self.met, self.summary_ = set(groups), {"scores": {"snn": {"accuracy": 0.625}}}
        return self

    def predict(self, X):
        assert not self.met & set(X[:, 0])
        return np.tile([0.75, 0.25], (len(X), 1))


@pytest.fixture
def subjects():
    groups, classes = np.repeat(np.arange(5), 40), np.tile([0, 0, 0, 1], 50)
    signal = classes + np.random.default_rng(0).normal(size=200)
    X = np.column_stack([groups, signal]).astype(np.float32)
    return Dataset("toy", X, *make_labels(classes, "classes"), groups)


def test_report_scores_new_subjects_against_the_best_peer(subjects, tmp_path):
    found = compare(subjects, Stranger, tmp_path, rivals=["linear"])
    entropy = -(0.75 * np.log(0.75) + 0.25 * np.log(0.25))
    assert sorted(found.tested) == list(range(200))
    assert found.ratio == pytest.approx(entropy / found.kl("linear"), rel=1e-5)
    text = report([found])
    assert text.count(f"{found.ratio:.3f}") == 2  # Its own row, and the geometric mean.
    assert "spikeldl: 75.0%; by subject 75.0% to 75.0%" in text
    assert "fold by fold: 62.5%" in text


def test_cached_answers_serve_only_the_same_rows(subjects, tmp_path):
    compare(subjects, None, tmp_path, 1, ["linear"])
    [path] = tmp_path.iterdir()
    np.save(path, np.full((40, 2), 0.5))
    assert compare(subjects, None, tmp_path, 1, ["linear"]).kl("linear") == pytest.approx(np.log(2))
    changed = replace(subjects, X=subjects.X * 2)
    assert compare(changed, None, tmp_path, 1, ["linear"]).kl("linear") != pytest.approx(np.log(2))
