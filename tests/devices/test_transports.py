"""What every transport promises. SSH and the shells are real; adb is a stand-in."""

import os
import secrets
import subprocess
import sys

import pytest
from ssh_server import processes_with, wait_until

from spikeldl.devices.awake import kept_awake
from spikeldl.devices.device import connect
from spikeldl.devices.profiles import Profile
from spikeldl.devices.transports.base import shell
from spikeldl.errors import DeviceError

AWKWARD = ["a b", "it's", '"', "$HOME", "`id`", "; exit 9", "*", "", "new\nline", "é", "-n", "\\"]


@pytest.fixture(params=["local", "ssh", "busybox", "adb"])
def transport(request):
    needs = {"local": "home", "ssh": "dot_ssh", "busybox": "on_bare_board", "adb": "stand_in_adb"}
    request.getfixturevalue(needs[request.param])
    host = request.param if request.param in ("local", "adb") else "pi"
    with connect(Profile("test"), host) as device:
        yield device.transport


def test_arguments_arrive_as_they_were_given(transport):
    done = transport.run(["printf", r"%s\0", *AWKWARD])
    assert done.stdout.split("\0")[:-1] == AWKWARD


def test_a_failure_gives_its_status_and_complaint(transport):
    failing = shell("echo out; echo no luck >&2; exit 3")
    done = transport.run(failing, check=False)
    assert (done.status, done.stdout, done.stderr) == (3, "out\n", "no luck\n")
    with pytest.raises(DeviceError, match=r"status 3\.\nno luck"):
        transport.run(failing)


def test_a_command_that_leaves_a_child_behind_still_ends_and_so_does_the_child(transport):
    marker = secrets.token_hex(8)
    assert transport.run(shell('sh -c "sleep 600; :" "$1" & echo done', marker)).stdout == "done\n"
    wait_until(lambda: not processes_with(marker))


def test_a_command_that_floods_both_streams_finishes(transport):
    flood = shell("head -c 5000000 /dev/zero >&2; cat")
    payload = os.urandom(5_000_000)
    assert transport.run(flood, stdin=payload).output == payload


def test_a_missed_deadline_stops_the_command_and_its_children(transport):
    marker = secrets.token_hex(8)
    with pytest.raises(DeviceError, match="gave no answer"):
        transport.run(shell('sh -c "sleep 600; :" "$1" & wait', marker), timeout_s=0.3)
    wait_until(lambda: not processes_with(marker))


def test_a_process_answers_line_by_line(transport):
    with transport.start(["cat"]) as process:
        for line in ("one", "two"):
            process.write(f"{line}\n".encode())
            assert process.read_line(30) == line
    assert not process.running


def test_reading_from_a_dead_process_says_why_it_died(transport):
    dying = shell("echo last; echo broken >&2; exit 1")
    with transport.start(dying) as process:
        assert process.read_line(30) == "last"
        with pytest.raises(DeviceError, match="broken"):
            process.read_line(30)


@pytest.mark.parametrize("transport", ["ssh", "adb"], indirect=True)
def test_a_process_that_ignores_signals_and_input_still_ends_with_its_block(transport):
    marker = secrets.token_hex(8)
    stubborn = shell('trap "" TERM HUP PIPE; echo up; while :; do sleep 1; done', marker)
    with transport.start(stubborn) as process:
        process.read_line(30)
        assert processes_with(marker)
    wait_until(lambda: not processes_with(marker))


def test_a_sampler_that_cannot_be_signalled_ends_with_its_output(transport, monkeypatch):
    """So it is under sudo. Here it escapes into a process group of its own instead."""
    monkeypatch.setattr("spikeldl.devices.transports.base.STOP_GRACE_S", 0.2)
    marker = secrets.token_hex(8)
    escape = "import os, sys; os.setsid(); os.execv('/bin/sh', sys.argv[1:])"
    sampler = shell("for _ in $(seq 1200); do echo || exit; sleep 0.05; done", marker)
    with transport.start([sys.executable, "-c", escape, *sampler]) as process:
        process.read_line(30)
    wait_until(lambda: not processes_with(marker), timeout_s=20)


@pytest.mark.parametrize("size", [0, 300_000])
def test_files_travel_unchanged_under_awkward_names(transport, tmp_path, size):
    source = tmp_path / "source"
    source.write_bytes(os.urandom(size))
    with transport.scratch_folder(str(tmp_path / "far away")) as folder:
        target = f"""{folder}/new dir/it's "$x".onnx"""
        transport.upload(source, target)
        assert transport.run(["cat", target]).output == source.read_bytes()
    assert not list((tmp_path / "far away").iterdir())


def test_an_upload_with_a_wrong_checksum_leaves_the_old_file(transport, tmp_path):
    (tmp_path / "bin").mkdir()
    corrupter = tmp_path / "bin/head"
    corrupter.write_text('#!/bin/sh\nPATH=${PATH#*:}; head "$@" | tr a b\n')
    corrupter.chmod(0o755)
    source, target = tmp_path / "bin/source", tmp_path / "files/target"
    source.write_text("aaa")
    target.parent.mkdir()
    target.write_text("old")
    faulty = transport.through(["env", f"PATH={tmp_path}/bin:/usr/bin:/bin"])
    with pytest.raises(DeviceError, match="checksum"):
        faulty.upload(source, str(target))
    assert [path.read_text() for path in target.parent.iterdir()] == ["old"]


def test_a_local_process_dies_even_if_spikeldl_is_killed():
    marker = secrets.token_hex(8)
    script = (
        "import sys, time; from spikeldl.devices.transports.local import LocalTransport\n"
        "with LocalTransport().start(['sh', '-c', 'echo; sleep 600; :', sys.argv[1]]) as process:\n"
        "    print(process.read_line(30), flush=True); time.sleep(600)"
    )
    with subprocess.Popen([sys.executable, "-c", script, marker], stdout=subprocess.PIPE) as host:
        host.stdout.readline()
        assert len(processes_with(marker)) > 1
        host.kill()
    wait_until(lambda: not processes_with(marker))


@pytest.mark.parametrize(
    ("fault", "fix"),
    [("unauthorized", "Unlock"), ("two-phones", "--host SERIAL"), ("old", "Android 9")],
)
def test_adb_faults_come_with_their_fix(stand_in_adb, monkeypatch, fault, fix):
    monkeypatch.setenv("STAND_IN_ADB", fault)
    with pytest.raises(DeviceError, match=fix), connect(Profile("phone", transport="adb")):
        pass


def test_a_missing_adb_says_how_to_install_it(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(DeviceError, match="apt install adb"), connect(Profile("phone"), "adb"):
        pass


def test_the_meter_is_read_outside_the_models_sandbox(stand_in_adb):
    profile = Profile("phone", transport="adb", launcher=["run-as", "com.termux"])
    which_app = shell('printf %s "$STAND_IN_APP"')
    with connect(profile, "STAND-IN") as device:
        assert device.transport.run(which_app).stdout == "com.termux"
        assert device.meter_transport.run(which_app).stdout == ""


def test_a_launcher_that_fails_is_quoted(stand_in_adb):
    profile = Profile("phone", transport="adb", launcher=["run-as", "com.example"])
    with pytest.raises(DeviceError, match=r"not debuggable.*\n.*launcher"), connect(profile):
        pass


@pytest.mark.parametrize("has_wake_locks", [True, False])
def test_a_phone_is_kept_awake_and_then_left_as_it_was(stand_in_adb, monkeypatch, has_wake_locks):
    monkeypatch.setenv("STAND_IN_WAKE_LOCKS", "yes" * has_wake_locks)
    lock, timeout = stand_in_adb / "PARTIAL_WAKE_LOCK", stand_in_adb / "screen_off_timeout"
    timeout.write_text("30000\n")
    with connect(Profile("phone"), "adb") as device, kept_awake(device) as note:
        assert lock.exists() == has_wake_locks
        assert (int(timeout.read_text()) == 30000) == has_wake_locks
        assert (note is None) == has_wake_locks
    assert not lock.exists() and timeout.read_text() == "30000\n"


def test_a_shell_that_greets_is_refused_before_it_spoils_a_result():
    chatty = Profile("test", launcher=shell('echo Welcome; exec "$@"'))
    with pytest.raises(DeviceError, match=r"Welcome.*start-up files"), connect(chatty):
        pass


def test_the_meter_may_be_on_another_machine(server, dot_ssh):
    where = shell('printf %s "$HOME"')
    with connect(Profile("test", meter_host="pi")) as device:
        assert device.transport.run(where).stdout == str(dot_ssh.parent)
        assert device.meter_transport.run(where).stdout == str(server.home)
