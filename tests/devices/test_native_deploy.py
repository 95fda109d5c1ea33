"""Deploying native code, above all to devices that have only a shell."""

import os
import subprocess

import pytest
from deployed_models import as_lines, assert_runs, with_wrong_check_rows
from networks import random_network, random_rows

from spikeldl.cli.main import main
from spikeldl.export import export

RELEASE = {"model.onnx", "model.h", "libmodel.so", "stream", "predict", "check"}


@pytest.mark.parametrize("device", ["on_phone", "on_bare_board"])
def test_a_device_without_python_is_checked_served_and_rolled_back(request, device, models, capsys):
    options = request.getfixturevalue(device)
    assert main(["doctor", *options]) == 0
    assert "has no Python" in capsys.readouterr().out
    for model in models:
        assert main(["deploy", str(model), *options]) == 0
        assert_runs(command := capsys.readouterr().out, model)
    assert main(["deploy", "--rollback", *options]) == 0
    assert_runs(command, models[0])
    assert main(["doctor", *options]) == 0
    assert "passes its check rows" in capsys.readouterr().out


def test_no_python_sends_only_native_code_and_only_if_it_passes(
    dot_ssh, write_profile, models, device_directory, tmp_path, capsys
):
    options = ["--no-python", "--device", write_profile(engine="auto"), "--host", "pi"]
    assert main(["deploy", str(models[0]), *options]) == 0
    command = capsys.readouterr().out
    assert main(["deploy", with_wrong_check_rows(models[1], tmp_path / "bad.onnx"), *options]) == 1
    assert "nothing was switched over" in capsys.readouterr().err
    assert_runs(command, models[0])
    assert {path.name for path in device_directory.rglob("*") if path.is_file()} == RELEASE

    def predict(*words):
        argv = [device_directory / "current/predict", *words]
        return subprocess.run(argv, capture_output=True, text=True)

    (tmp_path / "my rows.csv").write_text("".join(as_lines(random_rows(3))))
    assert len(predict(tmp_path / "my rows.csv").stdout.splitlines()) == 4
    refusal = predict(tmp_path / "my rows.csv", "--out", os.devnull)
    assert refusal.returncode == 2 and "has no Python" in refusal.stderr


def test_a_model_that_cannot_be_compiled_asks_for_python(
    on_bare_board, device_directory, tmp_path, capsys
):
    export(random_network(n_steps=None), tmp_path / "float.onnx", precision="float32")
    assert main(["deploy", str(tmp_path / "float.onnx"), *on_bare_board]) == 1
    assert "So it needs Python. pi has no Python. Install" in capsys.readouterr().err
    assert not device_directory.exists()


def test_onnxruntime_comes_along_for_uncertainty(
    installed, write_profile, device_directory, tmp_path
):
    export(random_network(), tmp_path / "model.onnx", uncertainty=True)
    profile = write_profile(engine="auto")
    assert main(["deploy", str(tmp_path / "model.onnx"), "--device", profile]) == 0
    # `installed` is the environment with onnxruntime, and no other has been made.
    assert len(list((device_directory / "environments").iterdir())) == 1
    predict = [device_directory / "current/predict", "-", "--uncertainty"]
    said = subprocess.check_output(predict, input=as_lines(random_rows(1))[0], text=True)
    assert "label_1_sd" in said
