"""Both engines give the simulated network's answers."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from networks import random_network, random_rows

from spikeldl.export import export
from spikeldl.network import simulate
from spikeldl.network.integer import to_integers
from spikeldl.runtime import Predictor

# Spikes are exact; only the head's float32 rounding differs. One wrong spike moves about 1e-3.
ROUNDING = 5e-6

shapes = st.fixed_dictionaries(
    {
        "n_features": st.integers(1, 150),
        "width": st.integers(1, 150),
        "depth": st.integers(1, 5),
        "n_labels": st.integers(2, 70),
        "n_steps": st.sampled_from([1, 2, 7, 15, 31, 63]),
        "key_width": st.sampled_from([0, 2, 3, 8]),
        "output": st.sampled_from(["softmax", "lnf"]),
        "views": st.booleans(),
        "bent": st.booleans(),
        "seed": st.integers(0, 1000),
        "n_extra_inputs": st.sampled_from([0, 5, 40]),
    }
)


@pytest.mark.parametrize("schedule", ["count", "stepwise"])
@given(shape=shapes, precision=st.sampled_from(["float16", "int8", "float32"]))
def test_engines_agree_on_random_networks(tmp_path_factory, schedule, shape, precision):
    network, X = random_network(**shape), random_rows(70, shape["n_features"])
    path = tmp_path_factory.mktemp("model") / "model.onnx"
    export(network, path, precision, schedule)
    expected = simulate(network, X, schedule)
    for engine in ("onnx", "event"):
        np.testing.assert_allclose(Predictor(path, engine).predict(X), expected, atol=ROUNDING)


@pytest.mark.parametrize("skip_zeros", [None, True])
def test_event_engine_runs_an_int8_mlp(tmp_path, skip_zeros):
    network, X = random_network(n_steps=None, projection=8, key_width=0), random_rows(70)
    export(network, tmp_path / "mlp.onnx", "int8")
    found = Predictor(tmp_path / "mlp.onnx", "event", skip_zeros=skip_zeros).predict(X)
    np.testing.assert_allclose(found, simulate(to_integers(network), X), atol=ROUNDING)
