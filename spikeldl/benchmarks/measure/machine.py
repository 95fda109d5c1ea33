"""Describe a device for the report, with nothing but its shell."""

from spikeldl import __version__
from spikeldl.devices.transports.base import Transport, shell

_FACTS = r"""
exec 2>/dev/null
echo "System: $(uname -srm)"
name=$(grep -m1 "^model name" /proc/cpuinfo || /usr/sbin/sysctl machdep.cpu.brand_string)
echo "Processor: ${name#*:}"
echo "Cores: $(grep -c ^processor /proc/cpuinfo || /usr/sbin/sysctl -n hw.ncpu)"
echo "Frequency governor: $(cat /sys/devices/system/cpu/cpu0/cpufreq/scaling_governor)"
load=$(cat /proc/loadavg)
echo "Load average at the start: ${load%% *}"
"""


def describe_machine(transport: Transport) -> dict[str, str]:
    printed = transport.run(shell(_FACTS), label="Describing the machine").stdout
    lines = (line.partition(":") for line in printed.splitlines())
    facts = {name: fact.strip() for name, _, fact in lines if fact.strip()}
    return {**facts, "spikeldl": __version__}
