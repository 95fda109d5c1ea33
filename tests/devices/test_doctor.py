"""Each failure comes with its fix. Programs that only real boards have are synthetic stand-ins."""

import os
import pty
import sys
from dataclasses import replace

import pytest

from spikeldl.cli.main import main
from spikeldl.devices.install.facts import Facts, check_architecture, check_disk, check_python
from spikeldl.devices.install.wheels import platform_tags, runtime_requirements

PI = Facts("/usr/bin/python3", [3, 11], [], "Linux", "aarch64", 64, "2.36", 10**9, True)
MAC = replace(PI, system="Darwin", machine="arm64", release="14.6.1")
PHONE = replace(PI, system="Android", release="")


@pytest.fixture
def doctor(home, capsys):
    def run(*options):
        return main(["doctor", *options]), capsys.readouterr().out

    return run


def test_a_bare_device_is_ready_and_stays_untouched(doctor, server, dot_ssh, write_profile):
    profile = write_profile(directory="~/untouched", system_packages=False)
    status, said = doctor("--device", profile, "--host", "pi")
    assert (status, said.splitlines()[-1]) == (0, "Ready.")
    assert f"{server.home}/untouched can be written" in said
    assert not (server.home / "untouched").exists()


@pytest.mark.parametrize(("typed", "status"), [("yes", 0), ("y", 1), ("", 1)])
def test_only_a_typed_yes_trusts_a_new_host(doctor, dot_ssh, monkeypatch, typed, status):
    (dot_ssh / "known_hosts").write_text("")
    keyboard, terminal = pty.openpty()
    os.write(keyboard, f"{typed}\n".encode())
    with os.fdopen(keyboard), os.fdopen(terminal) as stdin:
        monkeypatch.setattr(sys, "stdin", stdin)
        assert doctor("--host", "pi", "--meter", "none")[0] == status
    assert bool((dot_ssh / "known_hosts").read_text()) == (typed == "yes")


def test_a_typed_meter_wins_over_the_boards(doctor, tmp_path):
    (tmp_path / "mine.toml").write_text('[boards.""]\nmeter = "no such meter"')
    assert doctor("--device", str(tmp_path / "mine.toml"))[0] == 1
    assert doctor("--device", str(tmp_path / "mine.toml"), "--meter", "none")[0] == 0


def test_this_machine_is_checked_in_place(doctor):
    status, said = doctor("--meter", "none")
    assert status == 0
    assert sys.executable in said
    assert "ok   import onnxruntime" in said


@pytest.mark.parametrize(
    ("facts", "fix"),
    [
        (replace(PI, machine="armv7l", bits=32), "64-bit OS"),
        (replace(PI, bits=32), "64-bit OS"),
        (replace(PI, release="2.24"), "glibc 2.27"),
        (replace(PI, release=""), "system_packages"),
        (replace(MAC, release="12.7"), "macOS 13"),
        (PHONE, "pkg install"),
    ],
)
def test_a_system_without_wheels_is_told_what_to_install(facts, fix):
    assert fix in check_architecture(facts, needs_wheels=True).fix


@pytest.mark.parametrize(("facts", "needs_wheels"), [(PI, True), (MAC, True), (PHONE, False)])
def test_usual_systems_pass(facts, needs_wheels):
    assert check_architecture(facts, needs_wheels).fix is None
    assert check_python(facts).fix is None
    assert check_disk(facts, 10**9).fix is None


def test_an_old_python_and_a_full_disk_fail():
    assert "3.11 or later" in check_python(replace(PI, version=[3, 9])).fix
    assert "Free 700 MB" in check_disk(replace(PI, free_bytes=10**8), 700_000_000).fix


def test_a_missing_python_does_not_hide_the_other_checks(doctor, write_profile):
    status, said = doctor("--device", write_profile(python="/nowhere/python"))
    assert status == 1
    assert "FAIL python" in said and "Install Python" in said and "ok   meter" in said


def test_a_directory_that_cannot_be_made_fails(doctor, write_profile):
    status, said = doctor("--device", write_profile(directory=f"{__file__}/below a file"))
    assert status == 1
    assert "FAIL permissions" in said and "sudo install -d" in said


def test_a_library_that_dies_on_import_fails(doctor, tmp_path, monkeypatch):
    (tmp_path / "onnxruntime.py").write_text("import os; os.kill(os.getpid(), 9)")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    status, said = doctor("--meter", "none")
    assert status == 1
    assert "FAIL import onnxruntime" in said and "--force-reinstall onnxruntime" in said


def test_a_pi_user_outside_the_video_group_is_told_to_join(doctor, stand_in_program):
    stand_in_program("vcgencmd", """echo "Can't open device file: /dev/vcio"; exit 255""")
    status, said = doctor("--meter", "pi5-pmic")
    assert status == 1
    assert "FAIL meter" in said and "usermod -aG video" in said


def test_a_mac_that_asks_for_a_password_is_told_the_sudoers_line(doctor, stand_in_program):
    stand_in_program("sudo", "echo 'sudo: a password is required' >&2; exit 1")
    status, said = doctor("--device", "apple-m1")
    assert status == 1
    assert "a password is required" in said and "NOPASSWD" in said


@pytest.mark.parametrize(
    ("bits", "status", "line"),
    [("0x50005", 1, "undervoltage, throttling"), ("0x10000", 0, "earlier: undervoltage")],
)
def test_only_present_throttling_fails(doctor, stand_in_program, bits, status, line):
    stand_in_program("vcgencmd", f"echo temp=50.0 throttled={bits}")
    found, said = doctor("--meter", "none")
    assert found == status and line in said


def test_a_working_meter_shows_its_reading(doctor):
    status, said = doctor("--meter", "command", "--meter-option", "run=echo 2.5")
    assert status == 0 and "command: 2.50 W" in said


def test_wheels_are_chosen_for_the_devices_c_library():
    tags = platform_tags(replace(PI, release="2.31"))
    assert {"manylinux_2_31_aarch64", "manylinux_2_28_aarch64", "manylinux2014_aarch64"} <= {*tags}
    assert "manylinux_2_34_aarch64" not in tags
    assert platform_tags(MAC) == ["macosx_14_0_arm64"]


@pytest.mark.parametrize(
    ("extras", "added"), [([], []), (["fast"], ["numba", "onnx"]), (["images"], ["pillow"])]
)
def test_a_device_gets_only_the_runtimes_libraries(extras, added):
    names = {requirement.split(">")[0] for requirement in runtime_requirements(extras)}
    assert names == {"numpy", "onnxruntime", *added}
