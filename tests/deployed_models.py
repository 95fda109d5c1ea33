"""Send rows to a deployed model, and spoil a model file."""

import io
import subprocess
from dataclasses import replace

import numpy as np
import onnx
from networks import random_rows

from spikeldl.runtime import Predictor, read_info
from spikeldl.runtime.info import METADATA_KEY
from spikeldl.runtime.model_file import seal


def as_lines(rows):
    return [",".join(map(str, row)) + "\n" for row in rows]


def assert_runs(command, model):
    """Check that the command which `deploy` printed gives the answers of `model`."""
    rows = random_rows(3, read_info(model).n_features)
    text = "".join(as_lines(rows))
    done = subprocess.run(
        command, shell=True, input=text, capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stderr
    answers = np.loadtxt(io.StringIO(done.stdout), delimiter=",", skiprows=1)
    np.testing.assert_allclose(answers, Predictor(model, "onnx").predict(rows), atol=1e-5)


def with_wrong_check_rows(model, path):
    graph, info = onnx.load(model), read_info(model)
    wrong = replace(info, check_outputs=info.check_outputs[::-1])
    onnx.helper.set_model_props(graph, {METADATA_KEY: wrong.to_json()})
    path.write_bytes(seal(graph.SerializeToString()))
    return str(path)
