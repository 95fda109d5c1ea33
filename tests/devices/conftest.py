import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from networks import random_network
from ssh_server import find_program, running_server

from spikeldl.devices.device import connect
from spikeldl.devices.install.environment import ensure_runtime
from spikeldl.devices.profiles import BUILT_IN, Profile, load_profile
from spikeldl.export import export

STAND_INS = Path(__file__).parent / "stand_ins"
# Borrowing this Python's packages makes installing quick, and needs no index.
BORROWING = {"python": sys.executable, "system_packages": True}


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    with running_server(tmp_path_factory.mktemp("sshd")) as running:
        yield running


def write_program(path, script):
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return path


def link_programs(folder, multi_call, shell):
    """Fill `folder` with a device's programs: the commands of one binary, and a shell."""
    binary = find_program(multi_call)
    listing = subprocess.check_output([binary, *["--list"] * (multi_call == "busybox")], text=True)
    for name in set(listing.split()) - {"sh"}:
        (folder / name).symlink_to(binary)
    (folder / "sh").symlink_to(find_program(shell))
    return folder


@pytest.fixture(scope="session")
def bare_server(tmp_path_factory):
    """A board with busybox alone: no Python, no flock, and a `date` without %N."""
    programs = link_programs(tmp_path_factory.mktemp("busybox"), "busybox", "busybox")
    with running_server(tmp_path_factory.mktemp("sshd"), programs) as running:
        yield running


@pytest.fixture(scope="session")
def phone_programs(tmp_path_factory):
    """Android's own shell and tools, as Debian builds them, and stand-ins for its services."""
    folder = link_programs(tmp_path_factory.mktemp("android"), "toybox", "mksh")
    shutil.copytree(STAND_INS / "android", folder, dirs_exist_ok=True)
    return folder


@pytest.fixture
def home(tmp_path, monkeypatch):
    """An empty home for the host's user, so that no test sees the real ~/.ssh or agent."""
    folder = tmp_path / "home"
    (folder / ".ssh").mkdir(parents=True)
    monkeypatch.setenv("HOME", str(folder))
    # ssh finds its files through the list of accounts, and not through HOME.
    (folder / "defaults").write_text(
        f'Include "{folder}/.ssh/config"\nUserKnownHostsFile "{folder}/.ssh/known_hosts"\n'
        "GlobalKnownHostsFile /dev/null\n"
    )
    (folder / "bin").mkdir()
    ssh = find_program("ssh", "openssh-client")
    write_program(folder / "bin/ssh", f'exec {ssh} -F "{folder}/defaults" "$@"')
    monkeypatch.setenv("PATH", str(folder / "bin"), prepend=os.pathsep)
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
def stand_in_adb(home, phone_programs, monkeypatch):
    """Connect a phone. Its settings and wake locks are files in the folder that is returned."""
    write_program(home / "bin/adb", f'exec "{sys.executable}" -IS "{STAND_INS}/adb.py" "$@"')
    (state := home / "phone").mkdir()
    monkeypatch.setenv("STAND_IN_PROGRAMS", str(phone_programs))
    monkeypatch.setenv("STAND_IN_STATE", str(state))
    return state


@pytest.fixture
def on_phone(stand_in_adb, tmp_path, device_directory):
    """The options that name a phone without Python: the built-in profile, in a test's folder."""
    settings = load_profile("android")
    profile = tmp_path / "phone.toml"
    text = BUILT_IN["android"].read_text()
    profile.write_text(text.replace(f'"{settings.directory}"', json.dumps(str(device_directory))))
    assert load_profile(profile).directory == str(device_directory)
    return ["--device", str(profile), "--meter", "none"]


@pytest.fixture
def on_bare_board(bare_server, home, tmp_path, device_directory):
    """The options that name the busybox server, as the host `pi`."""
    config = bare_server.write_client_files(home / ".ssh")
    profile = tmp_path / "bare.toml"
    profile.write_text(f'directory = {json.dumps(str(device_directory))}\nmeter = "none"\n')
    return ["--device", str(profile), "--host", "pi", "--ssh-config", str(config)]


@pytest.fixture
def stand_in_lynxi(home, monkeypatch):
    """An SDK that only another Python can import, and a lynpy.py that is on no import path."""
    only_there = f'PYTHONPATH="{STAND_INS}/lynxi_sdk" exec "{sys.executable}" "$@"'
    monkeypatch.setenv("LYNXI_PYTHON", str(write_program(home / "sdk-python", only_there)))
    monkeypatch.setenv("LYNPY_FOLDER", str(STAND_INS / "lynxi_zoo"))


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

    return lambda name, script: write_program(folder / name, script)
