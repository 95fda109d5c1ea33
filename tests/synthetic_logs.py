"""SYNTHETIC logs in each meter's format. Each writer takes watts that were read once a second."""

import plistlib
from datetime import datetime, timedelta
from itertools import accumulate

from synthetic_results import rapl_log


def stamped(frames):
    return "".join(f"@{1_800_000_000 + at}.000000\n{text}\n" for at, text in enumerate(frames))


def counter(watts):
    return list(accumulate(watts, initial=0.0))


def pi5(watts):
    return stamped(
        f" VDD_CORE_A current(7)={(w - 0.33) / 0.8:.8f}A\n 3V3_SYS_A current(1)=0.10000000A\n"
        " 3V3_SYS_V volt(9)=3.30000000V\n VDD_CORE_V volt(15)=0.80000000V\n EXT5V_V volt(24)=5.1V"
        for w in watts
    )


def ina(watts, shunt_uohm=100_000, chip="ina219", shunt_mv=40):
    at = "/sys/class/hwmon/hwmon2"
    return stamped(
        f"{at}/name:{chip}\n{at}/in0_input:{shunt_mv}\n"
        f"{at}/power1_input:{w * 1e6:.0f}\n{at}/shunt_resistor:{shunt_uohm}"
        for w in watts
    )


def rapl(watts):
    return rapl_log(range(len(watts) + 1), counter(watts))


def plist(watts, pressure="Nominal"):
    documents = (
        {
            "elapsed_ns": 10**9,
            "timestamp": datetime(2027, 1, 1) + timedelta(seconds=at),
            "thermal_pressure": pressure,
            "processor": {"cpu_energy": (w - 0.25) * 1000, "gpu_energy": 250, "ane_energy": 0},
        }
        for at, w in enumerate(watts)
    )
    return "\0".join(plistlib.dumps(each).decode() for each in documents)


def powermetrics_text(watts):
    return "".join(
        "*** Sampled system activity (Fri Jan  1 00:00:00 2027 +0000) (1000.00ms elapsed) ***\n"
        f"CPU Power: {(w - 0.25) * 1000:.3f} mW\nGPU Power: 250 mW\nANE Power: 0 mW\n"
        "**** GPU usage ****\nGPU Power: 251 mW\n"
        for w in watts
    )


def battery(watts, status="Discharging", per_amp=-1e6):
    return stamped(
        f"battery/status:{status}\nbattery/current_now:{w / 4 * per_amp:.0f}\n"
        "battery/voltage_now:4000000\nusb/online:0"
        for w in watts
    )


def rails(watts):
    return stamped(
        f"t={(ms := 5000 + 1000 * at)}\nCH0(T={ms})[S2M_VDD_CPU], {joules * 0.75e6:.0f}\n"
        f"CH1(T={ms})[S1M_VDD_MIF], {joules * 0.25e6:.0f}"
        for at, joules in enumerate(counter(watts))
    )


def lynxi_smi(watts):
    """No real output of lynxi-smi is known. This follows what a third-party parser expects."""
    return stamped(f"Board: 0\n  Power Draw : {w:.6f}W\n  Power Limit : 60W" for w in watts)


def tegrastats(watts, rail="VDD_IN"):
    return "".join(
        f"01-31-2027 10:00:{at:02} RAM 1/7620MB (lfb 9x4MB) SWAP 0/3810MB CPU [2%@729] "
        f"{rail} {w * 1000:.3f}mW/900mW VDD_SOC 400mW/400mW\n"
        for at, w in enumerate(watts)
    )


def table(header, row):
    return lambda watts: "\n".join([header, *(row(at, w) for at, w in enumerate(watts)), ""])


def joulescope(watts):
    rows = (f"{at},1,1,1,1,{joules:.6f}\n" for at, joules in enumerate(counter(watts)))
    return "time,current,voltage,power,charge,energy\n" + "".join(rows)


# (meter, writer, whether a reading holds for a whole second or is a gauge's instant)
LOGS = [
    ("pi5-pmic", pi5, False),
    ("ina", ina, False),
    ("rapl", rapl, True),
    ("powermetrics", plist, True),
    ("powermetrics", powermetrics_text, True),
    ("android-battery", battery, False),
    ("android-rails", rails, True),
    ("lynxi", lynxi_smi, False),
    ("tegrastats", tegrastats, False),
    ("joulescope", joulescope, True),
    (
        "monsoon",
        table("Time(ms),Main(mA),Main Voltage(V),", lambda t, w: f"{t},{w * 250},4,"),
        False,
    ),
    ("fnirsi", table("\ntimestamp voltage_V current_A", lambda t, w: f"{t} 5 {w / 5}"), False),
    ("csv", table("Time (ms);Power (mW)", lambda t, w: f"{t * 1000};{w * 1000}"), False),
    ("um25c", lambda watts: stamped(f"USB: 5.0V, 1.0A, {w:.6f}W, 5Ω" for w in watts), False),
    ("command", lambda watts: stamped(f"{w:.6f}" for w in watts), False),
]
