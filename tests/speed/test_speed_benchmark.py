"""The speed benchmark compares like with like. Nothing here asserts a time."""

import numpy as np
from networks import random_network, random_rows

from spikeldl.network import simulate
from tools.speed.peers import mlp_forms, plain
from tools.speed.timing import median_call_s

MLP, X = random_network(n_steps=None), random_rows(64)


def test_every_peer_computes_the_baseline(tmp_path):
    forms = mlp_forms(MLP, X, tmp_path / "mlp")
    assert set(forms) == {"float", "int8/own", "int8/static", "int8/dynamic"}
    for form in forms.values():
        # Eight-bit rounding; answers for different rows lie ten times as far apart.
        assert np.abs(form(X)[0] - simulate(MLP, X)).mean() < 0.01


def test_plain_peer_keeps_the_shape_and_drops_attention_and_shortcuts():
    peer = plain(MLP)
    assert (peer.widths, peer.head.readout.n_out) == (MLP.widths, MLP.n_labels)
    assert all(layer.shortcut is None for layer in peer.layers)


def test_contenders_take_turns_on_changing_rows():
    calls = []
    contenders = {name: lambda rows, name=name: calls.append((name, rows)) for name in "ab"}
    assert set(median_call_s(contenders, X, 4, turn_s=1e-4)) == {"a", "b"}
    assert "".join(name for name, _ in calls).count("ab") > 5
    assert len({rows.tobytes() for _, rows in calls}) > 2
