"""What an exported file promises to stock onnxruntime."""

import json
from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pytest
from networks import random_network, random_rows

from spikeldl.cli.main import main
from spikeldl.errors import ExportError
from spikeldl.export import PRECISIONS, export
from spikeldl.network import Layer, save_network, simulate
from spikeldl.network.integer import to_integers
from spikeldl.runtime import Predictor, read_info

X = random_rows(40)


def run_stock(path, rows, output="distribution"):
    return onnxruntime.InferenceSession(path).run([output], {"features": rows})[0]


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("schedule", ["count", "stepwise"])
def test_stock_onnxruntime_gives_the_networks_spikes(tmp_path, precision, schedule):
    network, path = random_network(views=True), tmp_path / "model.onnx"
    export(network, path, precision, schedule)
    onnx.checker.check_model(path, full_check=True)
    assert {node.domain for node in onnx.load(path).graph.node} == {""}
    # One wrong spike would move a degree by about 1e-3.
    np.testing.assert_allclose(run_stock(path, X), simulate(network, X, schedule), atol=5e-6)


@pytest.mark.parametrize(
    ("precision", "rounding"), [("float32", 1e-5), ("float16", 5e-3), ("int8", 8e-2)]
)
def test_ann_differs_only_by_its_precisions_rounding(tmp_path, precision, rounding):
    network, path = random_network(n_steps=None), tmp_path / "model.onnx"
    export(network, path, precision)
    found = run_stock(path, X)
    np.testing.assert_allclose(found, simulate(network, X), atol=rounding)
    alone = np.vstack([run_stock(path, row[None]) for row in X])
    np.testing.assert_allclose(alone, found, atol=1e-5)


@pytest.mark.parametrize("n_steps", [15, None])
def test_stock_onnxruntime_runs_projection_extra_inputs_and_gaps_exactly(tmp_path, n_steps):
    network = random_network(n_steps=n_steps, projection=16, n_extra_inputs=5, gaps=(2, 7))
    rows = X.copy()
    rows[::3, 2] = rows[::4, 7] = np.nan
    export(network, tmp_path / "model.onnx", "int8")
    found = run_stock(tmp_path / "model.onnx", rows)
    np.testing.assert_allclose(found, simulate(to_integers(network), rows), atol=5e-6)


@pytest.fixture
def table_model(tmp_path):
    network = random_network(gaps=(2, 9))
    categories = {9: ("red", "green"), 4: ("Biscoe", "Dream", "Þórshöfn")}
    network = replace(network, schema=replace(network.schema, categories=categories))
    export(network, tmp_path / "model.onnx")
    onnx.checker.check_model(tmp_path / "model.onnx", full_check=True)
    rows = X[:3].copy()
    rows[:, 4], rows[:, 9], rows[0, 2] = [2, 0, 1], [1, np.nan, 0], np.nan
    return onnxruntime.InferenceSession(tmp_path / "model.onnx"), rows, simulate(network, rows)


def test_stock_onnxruntime_takes_categories_as_codes_or_as_names(table_model):
    session, rows, expected = table_model
    np.testing.assert_allclose(session.run(None, {"features": rows})[0], expected, atol=5e-6)
    rows[:, [4, 9]] = np.nan
    names = np.array([["Þórshöfn", "green"], ["Biscoe", ""], ["Atlantis", "red"]])
    found = session.run(None, {"features": rows, "categories": names})[0]
    np.testing.assert_allclose(found[:2], expected[:2], atol=5e-6)
    assert np.isnan(found[2]).all()


@pytest.mark.parametrize(
    ("feature", "value"),
    [(0, np.nan), (0, -np.inf), (2, np.inf), (4, np.nan), (4, 3), (4, -1), (9, 0.5)],
)
def test_refused_row_is_nan_in_stock_onnxruntime_and_harms_no_other(table_model, feature, value):
    session, rows, expected = table_model
    rows[1, feature], expected[1] = value, np.nan
    np.testing.assert_allclose(session.run(None, {"features": rows})[0], expected, atol=5e-6)


def test_float16_stores_the_weights_in_half_precision(tmp_path):
    export(random_network(width=128), tmp_path / "model.onnx")
    tensors = onnx.load(tmp_path / "model.onnx").graph.initializer
    matrices = {tensor.data_type for tensor in tensors if len(tensor.dims) == 2}
    assert matrices == {onnx.TensorProto.FLOAT16}


def test_static_graph_is_unrolled_half_precision_of_at_most_four_dimensions(tmp_path):
    network, path = random_network(), tmp_path / "model.onnx"
    export(network, path, schedule="stepwise", static_rows=8)
    graph = onnx.shape_inference.infer_shapes(onnx.load(path), data_prop=True).graph
    shapes = [value.type.tensor_type.shape.dim for value in (*graph.input, *graph.value_info)]
    assert all(len(shape) <= 4 and all(axis.dim_value for axis in shape) for shape in shapes)
    assert not {"Loop", "Scan", "MatMulInteger"} & {node.op_type for node in graph.node}
    # Half precision flips a few spikes.
    gaps = np.abs(Predictor(path).predict(X[:11]) - simulate(network, X[:11], "stepwise"))
    assert gaps.mean() < 5e-3


def test_file_that_fails_its_check_replaces_nothing(tmp_path):
    network, path = random_network(n_steps=None), tmp_path / "model.onnx"
    path.write_bytes(b"the earlier model")
    cramped = tuple(Layer(layer.affine, layer.shortcut, 1e-3) for layer in network.layers)
    with pytest.raises(ExportError, match="nothing was written"):
        export(replace(network, layers=cramped), path, "int8")
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"the earlier model"]


def test_command_takes_defaults_from_the_target_and_inspect_shows_them(tmp_path, capsys):
    source, path = str(tmp_path / "snn.npz"), str(tmp_path / "model.onnx")
    save_network(random_network(), source)
    assert main(["export", source, "--out", path, "--target", "lynxi-hp300"]) == 0
    assert read_info(path).static_rows
    assert main(["export", source, "--out", path, "--precision", "int8"]) == 0
    assert main(["inspect", path, "--json"]) == 0
    facts = json.loads(capsys.readouterr().out)
    assert (facts["precision"], facts["schedule"], facts["n_labels"]) == ("int8", "count", 5)
    assert main(["inspect", path]) == 0
    assert "spiking, 15 steps" in capsys.readouterr().out


def test_command_never_overwrites_its_input(tmp_path, capsys):
    source = tmp_path / "snn.npz"
    save_network(random_network(), source)
    before = source.read_bytes()
    assert main(["export", str(source), "--out", str(source)]) == 1
    assert "another --out" in capsys.readouterr().err
    assert source.read_bytes() == before


def test_command_replaces_a_foreign_file_only_when_forced(tmp_path, capsys):
    source, theirs = tmp_path / "snn.npz", tmp_path / "theirs.onnx"
    save_network(random_network(), source)
    theirs.write_bytes(b"a week of training")
    theirs.chmod(0o600)
    assert main(["export", str(source), "--out", str(theirs)]) == 1
    assert "--force" in capsys.readouterr().err and theirs.read_bytes() == b"a week of training"
    assert main(["export", str(source), "--out", str(theirs), "--force"]) == 0
    assert read_info(theirs).n_steps and theirs.stat().st_mode & 0o777 == 0o600


def test_command_does_not_pass_onnx_off_as_c(tmp_path, capsys):
    save_network(random_network(), tmp_path / "snn.npz")
    assert main(["export", str(tmp_path / "snn.npz"), "--out", str(tmp_path / "m.c")]) == 1
    assert "spikeldl compile" in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["snn.npz"]
