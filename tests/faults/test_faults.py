"""Faults of the machine give a message or the right result, and lose nothing."""

import os
import signal
import subprocess
import sys

import numpy as np
import pytest
from networks import random_network, random_rows

from spikeldl.export import export
from spikeldl.formats import claim
from spikeldl.network import save_network, simulate

NETWORK, X = random_network(width=64), random_rows(40)


@pytest.fixture
def folder(tmp_path):
    save_network(NETWORK, tmp_path / "snn.npz")
    export(NETWORK, tmp_path / "model.onnx")
    np.savetxt(tmp_path / "rows.csv", X, delimiter=",")
    np.savez(tmp_path / "data.npz", features=X, labels=simulate(NETWORK, X))
    return tmp_path


def spikeldl(folder, *commands, prelude="pass", **environment):
    """Run the commands in one new process, after the Python statements in `prelude`."""
    code = (
        f"import os, sys\n{prelude}\nfrom spikeldl.cli.main import main\n"
        "sys.exit(max(main(command.split()) for command in sys.argv[1:]))"
    )
    env = {name: value for name, value in os.environ.items() if not name.startswith("XDG_")}
    argv = [sys.executable, "-B", "-c", code, *commands]
    done = subprocess.run(argv, cwd=folder, env=env | environment, capture_output=True, text=True)
    assert "Traceback" not in done.stderr
    return done


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_full_disk_keeps_the_earlier_model_and_leaves_nothing_behind(folder):
    before = contents(folder)
    cap = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000))"
    done = spikeldl(folder, "export snn.npz --out model.onnx --precision int8", prelude=cap)
    assert done.returncode == 1
    assert "model.onnx: File too large" in done.stderr
    assert contents(folder) == before


def test_kill_in_mid_write_keeps_the_earlier_model(folder):
    before = contents(folder)
    kill = "os.fsync = lambda _: os.kill(os.getpid(), 9)"
    done = spikeldl(folder, "export snn.npz --out model.onnx --precision int8", prelude=kill)
    assert done.returncode == -signal.SIGKILL
    assert contents(folder)["model.onnx"] == before["model.onnx"]


def test_termination_in_mid_write_leaves_nothing_behind(folder):
    before = contents(folder)
    kill = "os.fsync = lambda _: os.kill(os.getpid(), 15)"
    done = spikeldl(folder, "export snn.npz --out model.onnx --precision int8", prelude=kill)
    assert done.returncode == 128 + signal.SIGTERM
    assert contents(folder) == before


@pytest.mark.parametrize("command", ["export snn.npz", "predict model.onnx rows.csv"])
def test_second_command_with_the_same_out_fails_at_once(folder, command):
    before = contents(folder)
    with claim(folder / "out.onnx"), claim(folder / "out.onnx"):
        done = spikeldl(folder, f"{command} --out out.onnx")
    assert done.returncode == 1 and "Another command is writing" in done.stderr
    assert contents(folder) == before


def test_refused_command_leaves_no_empty_folders(folder):
    before = contents(folder)
    assert spikeldl(folder, "export absent.npz --out new/deep/model.onnx").returncode == 1
    assert contents(folder) == before


def test_warning_is_one_plain_line(folder):
    warn = "import warnings; os.fsync = lambda _: warnings.warn('Column x was left out.')"
    done = spikeldl(folder, "export snn.npz --out model.onnx", prelude=warn)
    assert done.stderr.splitlines()[0] == "spikeldl: warning: Column x was left out."


def test_whole_job_needs_no_writable_home_and_no_network(folder):
    guard = (
        "def refuse(event, _):\n"
        "    if event in ('socket.connect', 'socket.getaddrinfo', 'socket.sendto'): os._exit(99)\n"
        "sys.addaudithook(refuse)"
    )
    quick = "--epochs 2 --width 16 --depth 2"
    done = spikeldl(
        folder,
        f"train data.npz --out run {quick}",
        f"evaluate data.npz --first 1 --jobs 1 {quick}",
        "predict model.onnx rows.csv --engine event --out answers.csv",
        "bench run --out result.json --meter none --batch 1 --seconds 0.01",
        "report result.json --out report.html",
        prelude=guard,
        # Not even root can write below a file.
        HOME=str(folder / "rows.csv" / "home"),
        NUMBA_CACHE_DIR=str(folder / "rows.csv" / "cache"),
        NUMBA_CACHE_LOCATOR_CLASSES="UserProvidedCacheLocator",
    )
    assert done.returncode == 0, done.stderr
    found = np.loadtxt(folder / "answers.csv", delimiter=",", skiprows=1)
    np.testing.assert_allclose(found, simulate(NETWORK, X), atol=1e-5)
    assert (folder / "report.html").is_file()


@pytest.mark.parametrize(
    ("missing", "command", "extra"),
    [
        ("torch", "train data.npz --out run", "train"),
        ("onnx", "export snn.npz --out other.onnx", "fast"),
        ("llvmlite", "predict model.onnx rows.csv --engine event", "fast"),
        ("ziglang", "compile model.onnx --out native", "compile"),
        ("paramiko", "doctor --host 127.0.0.1:1", "devices"),
    ],
)
def test_missing_extra_is_named_with_its_install_line(folder, missing, command, extra):
    hide = (
        "class Hider:\n"
        "    def find_spec(name, *_):\n"
        f"        if name == {missing!r}: raise ModuleNotFoundError(name=name)\n"
        "sys.meta_path.insert(0, Hider)"
    )
    done = spikeldl(folder, command, prelude=hide)
    assert done.returncode == 1
    assert f'pip install "spikeldl[{extra}]"' in done.stderr


def test_help_loads_no_library(folder):
    done = spikeldl(folder, "--help", prelude="sys.modules['numpy'] = None")
    assert done.returncode == 0
    assert "predict" in done.stdout
