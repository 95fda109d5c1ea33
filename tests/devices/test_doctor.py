"""Each failure comes with its fix. Programs that only real boards have are synthetic stand-ins."""

import os
import pty
import sys
from dataclasses import replace

import pytest
from stand_in_wheels import write_stand_in_wheel

from spikeldl.cli.main import main
from spikeldl.devices.device import connect
from spikeldl.devices.install.findings import check_disk
from spikeldl.devices.install.interpreter import Interpreter, find_python, unsuitable
from spikeldl.devices.install.wheels import missing_wheel, platform_tags, requirements_of
from spikeldl.devices.profiles import Profile
from spikeldl.devices.system import choose_cpu
from spikeldl.devices.transports.base import shell

PI = Interpreter("/usr/bin/python3", [3, 11], [], "Linux", "aarch64", 64, "2.36")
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


def test_a_device_with_neither_python_nor_native_code_fails(doctor, write_profile):
    status, said = doctor("--device", write_profile(engine="onnx"), "--no-python")
    assert status == 1 and "FAIL python" in said


# Synthetic excerpts of /proc/cpuinfo.
A53 = "Features\t: fp asimd evtstrm crc32 cpuid\nCPU part\t: 0xd03\n"
A72 = A53.replace("0xd03", "0xd08")
A76 = "Features\t: fp asimd crc32 atomics fphp asimdhp asimdrdm lrcpc asimddp\nCPU part\t: 0xd0b\n"
ARMV6 = "Features\t: half thumb fastmult vfp edsp java tls\n"
HASWELL = "flags\t\t: sse4_2 movbe avx f16c fma abm bmi1 avx2 bmi2\n"


@pytest.mark.parametrize(
    ("system", "is_32_bit", "cpuinfo", "cpu"),
    [
        ("Linux aarch64", False, A53, "cortex-a53"),
        ("Linux aarch64", False, A72, "cortex-a72"),
        ("Linux aarch64", False, A76, "cortex-a76"),
        ("Linux aarch64", False, A76 + A53, "cortex-a72"),
        ("Linux aarch64", True, A76, "armv7"),
        ("Linux armv7l", True, ARMV6.replace("vfp", "vfp neon vfpv4"), "armv7"),
        ("Linux armv6l", True, ARMV6, "armv6"),
        ("Linux x86_64", False, HASWELL, "x86-64-v3"),
        ("Linux x86_64", False, HASWELL.replace(" avx2", ""), None),
        ("Linux riscv64", False, "", None),
        ("Darwin arm64", False, "", "apple-m1"),
        ("Darwin x86_64", False, "", None),
    ],
)
def test_the_cpu_is_one_whose_code_runs_on_every_core(system, is_32_bit, cpuinfo, cpu):
    assert choose_cpu(*system.split(), is_32_bit, cpuinfo) == cpu


@pytest.mark.parametrize(
    ("python", "reason"),
    [
        (replace(PI, version=[3, 9]), "older than 3.11"),
        (replace(PI, bits=32), "32-bit"),
        (replace(PI, release="2.24"), "glibc 2.27"),
        (replace(PI, release=""), "without glibc"),
        (replace(MAC, release="12.7"), "macOS 13"),
        (PHONE, "No wheels"),
    ],
)
def test_an_unsuitable_python_comes_with_the_reason(python, reason):
    assert reason in unsuitable(python, needs_wheels=True)


@pytest.mark.parametrize(("python", "needs_wheels"), [(PI, True), (MAC, True), (PHONE, False)])
def test_usual_systems_pass(python, needs_wheels):
    assert unsuitable(python, needs_wheels) is None


def test_a_python_is_found_by_its_versioned_name(on_bare_board, tmp_path):
    (tmp_path / "python3.12").symlink_to(os.path.realpath(sys.executable))
    profile = Profile("test", launcher=shell('PATH=$PATH:$1; shift; exec "$@"', str(tmp_path)))
    with connect(profile, "pi") as device:
        assert find_python(device).executable == str(tmp_path / "python3.12")


def test_a_python_that_is_too_new_for_a_wheel_is_blamed(home, tmp_path, monkeypatch):
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))
    write_stand_in_wheel(tmp_path, "onnxruntime", "cp311-abi3-macosx_14_0_arm64")
    write_stand_in_wheel(tmp_path, "onnxruntime", "cp311-cp311-macosx_13_0_arm64")
    wanted, newest = requirements_of(["onnxruntime"]), replace(MAC, version=[3, 14])
    assert missing_wheel(wanted, newest) is None
    said = missing_wheel(wanted, replace(newest, release="13.7"))
    assert "onnxruntime has no wheel for Python 3.14" in said and "older Python" in said


def test_a_full_disk_fails(on_bare_board):
    with connect(Profile("test"), "pi") as device:
        assert check_disk(device, 1).fix is None
        assert "Free 1,000,000,000 MB" in check_disk(device, 10**15).fix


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
