"""Damaged, foreign and newer model files give an error, never an answer.

Edited files get a new checksum, so that the checks behind it are reached.
"""

import json

import numpy as np
import onnx
import pytest
from networks import random_network
from onnx import numpy_helper

from spikeldl.errors import FormatError
from spikeldl.export import export
from spikeldl.runtime import Predictor
from spikeldl.runtime.model_file import seal

pytestmark = pytest.mark.parametrize("engine", ["onnx", "event"])


@pytest.fixture
def path(tmp_path):
    export(random_network(), tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


def describe_as(path, **changes):
    model = onnx.load(path)
    entry = model.metadata_props[0]
    entry.value = json.dumps(json.loads(entry.value) | changes)
    path.write_bytes(seal(model.SerializeToString()))


def change_tensor(path, name, change):
    model = onnx.load(path)
    tensor = next(tensor for tensor in model.graph.initializer if tensor.name == name)
    tensor.CopyFrom(numpy_helper.from_array(change(numpy_helper.to_array(tensor)), name))
    path.write_bytes(seal(model.SerializeToString()))


@pytest.mark.parametrize("share", [0, 0.5, 0.99])
def test_truncated_file(path, engine, share):
    content = path.read_bytes()
    path.write_bytes(content[: int(share * len(content))])
    with pytest.raises(FormatError, match="damaged"):
        Predictor(path, engine)


def test_onnx_file_of_another_program(path, engine):
    model = onnx.load(path)
    del model.metadata_props[:]
    onnx.save(model, path)
    with pytest.raises(FormatError, match="not a spikeldl model"):
        Predictor(path, engine)


def test_newer_file(path, engine):
    describe_as(path, version=99)
    with pytest.raises(FormatError, match="Upgrade"):
        Predictor(path, engine)


def test_changed_weights_fail_the_check_rows(path, engine):
    change_tensor(path, "layer1.weight", np.negative)
    with pytest.raises(FormatError, match="check rows"):
        Predictor(path, engine)


@pytest.mark.parametrize("name", ["layer1.weight", "layer2.shortcut", "encoding.scale"])
def test_tensor_of_the_wrong_shape(path, engine, name):
    change_tensor(path, name, lambda array: array[:-2])
    with pytest.raises(FormatError, match="damaged"):
        Predictor(path, engine)


@pytest.mark.parametrize(
    "changes",
    [
        {"n_features": 13},
        {"widths": []},
        {"widths": ["wide"]},
        {"n_steps": 10**9},
        {"key_width": -1},
        {"static_rows": 10**12},
        {"schedule": "sometimes"},
        {"check_rows": []},
    ],
    ids=str,
)
def test_description_that_cannot_be_true(path, engine, changes):
    describe_as(path, **changes)
    with pytest.raises(FormatError, match="damaged"):
        Predictor(path, engine)


def test_reference_to_an_outside_file_is_not_followed(path, engine, monkeypatch):
    monkeypatch.chdir(path.parent)
    onnx.save(onnx.load(path), path, save_as_external_data=True, location="weights.bin")
    assert (path.parent / "weights.bin").stat().st_size
    path.write_bytes(seal(path.read_bytes()))
    with pytest.raises(FormatError, match="by itself"):
        Predictor(path, engine)


def test_folder_in_place_of_a_file(path, engine):
    with pytest.raises(FormatError, match=r"is a folder.*snn\.onnx"):
        Predictor(path.parent, engine)
