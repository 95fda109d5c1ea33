"""`Predictor`, as a program on a device uses it."""

import gc
import multiprocessing
import os
import pickle
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from networks import random_network, random_rows

from spikeldl.errors import DataError, FormatError, SettingError
from spikeldl.export import export
from spikeldl.network import simulate
from spikeldl.runtime import Predictor
from spikeldl.runtime.engines.event.compiler import compile_object
from spikeldl.runtime.model_file import read_model

NAMES = tuple("abcdefghijkl")
NETWORK = random_network(width=200)
NETWORK = replace(NETWORK, schema=replace(NETWORK.schema, feature_names=NAMES))
X = random_rows(300)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.onnx"
    export(NETWORK, path)
    return path


@pytest.fixture(scope="module", params=["auto", "onnx", "event"])
def predictor(path, request):
    return Predictor(path, request.param)


@pytest.mark.parametrize("engine", ["onnx", "event"])
def test_row_has_the_same_answer_alone_and_in_any_batch(path, engine):
    predictor = Predictor(path, engine)
    together = predictor.predict(X)
    order = np.random.default_rng(0).permutation(len(X))[:131]
    assert np.array_equal(predictor.predict(X[order]), together[order])
    assert np.array_equal(np.vstack([predictor.predict(row) for row in X]), together)


def test_any_layout_of_the_same_numbers_gives_the_same_answer(predictor):
    expected = predictor.predict(X)
    frozen = X.copy()
    frozen.flags.writeable = False
    shuffled = pd.DataFrame(X, columns=[name.upper() for name in NAMES]).iloc[:, ::-1]
    unaligned = np.frombuffer(b"." + X.tobytes(), np.float32, offset=1).reshape(X.shape)
    for rows in (
        unaligned,
        pickle.loads(pickle.dumps(X)),
        X.astype(float),
        X.astype(">f8"),
        np.asfortranarray(X),
        X.tolist(),
        frozen,
        shuffled,
    ):
        assert np.array_equal(predictor.predict(rows), expected)
    assert predictor.predict(X[:0]).shape == (0, 5)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 1e300])
def test_bad_value_is_refused_with_its_row_and_column(predictor, value):
    rows = X.astype(np.float64)
    rows[257, 11] = value
    with pytest.raises(DataError, match="row 257, column 'l'"):
        predictor.predict(rows)


def test_float64_rows_are_narrowed_in_parts_to_the_same_answers(path):
    predictor, rows = Predictor(path, "event"), random_rows(1001)
    assert np.array_equal(predictor.predict(rows.astype(float)), predictor.predict(rows))


def test_wrong_width_is_refused(predictor):
    with pytest.raises(DataError, match="11 features, but the model takes 12"):
        predictor.predict(X[:, :11])


def test_features_far_outside_the_training_range_give_a_distribution(predictor):
    rows = np.sign(X[:5]) * np.float32(3e38)
    np.testing.assert_allclose(predictor.predict(rows), simulate(NETWORK, rows), atol=5e-6)


@pytest.mark.parametrize("engine", ["onnx", "event"])
def test_threads_change_no_answer_and_may_share_a_predictor(path, engine):
    batches = [random_rows(2001, seed=seed) for seed in range(8)]
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(Predictor(path, engine, threads=2).predict, batches))
    assert np.array_equal(found, list(map(Predictor(path, engine).predict, batches)))


def test_bad_value_in_another_threads_share_is_noticed(path):
    rows = random_rows(2001)
    rows[-1, 0] = np.nan
    with pytest.raises(DataError, match="row 2000"):
        Predictor(path, "event", threads=2).predict(rows)


def test_child_forked_from_a_used_predictor_answers_too(path):
    predictor, rows = Predictor(path, "event", threads=2), random_rows(2001)
    expected = predictor.predict(rows)
    child = multiprocessing.get_context("fork").Process(
        target=lambda: os._exit(not np.array_equal(predictor.predict(rows), expected)), daemon=True
    )
    child.start()
    child.join(20)
    assert child.exitcode == 0


def test_predict_takes_a_keyword_and_outlives_its_predictor(path):
    predict = Predictor(path, "event").predict
    gc.collect()
    assert np.array_equal(predict(X=X), predict(X))
    answer = weakref.ref(predict(X))
    assert answer() is None


@pytest.mark.parametrize("engine", ["onnx", "event"])
def test_gaps_are_answered_only_in_features_that_had_them(tmp_path, engine):
    network, rows = random_network(gaps=(3,)), X.copy()
    export(network, tmp_path / "model.onnx")
    predictor = Predictor(tmp_path / "model.onnx", engine)
    rows[::2, 3] = np.nan
    np.testing.assert_allclose(predictor.predict(rows), simulate(network, rows), atol=5e-6)
    rows[7, 4] = np.nan
    with pytest.raises(DataError, match="row 7, column 4"):
        predictor.predict(rows)


def test_event_engine_says_that_it_runs_no_float_ann(tmp_path):
    export(random_network(n_steps=None), tmp_path / "mlp.onnx")
    assert Predictor(tmp_path / "mlp.onnx").engine_for(1) == "onnx"
    with pytest.raises(SettingError, match="--precision int8"):
        Predictor(tmp_path / "mlp.onnx", "event")


@pytest.fixture(scope="module")
def library(path):
    path.with_name("model.o").write_bytes(compile_object(read_model(path).network, "host").content)
    command = [sys.executable, "-m", "ziglang", "ld.lld", "-shared", "model.o", "-o", "model.so"]
    subprocess.run(command, cwd=path.parent, check=True)
    return path.with_name("model.so")


linux_only = pytest.mark.skipif(sys.platform != "linux", reason="links an ELF library")


@linux_only
def test_library_runs_on_numpy_alone(path, library):
    code = (
        "import sys; from spikeldl.runtime import Predictor; "
        "print(*Predictor(sys.argv[1], library=sys.argv[2]).predict([[0] * 12])[0]); "
        "print({'onnxruntime', 'onnx', 'llvmlite', 'torch'} & set(sys.modules))"
    )
    printed = subprocess.check_output([sys.executable, "-c", code, path, library], text=True)
    degrees, loaded = printed.splitlines()
    assert loaded == "set()"
    np.testing.assert_allclose(np.float32(degrees.split()), simulate(NETWORK, 0 * X)[0], atol=5e-6)
    copy = pickle.loads(pickle.dumps(Predictor(path, library=library)))
    assert np.array_equal(copy.predict(X), Predictor(path, "event").predict(X))


@linux_only
def test_library_of_another_model_is_refused(path, library, tmp_path):
    export(random_network(width=200, seed=1), tmp_path / "other.onnx")
    with pytest.raises(FormatError, match="compiled from another model"):
        Predictor(tmp_path / "other.onnx", library=library)
    with pytest.raises(FormatError, match="cannot be loaded as a model"):
        Predictor(path, library=path)
