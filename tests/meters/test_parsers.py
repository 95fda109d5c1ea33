"""The parsers, on synthetic logs."""

import json
import re
from contextlib import suppress

import numpy as np
import pytest
import synthetic_logs as logs
from hypothesis import given
from hypothesis import strategies as st
from synthetic_results import RAPL_RANGE_UJ, rapl_log

from spikeldl.cli.main import main
from spikeldl.devices.meters import METERS, make_meter
from spikeldl.devices.meters.health import parse_health_log
from spikeldl.devices.meters.trace import MAX_PLAUSIBLE_W
from spikeldl.errors import MeterError, SettingError

WATTS = st.lists(st.floats(0.5, 25), min_size=2, max_size=12)
each_log = pytest.mark.parametrize(
    ("meter", "write", "holds"), logs.LOGS, ids=[meter for meter, *_ in logs.LOGS]
)


def read(meter, log, **options):
    return make_meter(meter, options).parse(log)


def test_every_meter_has_a_log_here():
    assert {meter for meter, *_ in logs.LOGS} == set(METERS)


@each_log
@given(watts=WATTS, ending=st.sampled_from(["\n", "\r\n"]))
def test_a_log_gives_back_the_power_that_was_written(meter, write, holds, watts, ending):
    expected = np.mean(watts) if holds else np.trapezoid(watts) / (len(watts) - 1)
    trace = read(meter, write(watts).replace("\n", ending))
    assert trace.mean_w() == pytest.approx(expected, abs=1e-5)  # Logs hold millionths.
    assert trace.duration_s == pytest.approx(len(watts) - (not holds))


@each_log
@given(watts=WATTS, data=st.data())
def test_a_damaged_log_gives_a_plausible_reading_or_a_message(meter, write, holds, watts, data):
    log = write(watts)
    start = data.draw(st.integers(0, len(log)))
    length = data.draw(st.integers(0, 60))
    junk = data.draw(
        st.text('\n\0 @:,;.-e09<>="', max_size=6) | st.sampled_from(["nan", "1e999", "9" * 40])
    )
    with suppress(MeterError):
        trace = read(meter, log[:start] + junk + log[start + length :])
        assert 0 <= trace.mean_w() <= MAX_PLAUSIBLE_W
        json.dumps([trace.duration_s, trace.parts_w], allow_nan=False)


@each_log
def test_a_log_cut_off_anywhere_in_its_last_reading_is_right_or_says_so(meter, write, holds):
    log, shorter = write([12.5] * 5), write([12.5] * 4)
    for end in range(len(shorter), len(log)):
        trace = read(meter, log[:end])
        # A table typed without a last line end looks the same as one whose last number was cut.
        assert trace.mean_w() == pytest.approx(12.5) or "cut off" in "".join(trace.notes)


@pytest.mark.parametrize("meter", METERS)
@given(text=st.text(max_size=40).map(lambda text: f"oops{text}"))
def test_other_text_is_no_reading(meter, text):
    with pytest.raises(MeterError):
        read(meter, text)


@given(watts=WATTS, left_j=st.floats(0, 100))
def test_a_wrap_of_the_counter_changes_nothing(watts, left_j):
    log = rapl_log(range(len(watts) + 1), logs.counter(watts), RAPL_RANGE_UJ - left_j * 1e6)
    assert read("rapl", log).power_w == pytest.approx(watts, abs=1e-5)


def test_nested_rapl_zones_are_counted_once():
    zones = {"0": ("package-0", 10), "0:0": ("core", 6), "0:1": ("dram", 2), "1": ("psys", 20)}
    frames = (
        "".join(
            f"intel-rapl:{zone}/name:{name}\nintel-rapl:{zone}/energy_uj:{watts * at}000000\n"
            for zone, (name, watts) in zones.items()
        )
        + f"intel-rapl-mmio:0/name:package-0\nintel-rapl-mmio:0/energy_uj:{10 * at}000000"
        for at in (1, 2)
    )
    assert read("rapl", logs.stamped(frames)).mean_w() == pytest.approx(12)


WRAPPED = rapl_log([0, 1, 2], [0, 5, 10], RAPL_RANGE_UJ - 7e6)


@pytest.mark.parametrize(
    ("meter", "log", "cause"),
    [
        ("rapl", WRAPPED.replace("max_energy_range_uj", "hidden"), "wrapped"),
        ("rapl", rapl_log([0, 1, 2], [900, 905, 0]), "not plausible"),
        ("rapl", logs.rapl([5, 0, 0, 0, 5]), "stalled"),
        ("rapl", rapl_log([10, 11, 2], [0, 5, 10]), "Time goes back"),
        ("powermetrics", logs.plist([0.25] * 3), "CPU's power stood at zero"),
        ("android-rails", logs.rails([0, 0, 0]), "stalled"),
        ("android-battery", logs.battery([2, 2], "Charging"), "charging"),
        ("android-battery", logs.battery([2, 2], "Full"), "external power"),
        ("android-battery", logs.battery([2, 2]).replace("online:0", "online:1"), "external"),
        ("android-battery", logs.battery([2, 2], per_amp=1e3), "current_unit=mA"),
        ("android-battery", logs.battery([2, -2]), "changes direction"),
        ("ina", logs.ina([2, 2], shunt_uohm=10_000), "shunt_ohm=0.1"),
        ("ina", logs.ina([4, 4], chip="ina226", shunt_mv=82), r"0.82 A. Fit a shunt of 0.01 Ω"),
        ("ina", logs.ina([4, 4], shunt_mv=-320), r"3.20 A. Fit a shunt of 0.05 Ω"),
        ("ina", "82 5000 4096000 819 100000", "If it is another chip"),
        ("tegrastats", logs.tegrastats([4, 4], "VDD_CPU_CV"), "rails VDD_CPU_CV, VDD_SOC"),
        ("lynxi", logs.lynxi_smi([0, 0]), "stood at zero"),
        ("joulescope", logs.joulescope([5, -8, 5]), "went backwards"),
        ("csv", "time_s,power_w\n0,1\n1,n/a\n2,1\n", "row 3"),
        ("csv", "time_s,power_w\n# a note\n0,1\n#N/A,1\n2,1\n", "row 4"),
        ("csv", "time,power\n0,1\n1,1\n", "with units"),
        ("command", "5000000\n", "not plausible"),
    ],
    ids=lambda value: value if len(value) < 30 else "",
)
def test_what_would_mislead_is_refused(meter, log, cause):
    with pytest.raises(MeterError, match=cause):
        read(meter, log)


def test_a_shunt_voltage_that_only_another_chip_would_clip_is_a_reading():
    assert read("ina", logs.ina([4, 4], shunt_mv=82)).mean_w() == 4


@pytest.mark.parametrize("mark", ["", "N", "%N"])
def test_stamps_of_whole_seconds_are_spread_over_them(mark):
    times_s = np.arange(0.43, 12, 0.107)
    log = re.sub(r"(?m)^(@\d+\.)\d+", rf"\g<1>{mark}", rapl_log(times_s, 5 * times_s))
    trace = read("rapl", log)
    # A reading is placed to within about half the interval between two.
    assert trace.edges_s - 1_800_000_000 == pytest.approx(times_s, abs=0.07)
    assert trace.mean_w() == pytest.approx(5, rel=0.01)
    with pytest.raises(MeterError, match="two or more"):  # No rate is known yet.
        read("rapl", "".join(log.splitlines(keepends=True)[:40]))


def test_options_correct_a_unit():
    log = logs.tegrastats([4, 4], "VDD_CPU_CV")
    assert read("tegrastats", log, rails="vdd_cpu_cv, VDD_SOC").mean_w() == pytest.approx(4.4)
    assert read("ina", logs.ina([20, 20], 10_000), shunt_ohm="0.1").mean_w() == pytest.approx(2)
    log = logs.battery([2, 2], per_amp=1e3)
    assert read("android-battery", log, current_unit="mA").mean_w() == pytest.approx(2)


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("watts", {}, "no meter"),
        ("ina", {"ohm": 1}, "shunt_ohm"),
        ("ina", {"shunt_ohm": "0"}, "positive"),
    ],
)
def test_a_wrong_setting_is_named(name, options, cause):
    with pytest.raises(SettingError, match=cause):
        make_meter(name, options)


def test_gaps_heat_and_a_frozen_gauge_are_flagged():
    gap = read("rapl", rapl_log([0, 1, 2, 30, 31], [0, 5, 10, 150, 155]))
    assert [(each.end_s - each.start_s, each.reason) for each in gap.flags] == [
        (28, "readings are missing")
    ]
    hot = read("powermetrics", logs.plist([3, 3], "Heavy"))
    assert {each.reason for each in hot.flags} == {"thermal pressure"}
    assert read("ina", logs.ina([3] * 40)).flags[0].reason == "the reading never changed"


def test_a_spell_of_throttling_between_two_polls_is_caught():
    states = ["0x0", "0x0", "0x40000", "0x40000"]
    log = logs.stamped(f"temp=6{at}.0'C\nthrottled={each}" for at, each in enumerate(states))
    (flag,), hottest_c = parse_health_log(log)
    assert (flag.start_s % 10, flag.end_s % 10, flag.reason, hottest_c) == (1, 2, "throttling", 63)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_power_reads_a_spreadsheet_s_log(tmp_path, capsys, encoding):
    path = tmp_path / "my log.csv"
    path.write_text(
        "Bench 2\r\nTime (s);Voltage (V);Current (mA)\r\n0;5,0;100\r\n2;5,0;300\r\n", encoding
    )
    assert main(["power", str(path), "--meter", "csv", "--json"]) == 0
    reading = json.loads(capsys.readouterr().out)
    assert (reading["power_w"], reading["energy_j"]) == pytest.approx((1, 2))
