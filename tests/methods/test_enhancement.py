import csv
import io

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn.base import clone
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from toy_data import toy_rows

from spikeldl import metrics
from spikeldl.cli.main import main
from spikeldl.data import load_dataset, write_table
from spikeldl.errors import DataError
from spikeldl.train.methods import LP, enhancement
from spikeldl.train.methods.catalogue import ENHANCERS, make_method
from spikeldl.train.methods.logical import to_logical

X, D = toy_rows(200)
Y = to_logical(D)


def test_labels_are_switched_on_until_they_hold_half_the_mass():
    rows = np.array([[0.1, 0.5, 0.4], [0.3, 0.3, 0.4], [0.2, 0.45, 0.35]])
    assert to_logical(rows).tolist() == [[0, 1, 0], [1, 0, 1], [0, 1, 1]]


@pytest.mark.parametrize("name", ENHANCERS)
def test_enhancers_beat_the_mean_and_rank_the_labels_that_were_off(name):
    Q = make_pipeline(StandardScaler(), clone(make_method(name))).fit_transform(X, Y)
    assert metrics.kl(D, Q) < 0.7 * metrics.kl(D, np.tile(D.mean(axis=0), (len(D), 1)))
    # Y itself says nothing of the order among the labels that are off.
    both_off = (Y[:, 0] == 0) & (Y[:, 1] == 0)
    assert np.corrcoef(*(np.log(P[both_off, 0] / P[both_off, 1]) for P in (D, Q)))[0, 1] > 0.15


@pytest.mark.parametrize("name", ENHANCERS)
def test_two_labels_ten_rows_and_a_row_with_no_label_work_and_repeat(name):
    labels = np.vstack([np.eye(2)[np.arange(9) % 2], [0, 0]])
    first, second = (make_method(name).fit_transform(X[:10], labels) for _ in range(2))
    assert first.sum(axis=1) == pytest.approx(np.ones(10))
    assert (first == second).all()


def test_lp_reaches_its_closed_form_and_blocks_come_close(monkeypatch):
    lp = LP().fit(X, Y)
    affinity = rbf_kernel(lp.scaling_(X), gamma=1 / 20)
    S = affinity / np.sqrt(np.outer(*[affinity.sum(axis=1)] * 2))
    expected = softmax(0.5 * np.linalg.solve(np.eye(len(X)) - 0.5 * S, Y), axis=1)
    assert lp.distributions_ == pytest.approx(expected, abs=1e-5)
    monkeypatch.setattr(enhancement, "MAX_BLOCK_ROWS", 100)
    assert 1e-4 < np.abs(LP().fit_transform(X, Y) - expected).max() < 0.02


def test_score_matches_a_data_frames_labels_by_name():
    labels = pd.DataFrame(Y).add_prefix("emotion ")
    lp = LP().fit(X, labels)
    assert lp.score(X, labels.iloc[:, ::-1]) == lp.score(X, Y) != lp.score(X, Y[:, ::-1])


def test_grid_search_scores_enhancers_on_held_out_labels():
    search = GridSearchCV(LP(), {"alpha": [0.99, 0.5]}, cv=2).fit(X, Y)
    assert search.best_params_ == {"alpha": 0.5}


def test_labels_other_than_0_and_1_are_refused():
    with pytest.raises(DataError, match="only 0 and 1"):
        LP().fit(X, D)


def table(folder, labels):
    path = folder / "tags.csv"
    write_table(path, [*"vwxyz", "=a", *"bcd"], np.hstack([X, labels]))
    return str(path)


def test_the_command_writes_a_file_that_train_reads(tmp_path):
    labels, out = Y.copy(), tmp_path / "out.csv"
    labels[3] = np.nan
    assert main(["enhance", table(tmp_path, labels), "--labels", "6:9", "--out", str(out)]) == 0
    written, kept = load_dataset(out, "6:9"), np.arange(len(X)) != 3
    assert (written.X == X).all()
    assert np.isnan(written.D[3]).all()
    assert written.D[kept] == pytest.approx(LP().fit_transform(X[kept], Y[kept]), abs=1e-6)


def test_the_command_binarises_distributions_only_when_asked(tmp_path, capsys):
    command = ["enhance", table(tmp_path, D), "--labels", "6:9", "--labels-only"]
    assert main(command) == 1
    assert "--binarise" in capsys.readouterr().err
    assert main([*command, "--binarise"]) == 0
    header, *rows = csv.reader(io.StringIO(capsys.readouterr().out))
    assert header == ["'=a", "b", "c", "d"]
    assert np.array(rows, float) == pytest.approx(LP().fit_transform(X, Y), abs=1e-6)


def test_the_command_never_overwrites_its_input(tmp_path):
    path = table(tmp_path, Y)
    assert main(["enhance", path, "--labels", "6:9", "--out", path, "--force"]) == 1
    assert load_dataset(path, "6:9").D.min() == 0
