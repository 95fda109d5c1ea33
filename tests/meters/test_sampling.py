"""The samplers' own shell commands, run on STAND-INS for sysfs and the vendors' tools."""

import os
import re
import shutil
import time
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
import synthetic_logs as logs

from spikeldl.devices.device import connect
from spikeldl.devices.meters import find_meter, make_meter
from spikeldl.devices.meters.health import health_command, parse_health_log, read_health
from spikeldl.devices.meters.sampling import clock_lead_s, sampling
from spikeldl.devices.profiles import load_profile
from spikeldl.devices.transports.local import LocalTransport
from spikeldl.errors import MeterError, SettingError


class Rerooted(LocalTransport):
    """A machine whose /sys, /proc and programs are a test's files."""

    def __init__(self, root):
        super().__init__()
        self.root = root

    def _open(self, command_line):
        roots = r"(?<!\w)(?=/sys/|/proc/|/system/|/usr/bin/powermetrics)"
        return super()._open(re.sub(roots, str(self.root), command_line))

    def put(self, folder, **files):
        (self.root / folder).mkdir(parents=True, exist_ok=True)
        for name, text in files.items():
            (self.root / folder / name).write_text(f"{text}\n")
            (self.root / folder / name).chmod(0o755)

    def sample(self, meter, **options):
        with sampling(self, make_meter(meter, options), 0.01) as sampler:
            return sampler.wait_until_ready()

    def find(self, meter):
        with connect(replace(load_profile("local"), meter=meter)) as device:
            return find_meter(replace(device, meter_transport=self))


@pytest.fixture
def machine(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=os.pathsep)
    with closing(Rerooted(tmp_path)) as transport:
        yield transport


def test_an_ina_sensor_is_found_by_its_name(machine):
    machine.put("sys/class/hwmon/hwmon0", name="amdgpu", power1_input=9_000_000)
    machine.put("sys/class/hwmon/hwmon3", name="ina260", power1_input=2_500_000)
    assert machine.find("auto").name == "ina"
    assert machine.sample("ina").mean_w() == pytest.approx(2.5)


def test_a_phone_is_read_until_it_is_plugged_in(machine):
    supply = "sys/class/power_supply"
    machine.put(
        f"{supply}/battery", status="Discharging", current_now=-500_000, voltage_now=4 * 10**6
    )
    assert machine.sample("android-battery").mean_w() == pytest.approx(2)
    machine.put(f"{supply}/usb", online=1)
    with pytest.raises(MeterError, match="external power"):
        machine.sample("android-battery")


@pytest.mark.parametrize(
    ("meter", "tool", "output"),
    [
        ("pi5-pmic", "vcgencmd", logs.pi5([4]).partition("\n")[2]),
        ("lynxi", "lynxi-smi", logs.lynxi_smi([4]).partition("\n")[2]),
    ],
    ids=["pi5-pmic", "lynxi"],
)
def test_a_vendor_s_tool_is_polled(machine, meter, tool, output):
    machine.put("bin", **{tool: f"#!/bin/sh\ncat <<END\n{output}END"})
    assert machine.sample(meter).mean_w() == pytest.approx(4)


def test_tegrastats_streams(machine):
    machine.put("", log=logs.tegrastats([4]))
    loop = f"while cat '{machine.root}/log'; do sleep 0.01; done"
    machine.put("bin", tegrastats=f"#!/bin/sh\n{loop}")
    assert machine.find("auto").name == "tegrastats"
    assert machine.sample("tegrastats").mean_w() == pytest.approx(4)


@pytest.mark.skipif(not shutil.which("busybox"), reason="needs busybox")
def test_busybox_alone_is_enough_though_its_date_has_no_fractions(machine, monkeypatch):
    machine.put("sys/class/hwmon/hwmon0", name="ina260", power1_input=2_500_000)
    counters = "sys/devices/system/cpu/cpu0/thermal_throttle"
    machine.put(counters, core_throttle_count=3)
    (machine.root / "bin").mkdir()
    for name in ("sh", "cat", "date", "grep", "head", "kill", "sleep"):
        (machine.root / "bin" / name).symlink_to(shutil.which("busybox"))
    monkeypatch.setenv("PATH", str(machine.root / "bin"))
    assert read_health(machine).earlier == ("throttling",)
    with machine.start(health_command(0.05)) as watch:
        log = f"{watch.read_line(10)}\n{watch.read_line(10)}\n"
        machine.put(counters, core_throttle_count=4)
        trace = machine.sample("ina")
        log += watch.read_available().decode()
    assert trace.mean_w() == pytest.approx(2.5) and (np.diff(trace.edges_s) > 0).all()
    assert [flag.reason for flag in parse_health_log(log)[0]] == ["throttling"]


def test_powermetrics_streams(machine):
    machine.put("", log=logs.plist([3, 5]))
    machine.put("bin", sudo=f"#!/bin/sh\ncat '{machine.root}/log'; sleep 60")
    assert machine.sample("powermetrics").mean_w() == pytest.approx(4)


def test_a_counter_that_stands_still_is_refused_or_with_auto_passed_over(machine):
    machine.put("sys/class/powercap/intel-rapl:0", name="package-0", energy_uj=7)
    with pytest.raises(MeterError, match="stalled"):
        machine.sample("rapl")
    assert "stalled" in machine.find("auto")


def test_a_meter_that_was_named_must_work(machine):
    machine.put("bin", vcgencmd="#!/bin/sh\necho VCHI initialization failed; exit 255")
    with pytest.raises(MeterError, match=r"(?s)VCHI.*video"):
        machine.find("pi5-pmic")
    assert "no built-in" in machine.find("auto")
    with pytest.raises(SettingError, match="--meter-option run="):
        machine.find("command")


def test_a_growing_log_is_followed_on_the_sampler_s_clock(machine):
    log = machine.root / """the "meter's" $log"""
    log.write_text("time_s,power_w\n0,3\n0.1,3\n")
    began_s = time.time()
    trace = machine.sample("csv", log=log)
    assert trace.mean_w() == 3 and began_s <= trace.edges_s[-1] <= time.time()


def test_an_external_meter_that_drops_to_zero_is_refused_while_sampling(machine):
    machine.put("", log="time_s,power_w\n0,0\n0.1,0")
    with pytest.raises(MeterError, match="zero watts"):
        machine.sample("csv", log=machine.root / "log")


def test_another_machine_s_clock_is_compared_with_ours(machine):
    machine.put("bin", date="#!/bin/sh\necho $(($(/bin/date +%s) + 3600))")
    assert clock_lead_s(machine) == pytest.approx(3600, abs=0.5)
