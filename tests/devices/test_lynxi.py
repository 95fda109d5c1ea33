"""The Lynxi route, through STAND-INS for the vendor's SDK. No card is involved."""

import ast
import inspect
import subprocess

import numpy as np
import pytest
from networks import random_network, random_rows
from run_folders import write_run

from spikeldl.benchmarks.results import read_result
from spikeldl.cli.main import main
from spikeldl.errors import DeviceError, SettingError
from spikeldl.network import save_network
from spikeldl.runtime import Predictor
from spikeldl.runtime.engines import lynxi_compiler, lynxi_runner


@pytest.fixture(scope="module")
def static_model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lynxi")
    network, model = folder / "snn.npz", folder / "static.onnx"
    save_network(random_network(n_steps=7), network)
    assert main(["export", str(network), "--target", "lynxi-hp300", "--out", str(model)]) == 0
    return model


def compile_log(home):
    (log,) = home.glob(".cache/spikeldl/lynxi/*/compile.log")
    return log


def test_the_card_answers_any_number_of_rows_and_compiles_once(stand_in_lynxi, static_model, home):
    rows = random_rows(45)
    expected = Predictor(static_model, "onnx").predict(rows)
    # Half precision keeps three digits.
    np.testing.assert_allclose(Predictor(static_model, "lynxi").predict(rows), expected, atol=1e-3)
    assert "stand-in compiler at work" in compile_log(home).read_text()
    assert "abc_map" in compile_log(home).read_text()
    compile_log(home).write_text("the first log")
    Predictor(static_model, "lynxi")
    assert compile_log(home).read_text() == "the first log"


def test_a_failed_compile_keeps_its_log_and_can_be_tried_again(
    stand_in_lynxi, static_model, home, monkeypatch
):
    monkeypatch.setenv("STAND_IN_LYNXI", "compile-error")
    with pytest.raises(DeviceError, match="unsupported operator") as failure:
        Predictor(static_model, "lynxi")
    assert str(compile_log(home)) in str(failure.value)
    monkeypatch.delenv("STAND_IN_LYNXI")
    assert Predictor(static_model, "lynxi").engine_for(1) == "lynxi"


@pytest.mark.parametrize(
    ("fault", "message"), [("no-card", "lynxi-smi"), ("constant-output", "differ from onnxruntime")]
)
def test_a_faulty_card_gives_no_answers(stand_in_lynxi, static_model, monkeypatch, fault, message):
    monkeypatch.setenv("STAND_IN_LYNXI", fault)
    with pytest.raises(DeviceError, match=message):
        Predictor(static_model, "lynxi")


def test_without_the_sdk_the_missing_parts_are_named(home, static_model, write_profile, capsys):
    with pytest.raises(DeviceError, match="cannot import lyngor or lynpy"):
        Predictor(static_model, "lynxi")
    assert main(["doctor", "--device", write_profile(engine="lynxi")]) == 1
    said = capsys.readouterr().out
    assert "FAIL import lyngor" in said and "FAIL import lynpy" in said and "vendor" in said


def test_a_lynpy_that_is_not_found_names_the_variable(stand_in_lynxi, static_model, monkeypatch):
    monkeypatch.delenv("LYNPY_FOLDER")
    with pytest.raises(DeviceError, match=r"No module named 'lynpy'.*LYNPY_FOLDER"):
        Predictor(static_model, "lynxi")


@pytest.mark.parametrize("script", [lynxi_compiler, lynxi_runner])
def test_the_sdks_python_3_6_can_read_its_scripts(script):
    tree = ast.parse(inspect.getsource(script), feature_version=(3, 6))
    assert "spikeldl" not in ast.dump(ast.Module(tree.body[1:], []))


def test_a_graph_for_cpus_is_sent_back_to_export(stand_in_lynxi, models):
    with pytest.raises(SettingError, match="--target lynxi-hp300"):
        Predictor(models[0], "lynxi")


def test_a_deployed_model_finds_the_sdk_and_runs_on_the_card(
    stand_in_lynxi, static_model, write_profile, monkeypatch, capsys
):
    profile = write_profile(engine="lynxi", static_rows=32)
    assert main(["doctor", "--device", profile]) == 0
    assert "ok   import lynpy" in capsys.readouterr().out
    assert main(["deploy", str(static_model), "--device", profile]) == 0
    command, row = capsys.readouterr().out, ",".join(["0.5"] * 12) + "\n"

    def predict():
        return subprocess.run(command, shell=True, input=row, capture_output=True, text=True)

    answer = np.array(predict().stdout.splitlines()[1].split(","), float)
    expected = Predictor(static_model, "onnx").predict(np.full((1, 12), 0.5))[0]
    np.testing.assert_allclose(answer, expected, atol=1e-3)
    monkeypatch.setenv("STAND_IN_LYNXI", "no-card")
    assert "no device 0" in predict().stderr


def test_bench_puts_both_models_on_the_card(stand_in_lynxi, tmp_path):
    run, result = str(write_run(tmp_path / "run")), str(tmp_path / "result.json")
    options = ["--device", "lynxi-hp300", "--meter", "none", "--batch", "32", "--rounds", "2"]
    assert main(["bench", run, "--out", result, *options]) == 0
    contenders = read_result(result)[0].contenders
    assert contenders["snn"].engines == contenders["mlp"].engines == {32: "lynxi"}
