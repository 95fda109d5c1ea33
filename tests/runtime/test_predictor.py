"""`Predictor`, as a program on a device uses it."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from networks import random_network, random_rows

from spikeldl.errors import DataError, SettingError
from spikeldl.export import export
from spikeldl.network import simulate
from spikeldl.runtime import Predictor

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
    for rows in (X.astype(">f8"), np.asfortranarray(X), X.tolist(), frozen, shuffled):
        assert np.array_equal(predictor.predict(rows), expected)
    assert predictor.predict(X[:0]).shape == (0, 5)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 1e300])
def test_bad_value_is_refused_with_its_row_and_column(predictor, value):
    rows = X.astype(np.float64)
    rows[257, 11] = value
    with pytest.raises(DataError, match="row 257, column 11"):
        predictor.predict(rows)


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


def test_event_engine_says_that_it_runs_no_ann(tmp_path):
    export(random_network(n_steps=None), tmp_path / "mlp.onnx")
    assert Predictor(tmp_path / "mlp.onnx").engine_for(1) == "onnx"
    with pytest.raises(SettingError, match="holds an ANN"):
        Predictor(tmp_path / "mlp.onnx", "event")


def run_python(code, path, **environment):
    argv = [sys.executable, "-c", f"import sys; from spikeldl.runtime import *; {code}", path]
    env = os.environ | environment
    return subprocess.run(argv, env=env, capture_output=True, text=True, check=True).stdout


def test_second_process_loads_the_kernel_from_disk_and_no_torch(path):
    Predictor(path, "event")
    code = (
        "Predictor(sys.argv[1], 'event'); "
        "from spikeldl.runtime.engines.event.kernel import compiled; "
        "print(len(compiled(False).stats.cache_hits), 'torch' in sys.modules)"
    )
    assert run_python(code, path).split() == ["1", "False"]


@pytest.mark.parametrize("features", ["+avx2,+avx,+fma", ""], ids=["avx2", "portable"])
def test_kernel_for_an_older_x86_passes_the_check_rows(path, tmp_path, features):
    if os.uname().machine != "x86_64":
        pytest.skip("needs an x86 CPU")
    code = (
        "Predictor(sys.argv[1], 'event').verify(); "
        "from spikeldl.runtime.engines.event.cpu import INSTRUCTION_SET; print(INSTRUCTION_SET)"
    )
    cpu = {"NUMBA_CPU_NAME": "x86-64", "NUMBA_CPU_FEATURES": features}
    found = run_python(code, path, NUMBA_CACHE_DIR=str(tmp_path), **cpu)
    assert found.strip() == ("avx2" if features else "portable")
