"""Taking turns, switching and pruning, in the shell of a phone and in busybox."""

import threading
import time

import pytest
from ssh_server import wait_until

from spikeldl.devices.device import connect
from spikeldl.devices.install.lock import locked
from spikeldl.devices.profiles import Profile
from spikeldl.devices.releases import add_release, release_name, roll_back
from spikeldl.errors import DeviceError


@pytest.fixture(params=["adb", "pi"])
def device(request, device_directory, monkeypatch):
    request.getfixturevalue("stand_in_adb" if request.param == "adb" else "on_bare_board")
    monkeypatch.setattr("spikeldl.devices.install.lock.RETRY_S", 0.1)
    with connect(Profile("test", directory=str(device_directory)), request.param) as connected:
        yield connected


def add(device, claim, number, runtime=()):
    name = f"20260101-00000{number}-0123abcd"
    device.transport.run(["mkdir", "-p", f"{claim}/{name}", *runtime])
    add_release(device, claim, name, "true", "true", runtime)


def test_hosts_take_turns(device, caplog):
    caplog.set_level("INFO", "spikeldl")
    turns = []

    def take_a_turn():
        with locked(device):
            turns.append("in")
            time.sleep(0.1)
            turns.append("out")

    others = [threading.Thread(target=take_a_turn) for _ in range(2)]
    with locked(device):
        for other in others:
            other.start()
        wait_until(lambda: caplog.text.count("Waiting for another deploy") == 2)
        assert not turns
    for other in others:
        other.join()
    assert turns == ["in", "out"] * 2


def test_what_a_power_cut_left_is_cleared(device, device_directory):
    staging = device_directory / ".spikeldl-staging"
    for stale in ("4194305-0123abcd/upload", "scratch-0123abcd"):
        (staging / stale).mkdir(parents=True)
    with locked(device):
        assert len(list(staging.iterdir())) == 1
    assert not list(staging.iterdir())


@pytest.mark.parametrize("is_silent", [False, True])
def test_only_a_silent_host_loses_its_turn(device, monkeypatch, is_silent):
    settings = {"LEASE_S": 0.8, "RENEWAL_S": 600 if is_silent else 0.05}
    for name, value in {**settings, "WAIT_S": 60 if is_silent else 1.5}.items():
        monkeypatch.setattr(f"spikeldl.devices.install.lock.{name}", value)
    with locked(device) as claim:
        if is_silent:
            with locked(device), pytest.raises(DeviceError, match="another took its turn"):
                add(device, claim, 0)
            assert not release_name(device, "current")
        else:
            with pytest.raises(DeviceError, match="has not ended"), locked(device):
                pass


def test_five_releases_are_kept_with_their_runtimes_and_other_files_are_spared(
    device, device_directory
):
    def listed(group):
        return sorted(path.name for path in device_directory.glob(f"{group}/*"))

    (device_directory / "code/my project").mkdir(parents=True)
    with locked(device) as claim:
        for number in range(7):
            runtime = [f"{device_directory}/{of}/{number:016x}" for of in ("environments", "code")]
            add(device, claim, number, runtime if number != 4 else ())
    kept = [f"{number:016x}" for number in (2, 3, 5, 6)]
    assert (listed("environments"), listed("code")) == (kept, [*kept, "my project"])
    assert [name[14] for name in listed("releases")] == list("23456")
    assert roll_back(device)[14] == release_name(device, "current")[14] == "5"
