"""The speed benchmark compares like with like. Nothing here asserts a time."""

import numpy as np
import pytest
from networks import random_network, random_rows

from spikeldl.export import export
from spikeldl.metrics import kl
from spikeldl.network import encode, simulate
from spikeldl.runs import files
from tools.speed.cases import Case
from tools.speed.peers import calibrated, peers, plain
from tools.speed.tables import TABLES
from tools.speed.timing import call_s

MLP, X = random_network(n_steps=None, projection=8), random_rows(64)


def test_every_peer_computes_the_plain_mlp():
    mlp, inputs = plain(MLP), encode(MLP.encoding, X) - MLP.encoding.mean
    assert (mlp.widths, mlp.head.readout.n_out) == (MLP.widths, MLP.n_labels)
    forms, expected = peers(calibrated(mlp, inputs), len(X)), simulate(mlp, X)
    assert {name.partition("/")[0] for name in forms} == {"LiteRT", "onnxruntime"}
    # Eight-bit rounding is small beside the differences between rows.
    allowed = 0.2 * np.abs(expected - expected.mean(axis=0)).mean()
    for name, form in forms.items():
        assert np.abs(form(inputs) - expected).mean() < allowed, name


def test_contenders_take_turns_on_changing_rows():
    calls = []
    contenders = {
        name: (lambda rows, name=name: calls.append((name[0], rows)), X)
        for name in ("a", "b/one", "b/other")
    }
    assert set(call_s(contenders, 4, turn_s=1e-4)) == {"a", "b"}
    assert "".join(name for name, _ in calls).count("ab") > 5
    assert len({rows.tobytes() for _, rows in calls}) > 2


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    run, snn = tmp_path_factory.mktemp("run"), random_network(key_width=0)
    export(snn, run / files.SNN_MODEL)
    export(MLP, run / files.MLP_MODEL, "int8")
    facts = {"firing_share": 0.5, "weights_read": 1000}
    return Case(run, snn, MLP, {"models": {"snn": facts, "mlp": facts}}, X, simulate(snn, X))


def test_models_are_scored_on_the_test_rows(case):
    (row,) = TABLES["models"](case, 0)
    assert (row["SNN"], row["Rival"]) == ("4×24", "8 + 4×24")
    own, rival = (float(score) for score in row["Test KL"].split(";"))
    assert own == 0 and rival == pytest.approx(kl(case.D, simulate(MLP, X)), rel=0.05)


def test_instruction_count_lies_near_the_number_of_weights(case):
    (row,) = TABLES["firmware"](case, 0)
    n_weights = 24 * (12 + 3 * 24 + 5)
    assert n_weights / 2 < int(row["Instructions a row"].replace(",", "")) < 4 * n_weights
