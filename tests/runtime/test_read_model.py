"""A model file gives back its integer network, and no damage to it goes unseen."""

from dataclasses import asdict, replace

import numpy as np
import onnx
import pytest
from networks import random_network

from spikeldl.errors import FormatError
from spikeldl.export import export
from spikeldl.network.integer import to_integers
from spikeldl.runtime.model_file import read_model
from spikeldl.schema import Column


@pytest.mark.parametrize(
    ("shape", "precision", "schedule"),
    [
        ({"projection": 16, "n_extra_inputs": 3, "gaps": (1,), "bent": True}, "float16", "count"),
        ({"views": True}, "float32", "stepwise"),
        ({"n_steps": None, "projection": 8}, "int8", "count"),
    ],
)
def test_network_comes_back_whole(tmp_path, shape, precision, schedule):
    network = random_network(**shape)
    schema = replace(network.schema, columns=(Column("id", "unused", "it counts the rows"),))
    network = replace(network, schema=schema, densities=(1, 0.5, 0.25, 0.25, 0.125))
    export(network, tmp_path / "model.onnx", precision, schedule)
    expected = asdict(to_integers(network, schedule))
    expected["encoding"]["mean"][:] = 0
    np.testing.assert_equal(asdict(read_model(tmp_path / "model.onnx").network), expected)


def test_float_ann_and_static_graph_have_no_integer_network(tmp_path):
    export(random_network(n_steps=None), tmp_path / "ann.onnx")
    export(random_network(), tmp_path / "static.onnx", static_rows=4)
    assert [read_model(path).network for path in tmp_path.iterdir()] == [None, None]


def test_every_single_bit_flip_is_refused(tmp_path):
    path = tmp_path / "model.onnx"
    export(random_network(n_features=2, width=2, depth=1, n_labels=2, key_width=0), path)
    content, accepted = path.read_bytes(), []
    with path.open("rb+", buffering=0) as file:
        for bit in range(8 * len(content)):
            flipped = bytearray(content)
            flipped[bit // 8] ^= 1 << bit % 8
            file.seek(0)
            file.write(flipped)
            try:
                read_model(path)
            except FormatError:
                continue
            accepted.append(bit)
    assert accepted == []


def test_users_may_add_metadata_of_their_own(tmp_path):
    export(random_network(), tmp_path / "model.onnx")
    model = onnx.load(tmp_path / "model.onnx")
    model.metadata_props.add(key="author", value="the lab")
    onnx.save(model, tmp_path / "model.onnx")
    assert read_model(tmp_path / "model.onnx").network
