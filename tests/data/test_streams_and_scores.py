"""`predict -` outlives a bad row, and `score` reads a file as `predict` and `train` do."""

import io
import json
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from networks import random_network, random_rows

from spikeldl.cli.main import main
from spikeldl.cli.score import describe_classes
from spikeldl.data import load_dataset
from spikeldl.export import export
from spikeldl.network import simulate
from spikeldl.schema import Schema

pytestmark = pytest.mark.filterwarnings("ignore::spikeldl.data.DataWarning")

X = random_rows(30, 3)
X[:, 1] = np.arange(30) % 2
X[::7, 2] = np.nan
FRAME = pd.DataFrame({"mass": X[:, 0], "site": ["east", "west"] * 15, "bill": X[:, 2]})
KINDS = np.array(["ant", "bee", "cod"])[np.arange(30) % 3]
HEADER = "mass,site,bill\n"


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def make_model(source, labels=None, **options):
    """Export a random network with the schema that training on `source` would give it."""
    dataset = load_dataset(source, labels, **options)
    network = random_network(
        dataset.X.shape[1], n_labels=dataset.D.shape[1], gaps=dataset.schema.gaps
    )
    network = replace(network, schema=dataset.schema)
    export(network, "model.onnx", "float32")
    return simulate(network, dataset.X)


@pytest.fixture
def Q():
    FRAME.assign(kind=KINDS, subject=np.arange(30) // 6).to_csv("train.csv", index=False)
    return make_model("train.csv", "kind")


@pytest.fixture
def run(capsys, monkeypatch):
    def run_command(command, *words, stdin=b"", status=0):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        found = main([command, "model.onnx", *words, "--engine", "onnx"])
        out, err = capsys.readouterr()
        assert found == status, err
        return out, err

    return run_command


def answers(out):
    return pd.read_csv(io.StringIO(out))


def test_categories_and_gaps_are_read_as_in_training(Q, run):
    FRAME.iloc[:, ::-1].to_csv("new.csv", index=False, na_rep="NA")
    np.testing.assert_allclose(answers(run("predict", "new.csv")[0]), Q, atol=1e-5)


def test_rows_without_a_header_may_have_the_columns_of_the_training_file(Q, run):
    pd.read_csv("train.csv").to_csv("new.csv", index=False, header=False)
    np.testing.assert_allclose(answers(run("predict", "new.csv")[0]), Q, atol=1e-5)


BAD_ROWS = {
    b"1,north,2": "'north' is no category",
    b",east,2": "no gaps in training",
    b"1,east,inf": "infinite",
    b"1,east": "has 2 cells",
    b"1,east,2,3": "has 4 cells",
    b"1x,east,2": "'1x' is not a number",
    b'1,"east,2': "quotation mark",
    b"1,\xff\x00,2": "not utf-8 text",
    b",,": "no gaps in training",
}


@pytest.mark.parametrize("bad", BAD_ROWS)
@pytest.mark.parametrize(("header", "place"), [(True, 0), (True, 11), (False, 11)])
def test_a_stream_outlives_a_bad_row(Q, run, caplog, bad, header, place):
    lines = FRAME.to_csv(index=False, header=False).encode().splitlines()
    lines[place:place] = [bad, b""]
    out, err = run(
        "predict", "-", stdin=HEADER.encode() * header + b"\n".join([*lines, bad]), status=1
    )
    expected = np.insert(Q, [place, len(Q)], np.nan, axis=0)
    np.testing.assert_allclose(answers(out), expected, atol=1e-5)
    assert out.splitlines()[1 + place] == ",,"
    assert f"standard input, row {1 + header + place}" in caplog.text
    assert BAD_ROWS[bad] in caplog.text
    assert "2 of 32 rows got no answer" in err


def test_a_stream_may_be_joined_in_mid_line(Q, run):
    out, _ = run(
        "predict", "-", stdin=FRAME.to_csv(index=False, header=False).encode()[15:], status=1
    )
    np.testing.assert_allclose(answers(out)[1:], Q[1:], atol=1e-5)


def test_a_bad_row_keeps_its_id(Q, run):
    out, _ = run("predict", "-", "--id", "n", stdin=f"n,{HEADER}7,x,east,1\n".encode(), status=1)
    assert out == "n,ant,bee,cod\n7,,,\n"


def test_a_file_stops_at_its_first_fault(Q, run):
    FRAME.replace("west", "north").to_csv("new.csv", index=False)
    out, err = run("predict", "new.csv", status=1)
    assert (out, "row 3, column 'site': 'north'" in err) == ("", True)


def test_a_score_counts_the_models_classes_whatever_the_file_holds(Q, run):
    rows = KINDS != "ant"
    FRAME.assign(Kind=KINDS)[rows].iloc[:, ::-1].to_csv("test.csv", index=False)
    found = json.loads(run("score", "test.csv", "--json")[0])
    truth, Q = np.arange(30)[rows] % 3, Q[rows]
    assert found["metrics"]["accuracy"] == pytest.approx(np.mean(Q.argmax(axis=1) == truth))
    assert found["metrics"]["kl"] == pytest.approx(-np.log(Q[np.arange(20), truth]).mean(), 1e-4)
    assert (found["classes"]["counts"], found["classes"]["recalls"][0]) == ([0, 10, 10], None)
    assert "taken for" in run("score", "test.csv")[0]


def test_labels_that_a_model_cannot_place_are_named(Q, run):
    FRAME.assign(truth=["ant", "elk"] * 15).to_csv("test.csv", index=False)
    assert "--labels" in run("score", "test.csv", status=1)[1]
    assert (
        "row 3, column 'truth': 'elk'" in run("score", "test.csv", "--labels", "truth", status=1)[1]
    )


def test_shares_are_scored_by_name(run):
    D = pd.DataFrame(np.random.default_rng(0).dirichlet([1, 2, 9], 30), columns=["a", "b", "c"])
    FRAME.join(D).to_csv("train.csv", index=False)
    Q = make_model("train.csv", "a:c")
    FRAME.join(D).iloc[:, ::-1].to_csv("test.csv", index=False)
    for words in ([], ["--labels", "c:a"]):
        found = json.loads(run("score", "test.csv", "--json", *words)[0])["metrics"]
        assert found["chebyshev"] == pytest.approx((D - Q).abs().max(axis=1).mean(), 1e-4)
    assert "no better than always answering" in run("score", "test.csv")[0]


def test_an_ordered_value_beyond_the_bins_costs_its_whole_error(run):
    FRAME.assign(age=np.arange(30) * 7 % 11 + 0.25).to_csv("train.csv", index=False)
    expected = make_model("train.csv", "age", bins=11) @ (np.arange(11) + 0.25)
    FRAME.assign(age=500).to_csv("test.csv", index=False)
    found = json.loads(run("score", "test.csv", "--json")[0])["metrics"]
    assert found["mae"] == pytest.approx(500 - expected.mean(), 1e-5)


def test_classes_come_from_file_names_as_in_training(run):
    FRAME[:20].to_csv("ant.csv", index=False)
    FRAME[20:].to_csv("bee.csv", index=False)
    make_model(["ant.csv", "bee.csv"])
    assert json.loads(run("score", "bee.csv", "--json")[0])["classes"]["counts"] == [0, 10]


def test_a_model_that_only_knows_the_commonest_class_is_called_so():
    D, schema = np.eye(2)[[0, 0, 0, 1]], Schema(("ok", "fire"), task="classes")
    assert describe_classes(D, np.eye(2)[[0] * 4], schema).splitlines() == [
        "class  rows  recall  taken for:  ok  fire",
        "ok        3  100.0%               3     0",
        "fire      1    0.0%               1     0",
        "",
        "The model is no better than always answering the commonest class, 'ok': "
        "75.0% of rows are right, against 75.0%.",
    ]
    assert "no better" not in describe_classes(D, D, schema)
