"""Files of each released format version still open, whole. Never regenerate these samples."""

from pathlib import Path

import numpy as np
import onnxruntime
import pytest

from spikeldl.export import export
from spikeldl.network import load_network, simulate
from spikeldl.runtime import Predictor
from spikeldl.runtime.model_file import read_model

SAMPLES = Path(__file__).parents[1] / "samples"


@pytest.mark.parametrize("engine", ["onnx", "event"])
def test_model_and_network_of_version_1_give_their_recorded_answers(tmp_path, engine):
    stored = Predictor(SAMPLES / "model-v1.onnx", engine)
    assert stored.info.schema.label_names == ("calm", "happy", "sad")
    export(load_network(SAMPLES / "network-v1.npz"), tmp_path / "again.onnx", schedule="stepwise")
    for predictor in (stored, Predictor(tmp_path / "again.onnx", engine)):
        found = predictor.predict([[0.5, -1, 2, 0]])
        np.testing.assert_allclose(found, [[0.243073, 0.422633, 0.334295]], atol=1e-5)


def test_model_and_network_of_version_2_give_their_recorded_answers(tmp_path):
    export(load_network(SAMPLES / "network-v2.npz"), tmp_path / "again.onnx")
    row, expected = np.float32([[0.5, np.nan, 1, 0]]), [[0.347336, 0.366321, 0.286343]]
    for path in (SAMPLES / "model-v2.onnx", tmp_path / "again.onnx"):
        model = read_model(path)
        assert model.info.schema.categories == {2: ("home", "work")}
        assert model.info.schema.columns[0].role == "unused"
        by_graph = onnxruntime.InferenceSession(path).run(None, {"features": row})[0]
        for found in (simulate(model.network, row), by_graph):
            np.testing.assert_allclose(found, expected, atol=1e-5)
