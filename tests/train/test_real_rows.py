"""Subjects, time, near-copies, categories, gaps, weights and users' own teachers."""

import numpy as np
import onnx
import pandas as pd
import pytest
from learnable import QUICK, learnable
from onnx import TensorProto, helper, numpy_helper

from spikeldl import metrics
from spikeldl.cli.train_summary import describe_run
from spikeldl.data import make_labels
from spikeldl.errors import DataError, FormatError
from spikeldl.export import export
from spikeldl.runtime import Predictor
from spikeldl.train import SpikingLDL
from spikeldl.train.fit.near_copies import find_near_copies
from spikeldl.train.fit.rows import hold_out
from spikeldl.train.model.encoding import fit_encoding, to_levels

RNG = np.random.default_rng(0)
X, D = learnable()
TAUGHT = {"width": 32, "depth": 2, "epochs": 15, "batch_size": 256}


def repeated_subjects(n_subjects=40, n_repeats=8):
    """Each subject has features of its own, and labels that they say nothing about."""
    rng = np.random.default_rng(1)
    subjects = rng.permutation(n_subjects * n_repeats) % n_subjects
    rows = rng.normal(size=(n_subjects, 8))[subjects] + 0.01 * rng.normal(size=(len(subjects), 8))
    return rows.astype(np.float32), rng.dirichlet(np.ones(3), n_subjects)[subjects], subjects


def test_whole_groups_are_held_out_so_remembering_them_scores_nothing():
    rows, labels, subjects = repeated_subjects()
    names = [f"subject {number}" for number in subjects]
    model = SpikingLDL(**TAUGHT).fit_with_baseline(rows, labels, groups=names)
    scores = model.summary_["scores"]
    assert scores["snn"]["kl"] > 0.8 * scores["mean"]["kl"]
    assert "whole groups" in (text := describe_run(model.summary_, "run")) and "no better" in text


def test_near_copies_are_also_scored_held_out_whole():
    summary = SpikingLDL(**TAUGHT).fit_with_baseline(*repeated_subjects()[:2]).summary_
    mixed, apart = summary["scores"], summary["without_near_copies"]
    assert mixed["snn"]["kl"] < 0.3 * mixed["mean"]["kl"]
    assert apart["snn"]["kl"] > 0.8 * apart["mean"]["kl"]
    assert "near-copies" in describe_run(summary, "run")


def test_near_copies_are_found_in_repeats_and_windows_and_not_in_independent_rows():
    def found(rows):
        return find_near_copies(to_levels(fit_encoding(rows), rows))

    rows, _, subjects = repeated_subjects()
    assert len(set(zip(found(rows), subjects, strict=True))) == 40
    assert (np.diff(found(RNG.normal(size=(400, 10)).cumsum(axis=0))) >= 0).all()
    assert found(RNG.normal(size=(400, 5))) is None and found(RNG.normal(size=(400, 50))) is None


def test_the_latest_rows_are_held_out_and_no_row_of_a_held_group_is_kept():
    times, groups = RNG.permutation(len(D)), np.arange(len(D)) % 10
    split = hold_out(D, 5, times=times)
    assert times[split.held].min() > times[split.kept].max()
    split = hold_out(np.where(times[:, None] % 3, D, np.nan), 5, groups=groups)
    assert not set(groups[split.held]) & set(groups[split.kept])


def test_categories_and_gaps_are_learnt_and_exported(tmp_path):
    rng = np.random.default_rng(2)
    site, size = rng.choice(["north", "east", "south", "west"], 400), rng.normal(size=400)
    size[rng.random(400) < 0.15] = np.nan
    is_odd = np.isin(site, ["north", "west"]) != (size > 0)
    labels, schema = make_labels(np.where(np.isnan(size), "gap", np.where(is_odd, "a", "b")))
    frame = pd.DataFrame({"site": site, "size": size})
    model = SpikingLDL(**TAUGHT).fit(frame[:300], labels[:300], schema)
    Q = model.predict(frame[300:])
    assert (Q.argmax(axis=1) == labels[300:].argmax(axis=1)).mean() > 0.95
    export(model.network_, tmp_path / "model.onnx")
    np.testing.assert_allclose(
        Predictor(tmp_path / "model.onnx").predict(frame[300:]), Q, atol=1e-5
    )
    with pytest.raises(DataError, match="centre"):
        model.predict(pd.DataFrame({"site": ["centre"], "size": [1.0]}))


@pytest.mark.parametrize("settings", [TAUGHT, QUICK], ids=["teacher", "no teacher"])
def test_balance_and_sample_weight_move_the_answers_as_the_odds_say(settings):
    """The features say nothing, so the best answer is the weighted share of the rare class."""
    X = learnable(480, n_features=1)[0].round()
    is_rare = np.arange(len(X)) % 10 == 0
    labels = np.eye(2)[is_rare.astype(int)]
    plain = SpikingLDL(**settings).fit(X, labels)
    balanced = SpikingLDL(**settings, balance=True).fit(X, labels)
    weighted = SpikingLDL(**settings).fit(X, labels, sample_weight=np.where(is_rare, 3, 1))
    shares = [model.predict(X)[:, 1].mean() for model in (plain, weighted, balanced)]
    np.testing.assert_allclose(shares, [0.1, 0.25, 0.5], rtol=0.3)


@pytest.mark.parametrize(
    ("facts", "message"),
    [
        ({"groups": [1, 2]}, "one value for each"),
        ({"times": np.r_[np.nan, :299]}, "no value for row 1"),
        ({"sample_weight": -np.ones(300)}, "numbers from 0"),
        ({"sample_weight": np.zeros(300)}, "Only 0 rows"),
    ],
)
def test_bad_groups_times_and_weights_are_named(facts, message):
    with pytest.raises(DataError, match=message):
        SpikingLDL(**QUICK).fit(X, D, **facts)


def write_linear_model(path, weight, last="Softmax"):
    nodes = [helper.make_node("MatMul", ["x", "w"], ["s"]), helper.make_node(last, ["s"], ["p"])]
    ends = [
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, ["n", size])]
        for name, size in zip("xp", weight.shape, strict=True)
    ]
    graph = helper.make_graph(nodes, "own", *ends, [numpy_helper.from_array(weight, "w")])
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9), path
    )
    return path


def test_a_users_own_model_is_copied_whatever_the_labels_say(tmp_path):
    weight = RNG.normal(size=(6, 4)).astype(np.float32) / 2
    model = SpikingLDL(**TAUGHT, teacher=write_linear_model(tmp_path / "own.onnx", weight)).fit(
        X, D
    )
    new = learnable(seed=1)[0]
    theirs = np.exp(new @ weight) / np.exp(new @ weight).sum(axis=1, keepdims=True)
    assert metrics.kl(theirs, model.predict(new)) < 0.01
    assert model.summary_["teacher"] == {"own.onnx": 1}


@pytest.mark.parametrize(
    ("shape", "last", "message"),
    [((5, 4), "Softmax", "takes 5 features"), ((6, 4), "Relu", "probabilities that sum to 1")],
)
def test_a_teacher_for_other_features_or_without_probabilities_is_refused(
    tmp_path, shape, last, message
):
    path = write_linear_model(tmp_path / "own.onnx", np.ones(shape, np.float32), last)
    with pytest.raises(FormatError, match=message):
        SpikingLDL(**TAUGHT, teacher=path).fit(X, D)
