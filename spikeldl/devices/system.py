"""What kind of machine a device is, found with `sh` alone."""

import re
from dataclasses import dataclass

from spikeldl.devices.transports.base import Transport, shell
from spikeldl.errors import DeviceError

_GREETING = b"spikeldl"
# The shell's own ELF header tells the programs' word size, which `uname` does not: 32-bit
# Raspberry Pi OS runs a 64-bit kernel.
_IDENTIFY = r"""
field() { printf '%s\000' "$1"; }
field spikeldl
field "$({ tr -d '\000' </proc/device-tree/model; } 2>/dev/null)"
field "$(getprop ro.product.model 2>/dev/null)"
field "$(/usr/sbin/sysctl -n machdep.cpu.brand_string 2>/dev/null)"
field "$(uname -s)"; field "$(uname -m)"; field "$HOME"; field "$(command -v sh)"
field "$(grep -E '^(flags|Features|CPU part)' /proc/cpuinfo 2>/dev/null | sort -u)"
head -c 5 "$(command -v sh)"
"""
_ELF_32 = b"\x7fELF\x01"

_X86_64_V3 = {"avx2", "fma", "bmi1", "bmi2", "f16c", "movbe", "abm"}
_CORTEX_A76 = {"asimddp", "asimdhp", "atomics"}
_IN_ORDER_PARTS = {"0xd03", "0xd04"}  # Cortex-A53 and A35


@dataclass(frozen=True)
class System:
    board: str  # What the device calls itself, such as "Raspberry Pi 5 Model B Rev 1.0".
    cpu: str | None  # The best of the CPUs that `compile` knows whose code runs there.
    home: str
    shell: str  # The path of sh, which on Android is not /bin/sh.


def identify(transport: Transport) -> System:
    done = transport.run(shell(_IDENTIFY), check=False, label="The first command")
    if done.status:
        raise DeviceError(
            f"{transport.name} cannot run the first command: {done.complaint}\nIt needs a POSIX "
            "login shell and `head -c` (Android 9 or later), and the profile's launcher must work."
        )
    greeting, *fields, header = done.output.split(b"\0", 9)
    if greeting != _GREETING:
        raise DeviceError(
            f"The shell of {transport.name} prints text of its own "
            f"({done.stdout.splitlines()[:1]}), which would mix with results. "
            "Make its start-up files silent for non-interactive logins."
        )
    *names, kernel, machine, home, sh, cpuinfo = (each.decode(errors="replace") for each in fields)
    board = next(filter(None, names), f"{kernel} {machine}")
    return System(board, choose_cpu(kernel, machine, header == _ELF_32, cpuinfo), home, sh)


def choose_cpu(kernel: str, machine: str, is_32_bit: bool, cpuinfo: str) -> str | None:
    """Name a CPU to compile for, using only what every core has: a phone mixes kinds."""
    if kernel != "Linux":
        return "apple-m1" if (kernel, machine) == ("Darwin", "arm64") else None
    cores = [
        set(line.split()) for line in re.findall(r"^(?:flags|Features)\s*:(.*)", cpuinfo, re.M)
    ]
    features = set.intersection(*cores) if cores else set()
    if machine == "x86_64" and not is_32_bit:
        return "x86-64-v3" if features >= _X86_64_V3 else None
    if machine == "aarch64" and not is_32_bit:
        if features >= _CORTEX_A76:
            return "cortex-a76"
        parts = set(re.findall(r"^CPU part\s*: (\w+)", cpuinfo, re.M))
        return "cortex-a53" if parts <= _IN_ORDER_PARTS else "cortex-a72"
    if machine.startswith(("arm", "aarch64")):
        if features & {"neon", "asimd"}:
            return "armv7"
        return "armv6" if "vfp" in features else None
    return None
