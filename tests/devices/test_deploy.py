"""Deploying and predicting through a real OpenSSH server, into a folder with an awkward name."""

import platform
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from deployed_models import as_lines, assert_runs, with_wrong_check_rows
from networks import random_network, random_rows
from ssh_server import Relay, make_key, processes_with, running_until, wait_until
from stand_in_wheels import write_stand_in_wheel

from spikeldl.cli.main import main
from spikeldl.export import export
from spikeldl.runtime import Predictor, read_info

ROWS = random_rows(3)
LINES = as_lines(ROWS)


@pytest.fixture
def on_pi(dot_ssh, write_profile):
    """The options that name the server as the device."""
    return ["--device", write_profile(), "--host", "pi", "--ssh-config", str(dot_ssh / "config")]


@pytest.fixture
def deployed(installed, on_pi, models, capsys):
    """Deploy the first model, and return the command that was printed."""
    assert main(["deploy", str(models[0]), *on_pi]) == 0
    return capsys.readouterr().out


def leftovers(directory):
    return list(directory.glob(".spikeldl-staging/*"))


def test_the_printed_command_answers_each_row_as_it_comes(deployed, models):
    assert deployed.startswith("ssh ")
    expected, pipe = Predictor(models[0], "onnx").predict(ROWS), subprocess.PIPE
    with subprocess.Popen(
        f"exec {deployed}", shell=True, stdin=pipe, stdout=pipe, text=True
    ) as ssh:
        deadline = threading.Timer(60, ssh.kill)
        deadline.start()
        try:
            for number, line in enumerate(LINES):
                print(line, end="", file=ssh.stdin, flush=True)
                if number == 0:
                    header = ssh.stdout.readline().strip().split(",")
                    assert header == list(read_info(models[0]).schema.label_names)
                answer = np.array(ssh.stdout.readline().split(","), float)
                np.testing.assert_allclose(answer, expected[number], atol=1e-5)
        finally:
            deadline.cancel()
    assert ssh.returncode == 0


def test_a_second_deploy_reuses_the_runtime_and_can_be_rolled_back(
    deployed, on_pi, models, caplog, capsys
):
    caplog.clear()
    assert main(["deploy", str(models[1]), *on_pi]) == 0
    assert "Installing" not in caplog.text
    assert_runs(deployed, models[1])
    assert main(["deploy", "--rollback", *on_pi]) == 0
    assert_runs(deployed, models[0])
    assert main(["deploy", "--rollback", *on_pi]) == 1
    assert "no earlier release" in capsys.readouterr().err


def test_doctor_finds_a_damaged_release_and_no_rollback_leads_to_it(
    deployed, on_pi, models, device_directory, capsys
):
    assert main(["doctor", *on_pi]) == 0
    assert "passes its check rows" in capsys.readouterr().out
    (device_directory / "current/model.onnx").write_text("a failing card")
    assert main(["doctor", *on_pi]) == 1
    assert "fails its check rows" in capsys.readouterr().out
    assert main(["deploy", str(models[1]), *on_pi]) == 0
    assert main(["deploy", "--rollback", *on_pi]) == 1
    assert "no longer passes its check" in capsys.readouterr().err
    assert_runs(deployed, models[1])


def test_a_model_that_fails_its_check_rows_is_not_switched_to(
    deployed, on_pi, models, tmp_path, device_directory, capsys
):
    assert main(["deploy", with_wrong_check_rows(models[1], tmp_path / "bad.onnx"), *on_pi]) == 1
    assert "nothing was switched over" in capsys.readouterr().err
    assert_runs(deployed, models[0])
    assert not leftovers(device_directory)


def test_a_cut_in_mid_upload_leaves_the_previous_model_working(
    deployed, on_pi, models, server, tmp_path, device_directory, capsys
):
    big = tmp_path / "big.onnx"
    export(random_network(width=640), big)
    relay = Relay(server.port, limit_bytes=big.stat().st_size // 2)
    through_relay = ["--ssh-config", str(server.write_client_files(tmp_path, relay.port))]
    assert main(["deploy", str(big), *on_pi, *through_relay]) == 1
    assert "The upload of big.onnx on pi was cut off" in capsys.readouterr().err
    assert_runs(deployed, models[0])
    # An upload that starts late can make its empty folder again, which the next deploy clears.
    wait_until(lambda: not list(device_directory.glob(".spikeldl-staging/**/*.part")))
    assert main(["deploy", str(big), *on_pi]) == 0
    assert not leftovers(device_directory)
    assert_runs(deployed, big)


def test_ctrl_c_leaves_the_previous_model_working_and_nothing_running(
    deployed, on_pi, models, tmp_path, device_directory
):
    with running_until("Checking the model", ["deploy", models[1], *on_pi]) as deploy:
        deploy.send_signal(signal.SIGINT)
        assert deploy.stderr.read() == "spikeldl: Interrupted.\n"
    assert deploy.returncode == 130
    wait_until(lambda: not processes_with(str(tmp_path)) and not leftovers(device_directory))
    assert_runs(deployed, models[0])


def test_nothing_is_sent_to_a_host_whose_key_changed(
    on_pi, models, server, dot_ssh, device_directory, capsys
):
    (dot_ssh / "known_hosts").write_text("")
    assert main(["deploy", str(models[0]), *on_pi]) == 1
    trust = capsys.readouterr().err.split()[-2:]
    assert main(["doctor", *on_pi, *trust]) == 0
    old_key = make_key(dot_ssh / "old")
    (dot_ssh / "known_hosts").write_text(f"[127.0.0.1]:{server.port} {old_key}\n")
    assert main(["deploy", str(models[0]), *on_pi, *trust]) == 1
    assert "has changed" in capsys.readouterr().err
    assert not device_directory.exists()


CRASHING_COREML = """
import os, sys
sys.path.remove(os.path.dirname(__file__))
del sys.modules["onnxruntime"]
import onnxruntime
real = onnxruntime.InferenceSession
def session(*given, **named):
    if "CoreML" in repr((given[1:], named)):
        os.kill(os.getpid(), 9)
    return real(*given, **named)
onnxruntime.InferenceSession = session
onnxruntime.get_available_providers = lambda: ["CoreMLExecutionProvider", "CPUExecutionProvider"]
"""


def test_an_engine_that_crashes_is_left_out(on_pi, models, write_profile, tmp_path, caplog, capsys):
    (tmp_path / "onnxruntime.py").write_text(CRASHING_COREML)
    write_profile(engine="auto", event_engine=False, launcher=["env", f"PYTHONPATH={tmp_path}"])
    assert main(["deploy", str(models[0]), *on_pi]) == 0
    assert "Only the onnx engine works" in caplog.text
    assert_runs(capsys.readouterr().out, models[0])


@pytest.mark.skipif(sys.platform != "linux", reason="the stand-in wheels are for Linux")
def test_a_device_without_internet_is_brought_numpy_and_needs_nothing_else(
    on_pi, models, write_profile, tmp_path, monkeypatch, capsys
):
    write_profile(engine="auto", system_packages=False)
    assert main(["deploy", str(models[0]), *on_pi]) == 1
    assert "Neither pi nor this machine could fetch" in capsys.readouterr().err
    # The device then has this package and no other, as a real one would.
    (slim := tmp_path / "slim").mkdir()
    (slim / "numpy").symlink_to(Path(np.__file__).parent)
    (slim / "numpy.libs").symlink_to(f"{Path(np.__file__).parent}.libs")
    for machine, path in ((platform.machine(), slim), ("riscv64", "/nowhere")):
        write_stand_in_wheel(tmp_path, "numpy", f"py3-none-manylinux_2_17_{machine}", path)
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))
    assert main(["deploy", str(models[0]), *on_pi]) == 0
    assert_runs(capsys.readouterr().out, models[0])


@pytest.mark.parametrize(
    ("options", "message"),
    [(["--batch", "0"], "Choose 1 to 4096"), (["--device", "lynxi-hp300"], "--target lynxi-hp300")],
)
def test_a_hopeless_deploy_changes_nothing(home, models, options, message, capsys):
    assert main(["deploy", str(models[0]), *options]) == 1
    assert message in capsys.readouterr().err
    assert not (home / ".spikeldl").exists()
