import json
import os
import shutil
import sys
from pathlib import Path

import pytest
from networks import random_network
from ssh_server import running_server

from spikeldl.devices.device import connect
from spikeldl.devices.install.environment import ensure_runtime
from spikeldl.devices.profiles import Profile
from spikeldl.export import export

STAND_INS = Path(__file__).parent / "stand_ins"
# Borrowing this Python's packages makes installing quick, and needs no index.
BORROWING = {"python": sys.executable, "system_packages": True, "event_engine": False}


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    with running_server(tmp_path_factory.mktemp("sshd")) as running:
        yield running


@pytest.fixture
def home(tmp_path, monkeypatch):
    """An empty home for the host's user, so that no test sees the real ~/.ssh or agent."""
    folder = tmp_path / "home"
    (folder / ".ssh").mkdir(parents=True)
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    for name in ("SSH_AUTH_SOCK", "XDG_CACHE_HOME", "PIP_FIND_LINKS"):
        monkeypatch.delenv(name, raising=False)
    return folder


@pytest.fixture
def dot_ssh(server, home):
    """A ~/.ssh in which the server is the known host `pi`."""
    return server.write_client_files(home / ".ssh").parent


@pytest.fixture
def stand_in_adb(home, monkeypatch):
    monkeypatch.setenv("PATH", f"{STAND_INS / 'bin'}{os.pathsep}{os.environ['PATH']}")


@pytest.fixture
def stand_in_lynxi(home, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(STAND_INS / "lynxi_sdk"), prepend=os.pathsep)
    monkeypatch.syspath_prepend(STAND_INS / "lynxi_sdk")
    yield
    sys.modules.pop("lynpy", None)


@pytest.fixture
def device_directory(tmp_path):
    return tmp_path / """the "device's" $files=é"""


@pytest.fixture(scope="session")
def first_install(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    with connect(Profile("test", directory=str(folder), **BORROWING)) as device:
        ensure_runtime(device)
    return folder


@pytest.fixture
def installed(first_install, device_directory):
    """Give the device its runtime beforehand, which saves a test the seconds that pip takes."""
    shutil.copytree(first_install, device_directory, symlinks=True)


@pytest.fixture
def write_profile(tmp_path, device_directory):
    def write(**changes):
        settings = {
            **BORROWING,
            "engine": "onnx",
            "directory": str(device_directory),
            "meter": "none",
            **changes,
        }
        path = tmp_path / "my board.toml"
        path.write_text("".join(f"{key} = {json.dumps(v)}\n" for key, v in settings.items()))
        return str(path)

    return write


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    """Two model files that give different answers."""
    paths = [tmp_path_factory.mktemp("models") / "it's a $model.onnx" for _ in range(2)]
    for seed, path in enumerate(paths):
        export(random_network(seed=seed), path)
    return paths


@pytest.fixture
def stand_in_program(tmp_path, monkeypatch):
    """Put a shell script on the PATH, in place of a program that only real devices have."""
    folder = tmp_path / "stand-ins"
    folder.mkdir()
    monkeypatch.setenv("PATH", str(folder), prepend=os.pathsep)

    def write(name, script):
        (folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / name).chmod(0o755)
        return folder / name

    return write
