"""The outputs that `uncertainty=True` adds to a file."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from networks import random_network, random_rows

from spikeldl.errors import FormatError, SettingError
from spikeldl.export import export
from spikeldl.network import Uncertainty, load_network, save_network
from spikeldl.network.simulation import trunk_outputs
from spikeldl.network.uncertainty import spread
from spikeldl.runtime import Predictor

SAMPLES = Path(__file__).parents[1] / "samples"
X = random_rows(40)
RNG = np.random.default_rng(0)
UNCERTAINTY = Uncertainty([-3, -1, 0.5], RNG.normal(-2, 0.5, (3, 3)), RNG.normal(0, 0.5, (5, 3)))


def test_sizes_run_straight_between_knots_and_level_beyond_them():
    uncertainty = Uncertainty([-1, 1], np.log([[0.01] * 3, [0.04] * 3]), np.log([[1, 2, 3]]))
    found = spread(uncertainty, np.array([[0.01], [0.5], [0.95]]))
    expected = [[0.01, 0.02, 0.04], [0, 0.46, 0.87], [0.04, 0.56, 1]]
    np.testing.assert_allclose(np.squeeze(found), expected, atol=1e-6)
    with pytest.raises(FormatError, match="knots"):
        replace(uncertainty, knots=[1, 1])


@pytest.mark.parametrize(
    ("n_steps", "options"), [(15, {}), (None, {"precision": "int8"}), (15, {"static_rows": 16})]
)
def test_a_saved_network_exports_its_deviation_and_interval(tmp_path, n_steps, options):
    network = replace(random_network(n_steps=n_steps), uncertainty=UNCERTAINTY)
    save_network(network, tmp_path / "network.npz")
    export(load_network(tmp_path / "network.npz"), tmp_path / "m", uncertainty=True, **options)
    predictor = Predictor(tmp_path / "m", "onnx")
    found = predictor.uncertainty(X), *predictor.interval(X)
    # onnxruntime may widen a static graph's half precision, and so round only its output.
    tolerance = 2e-3 if "static_rows" in options else 1e-5
    np.testing.assert_allclose(found, spread(UNCERTAINTY, predictor.predict(X)), atol=tolerance)
    assert np.shape(predictor.interval(X[:0])) == (2, 0, 5)


def test_stock_onnxruntime_gives_a_refused_row_no_interval(tmp_path):
    export(replace(random_network(), uncertainty=UNCERTAINTY), tmp_path / "m", uncertainty=True)
    rows = {"features": X[:2] * np.float32([[1], [np.inf]])}
    found = np.array(onnxruntime.InferenceSession(tmp_path / "m").run(["low", "high"], rows))
    assert np.isfinite(found[:, 0]).all() and np.isnan(found[:, 1]).all()


def test_uncertainty_costs_nothing_unless_it_is_exported(tmp_path):
    export(random_network(), tmp_path / "plain")
    export(replace(random_network(), uncertainty=UNCERTAINTY), tmp_path / "calibrated")
    assert (tmp_path / "plain").read_bytes() == (tmp_path / "calibrated").read_bytes()
    predictor = Predictor(tmp_path / "calibrated", "onnx")
    for ask in (predictor.uncertainty, predictor.interval):
        with pytest.raises(SettingError, match="Export it again with --uncertainty"):
            ask(X)


def test_files_of_version_1_give_the_spread_of_their_matrix_and_no_interval(tmp_path):
    network, rows = load_network(SAMPLES / "network-v1.npz"), X[:, :4]
    export(network, tmp_path / "again", "float32", "stepwise", uncertainty=True)
    rates = trunk_outputs(network, rows, "stepwise")[-1] / network.n_steps
    matrix = rates @ network.head.matrix.weight.T + network.head.matrix.bias
    expected = matrix.reshape(len(rows), 3, -1).std(axis=2)
    for path in (tmp_path / "again", SAMPLES / "model-v1.onnx"):
        predictor = Predictor(path, "onnx")
        # The stored model holds its matrix in half precision.
        np.testing.assert_allclose(predictor.uncertainty(rows), expected, rtol=2e-3)
        with pytest.raises(SettingError, match="never calibrated"):
            predictor.interval(rows)
