"""Tables as loggers and spreadsheets write them. All are made up."""

import json

import openpyxl
import pytest

from spikeldl.cli.main import main


@pytest.fixture
def power(tmp_path, capsys):
    """Return the watts and seconds that `spikeldl power` finds, or its message."""

    def run(log, meter="csv", *options):
        if isinstance(log, str):
            (tmp_path / "log.csv").write_text(log, encoding="utf-8")
            log = tmp_path / "log.csv"
        words = ["power", str(log), "--meter", meter, "--json"]
        status = main([*words, *(f"--meter-option={each}" for each in options)])
        said = capsys.readouterr()
        if status:
            return said.err
        reading = json.loads(said.out)
        return pytest.approx((reading["power_w"], reading["duration_s"]))

    return run


@pytest.mark.parametrize(
    "log",
    [
        "Time (s),Voltage (V),Current (μA)\n0,4,500000\n2,4,500000\n",
        "TIME [MS];VOLTAGE [MV];CURRENT [µA]\n0;4000;500000,0\n2000;4000;500000,0\n",
        "Power over time\n\ntime / s\tPower / W\n0\t1\n\n2\t3\n",
        "# time_s power_w\n0 2\n# paused\n2 2\n",
        "Timestamp,Power (mW)\n2027-01-31 23:59:59,2000\n2027-02-01 00:00:01,2000\n",
        "Date,Time,Power (W)\n01/02/2027,11:59:59 PM,2\n01/03/2027,12:00:01 AM,2\n",
        "Time,Power (W)\n23:59:59.5,2\n00:00:01.5,2\n",
        "time_s,power_w,power factor,shunt_voltage_mv\n0,2,0.9,4\n2,2,0.9,4\n",
        "time_s,power_dbm,bus_voltage_v,current_ma\n0,33,4,500\n2,33,4,500\n",
        "time_s,power_w\n0,-0.01\n1,4.01\n2,-0.01\n",
    ],
)
def test_each_form_gives_two_watts_over_two_seconds(power, log):
    assert power(log) == (2, 2)


@pytest.mark.parametrize(
    ("log", "cause"),
    [
        ("time_s,voltage_v,current (\ufffdA)\n0,3,150\n1,3,150\n", "no unit that is understood"),
        ("time_s,power (dBm)\n0,3\n1,3\n", "'power (dBm)' has no unit"),
        ("time (ticks),power_w\n0,3\n1,3\n", "'time (ticks)' has no unit"),
        ("time_s,shunt_voltage_mv,current_ma\n0,3,1\n1,3,1\n", "supply_v="),
        ("time_s,power_w\n0,2,9\n1,2,9\n2,2,9\n", "3 cells"),
        ("time_s,power_w\n1,2,9\n2,2,9\n3,2,9\n", "3 cells"),
        ("time_s,power_w,power_mw\n0,2,9\n1,2,9\n", "same quantity"),
        ("time_s;power_w\n0;1,500\n1;1,500\n", "--meter-option decimal=,"),
        ("time_s,power_w\n0,2\n1,-1\n2,2\n", "not plausible"),
        ("time_s,power_mw\n0,-0.4\n1,-0.4\n", "which way round"),
    ],
)
def test_a_doubtful_table_is_refused(power, log, cause):
    assert cause in power(log)


def test_options_settle_what_the_table_leaves_open(power):
    ppk2 = "Timestamp(ms),Current(uA),D0-D7\n0,1000,00000001\n500,1000,00000000\n"
    assert power(ppk2, "csv", "supply_v=3.3") == (0.0033, 0.5)
    assert "Leave out supply_v" in power("time_s,power_w\n0,1\n1,1\n", "csv", "supply_v=3")
    assert power("time_s;power_w\n0;1,500\n1;1,500\n", "csv", "decimal=,") == (1.5, 1)


def test_monsoon_s_library_writes_seconds_and_its_channels_are_summed(power):
    header = "Time(ms),Main(mA),USB(mA),Main Voltage(V),USB Voltage(V),\n"
    assert power(f"{header}0,100,200,4,5,\n3,100,200,4,5,\n", "monsoon") == (1.4, 3)
    assert "no reading" in power(f"{header}0,100,200,4,5,\n3,100,200,4,5,\n", "csv")
    assert power("Time (ms),Main Avg Power (mW)\n0,800\n3,800\n", "monsoon") == (0.8, 0.003)


def test_a_workbook_is_read(power, tmp_path):
    book = openpyxl.Workbook()
    for row in (["Time (s)", "Power (W)"], [0, 1.5], [4, 2.5]):
        book.active.append(row)
    book.save(tmp_path / "log.xlsx")
    assert power(tmp_path / "log.xlsx") == (2, 4)


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("greek_mu.csv", ["csv"], (0.00045, 10)),
        ("clock_times.csv", ["csv"], (2.5, 10)),
        ("ppk2.csv", ["csv", "supply_v=3"], (0.015, 1)),
        ("noise_below_zero.csv", ["csv"], (0.01275 - 0.15 * 1.5e-7, 1)),
        ("monsoon_gui.csv", ["monsoon"], (0.8, 1)),
        ("monsoon_usb.csv", ["monsoon"], (2, 1)),
        ("tegrastats.log", ["tegrastats"], (5, 10)),
    ],
)
def test_the_shared_cases(power, shared, name, options, expected):
    assert power(shared / "cases/power" / name, *options) == expected
