"""What a deployed model costs a device: `python -m tools.footprint MODEL.onnx`, on Linux.

It deploys to temporary folders on this machine, with and without Python, and runs the command that
`deploy` prints. The Python release gets the real wheels, so pip needs its index.
"""

import argparse
import re
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from tabulate import tabulate

from spikeldl.data.writing import format_row, with_names
from spikeldl.devices.deployment import deploy
from spikeldl.devices.device import connect
from spikeldl.devices.profiles import Profile
from spikeldl.runtime import read_info

N_STARTS, N_PIPED_ROWS = 9, 20_000


def first_answer(predict: list[str], line: bytes) -> tuple[float, int]:
    """Return the seconds from starting `predict` to its first answer, and its peak bytes."""
    started = time.perf_counter()
    with subprocess.Popen(predict, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdin and process.stdout
        process.stdin.write(line)
        process.stdin.flush()
        _header, answer = process.stdout.readline(), process.stdout.readline()
        seconds = time.perf_counter() - started
        status = Path(f"/proc/{process.pid}/status").read_text()
    assert answer and not process.returncode
    # The process is a shell before it becomes the program, and the kernel then forgets that peak.
    shell_status = subprocess.check_output(["sh", "-c", "cat /proc/$$/status; :"], text=True)
    return seconds, 1024 * max(map(int, re.findall(r"VmHWM:\s*(\d+) kB", status + shell_status)))


def piped_s(predict: list[str], text: bytes) -> float:
    started = time.perf_counter()
    subprocess.run(predict, input=text, stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - started


def measure(model: Path, with_python: bool) -> list[str]:
    info = read_info(model)
    lines = [format_row(row).encode() for row in with_names(info.check_rows, info.schema)]
    text = b"".join(lines[number % len(lines)] for number in range(N_PIPED_ROWS))
    with tempfile.TemporaryDirectory() as folder:
        profile = Profile("footprint", directory=folder, python=None if with_python else False)
        with connect(profile) as device:
            deploy(device, model)
        predict = [f"{folder}/current/predict", "-"]
        seconds, peaks = zip(
            *(first_answer(predict, lines[0]) for _ in range(N_STARTS)), strict=True
        )
        start_s = statistics.median(seconds)
        row_s = (min(piped_s(predict, text) for _ in range(3)) - start_s) / N_PIPED_ROWS
        # Last, so that it counts the bytecode which the runs have cached.
        disk_bytes = 1024 * int(subprocess.check_output(["du", "-sk", folder]).split()[0])
    return [
        "With Python" if with_python else "`--no-python`",
        f"{disk_bytes / 1e6:.2g} MB",
        f"{max(peaks) / 1e6:.2g} MB",
        f"{start_s * 1e3:.3g} ms",
        f"{row_s * 1e6:.3g} µs",
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, metavar="MODEL.onnx")
    path = parser.parse_args().model
    heading = ["Release", "Disk", "Peak memory", "First answer", "Each further row"]
    table = [measure(path, with_python) for with_python in (False, True)]
    print(tabulate(table, heading, tablefmt="github"))
