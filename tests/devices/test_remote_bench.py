"""bench and report through a real OpenSSH server. The meter is a synthetic STAND-IN."""

import signal

import numpy as np
import pytest
from run_folders import write_own_model, write_run
from ssh_server import Relay, processes_with, running_until, wait_until

from spikeldl.benchmarks.results import read_result
from spikeldl.benchmarks.summary import Summary
from spikeldl.cli.main import main

METER = "while :; do for watts in 2.4 2.6; do echo $watts; sleep 0.01; done; done"


@pytest.fixture
def marker(tmp_path):
    return f"sampler of {tmp_path}"


@pytest.fixture
def bench(installed, dot_ssh, write_profile, tmp_path, marker):
    """The words of a bench on the server, whose meter swings around 2.5 W."""
    return [
        *("bench", str(write_run(tmp_path / "my run")), "--out", str(tmp_path / "result.json")),
        *("--device", write_profile(), "--host", "pi", "--batch", "1", "--rounds", "2"),
        *("--meter", "command", "--meter-option", f"run={METER} # {marker}"),
    ]


def measuring(words):
    return running_until("Measuring energy on pi", [*words, "--seconds", "1"])


def assert_nothing_is_left(tmp_path, device_directory):
    # The sampler has this folder in its marker, and the workers in the path of their Python.
    wait_until(lambda: not processes_with(str(tmp_path)))
    assert not list(device_directory.glob("scratch-*"))


def test_a_device_is_measured_and_reported(bench, write_profile, tmp_path, device_directory):
    write_profile(engine="auto", event_engine=True)
    write_own_model(own := tmp_path / "mine.onnx")
    assert main([*bench, "--seconds", "0.1", "--against", str(own)]) == 0
    (measurement,) = read_result(tmp_path / "result.json")
    assert measurement.host == "pi"
    assert {"rival", "mlp", "against", "snn-python"} <= measurement.contenders.keys()
    assert measurement.contenders["snn"].compiled_bytes
    assert np.mean(measurement.power.power_w) == pytest.approx(2.5, abs=0.01)
    assert measurement.power.edges_s[-1] > measurement.windows[-1].end_s
    assert_nothing_is_left(tmp_path, device_directory)
    report = tmp_path / "report.html"
    assert main(["report", str(tmp_path / "result.json"), "--out", str(report)]) == 0
    assert "my run" in report.read_text() and "command, read on pi" in report.read_text()


@pytest.mark.parametrize("place", ["on_bare_board", "on_phone"])
def test_a_device_with_only_a_shell_is_measured(request, place, tmp_path, device_directory):
    run, out = write_run(tmp_path / "run"), tmp_path / "result.json"
    words = ["bench", str(run), "--out", str(out), *request.getfixturevalue(place)]
    words += ["--meter", "command", "--meter-option", f"run={METER}"]
    assert main([*words, "--batch", "1", "--rounds", "2", "--seconds", "0.1"]) == 0
    (found,) = read_result(out)
    assert "mlp" not in found.contenders and "need onnxruntime" in found.notes[0]
    assert Summary(found).mean("rival", 1, "power_w").value == pytest.approx(2.5, abs=0.1)
    assert found.environment["System"]
    wait_until(lambda: not list(device_directory.glob("scratch-*")))


@pytest.mark.parametrize(
    ("ending", "others"), [(signal.SIGINT, []), (signal.SIGINT, ["local"]), (signal.SIGKILL, [])]
)
def test_ctrl_c_or_a_kill_leaves_no_sampler(
    bench, marker, tmp_path, device_directory, ending, others
):
    with measuring([*bench, *(f"--host={other}" for other in others)]) as host:
        assert [line for line in processes_with(marker) if "-m spikeldl" not in line]
        host.send_signal(ending)
        said = host.stderr.read()
    if ending == signal.SIGINT:
        assert host.returncode == 130 and "Traceback" not in said
    assert_nothing_is_left(tmp_path, device_directory)
    assert not (tmp_path / "result.json").exists()


def test_a_lost_connection_gives_no_result_and_leaves_no_sampler(
    bench, server, dot_ssh, tmp_path, device_directory
):
    relay = Relay(server.port)
    server.write_client_files(dot_ssh, relay.port)
    with measuring(bench) as host:
        relay.cut()
        said = host.stderr.read()
    assert host.returncode == 1 and "connection" in said and "Traceback" not in said
    assert_nothing_is_left(tmp_path, device_directory)
    assert not (tmp_path / "result.json").exists()
