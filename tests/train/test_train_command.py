from pathlib import Path

import numpy as np
import pytest
from learnable import interrupt_on, learnable

from spikeldl import metrics
from spikeldl.cli.main import main
from spikeldl.cli.train_summary import describe_run
from spikeldl.formats import read_json
from spikeldl.network import load_network, simulate
from spikeldl.network.integer import to_integers
from spikeldl.runtime import Predictor

X, D = learnable()
OPTIONS = ["--width", "32", "--depth", "3", "--epochs", "5", "--steps", "15"]


@pytest.fixture
def train(tmp_path):
    np.savez(tmp_path / "data.npz", features=X, labels=D)
    command = ["train", str(tmp_path / "data.npz"), "--out", str(tmp_path / "run"), *OPTIONS]
    return lambda *more: main([*command, *more])


def test_train_writes_a_run_whose_scores_are_its_holdout_models_on_held_out_rows(
    train, tmp_path, capsys
):
    assert train() == 0
    run, printed = tmp_path / "run", capsys.readouterr().out
    summary, held = read_json(run / "summary.json", "summary"), np.load(run / "validation/rows.npz")
    for name in ("snn", "mlp"):
        Q = simulate(load_network(run / f"validation/{name}.npz"), held["features"])
        kl = metrics.kl(held["labels"], Q)
        assert summary["scores"][name]["kl"] == pytest.approx(kl, rel=1e-3)
        assert f"{kl:.4f}" in printed
    assert len(printed.splitlines()) <= 6 and "Tried" not in printed
    assert "Tried" in describe_run(summary, run, verbose=True)
    rival = simulate(to_integers(load_network(run / "mlp.npz")), X)
    np.testing.assert_allclose(Predictor(run / "mlp.onnx", "event").predict(X), rival, atol=1e-5)
    expected = simulate(load_network(run / "snn.npz"), X)
    np.testing.assert_allclose(Predictor(run / "snn.onnx", "onnx").predict(X), expected, atol=1e-5)
    assert load_network(run / "ann.npz").n_steps is load_network(run / "mlp.npz").n_steps is None


def test_an_earlier_run_is_replaced_only_with_force(train, tmp_path, capsys):
    model = tmp_path / "run/snn.onnx"
    train()
    first = model.read_bytes()
    assert train("--seed", "1") == 1
    assert "--force" in capsys.readouterr().err and model.read_bytes() == first
    assert train("--seed", "1", "--force", "--warm-start", str(tmp_path / "run")) == 0
    assert model.read_bytes() != first


def test_ctrl_c_saves_the_best_models_without_replacing_a_run(train, tmp_path):
    train()
    first = (tmp_path / "run/snn.onnx").read_bytes()
    with interrupt_on("all rows"):
        assert train("--force") == 130
    assert (tmp_path / "run/snn.onnx").read_bytes() == first
    assert read_json(tmp_path / "run/interrupted/summary.json", "summary")["interrupted"]
    Predictor(tmp_path / "run/interrupted/snn.onnx", "onnx").verify()


def test_force_never_replaces_the_input(train, tmp_path, capsys):
    train()
    rows = tmp_path / "run/validation/rows.npz"
    assert main(["train", str(rows), "--out", str(tmp_path / "run"), "--force"]) == 1
    assert "also an input" in capsys.readouterr().err


def test_the_stored_sample_of_a_summary_is_still_described():
    summary = read_json(Path(__file__).parents[1] / "samples/summary-1.json", "summary")
    assert "Tried" in describe_run(summary, "run", verbose=True)
    assert "no better than" in describe_run(summary | {"beats_mean": False}, "run")


def test_files_named_by_class_are_trained_on_and_a_test_file_is_scored(tmp_path, capsys):
    rows = [f"{a:.3f},{b:.3f}" for a, b in X[:, :2]]
    names = np.where(X[:, 0] > 0, "plum", "lime")
    for name in ("plum", "lime"):
        own = [row for row, found in zip(rows[:200], names, strict=False) if found == name]
        (tmp_path / f"{name}.csv").write_text("\n".join(["size,weight", *own]))
    (tmp_path / "new").mkdir()
    new = [row for row, found in zip(rows[200:], names[200:], strict=True) if found == "plum"]
    (tmp_path / "new/plum.csv").write_text("\n".join(["size,weight", *new]))
    data = [str(tmp_path / name) for name in ("plum.csv", "lime.csv")]
    command = ["train", *data, "--out", str(tmp_path / "run"), *OPTIONS, "--force"]
    assert main([*command, "--test", str(tmp_path / "absent.csv")]) == 1
    assert not (tmp_path / "run").exists()
    assert main([*command, "--test", str(tmp_path / "new/plum.csv")]) == 0
    printed = capsys.readouterr().out
    assert "feature   'size', 'weight'" in printed and f"{len(new)} rows" in printed
    assert main(command) == 0 and "recall" in capsys.readouterr().out


def test_a_bad_option_is_refused_before_anything_is_written(train, tmp_path, capsys):
    assert train("--depth", "0") == 1
    assert "depth is 0" in capsys.readouterr().err and not (tmp_path / "run").exists()
