"""Measure `stream` beside `predict -`, as programs on a pipe. Linux only."""

import argparse
import re
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from statistics import median

import numpy as np
from tabulate import tabulate

from spikeldl.data import load_dataset
from spikeldl.native import compile_model

_N_TURNS = 3
_N_SINGLE_ROWS = 1_000


def converse(command: list[str], lines: list[bytes]) -> tuple[float, float, int]:
    """Return the time to the first answer, of a row when each awaits its answer, and peak bytes."""
    started = time.perf_counter()
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as program:
        assert program.stdin and program.stdout
        stamps: list[float] = []
        for line in lines:
            program.stdin.write(line)
            program.stdin.flush()
            for _ in range(1 if stamps else 2):  # The first answer brings the header.
                program.stdout.readline()
            stamps.append(time.perf_counter())
        peak_kb = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{program.pid}/status").read_text())
    return stamps[0] - started, float(np.median(np.diff(stamps))), 1024 * int(peak_kb[0])


def pour(command: list[str], rows: Path) -> float:
    """Return the time from the first answer to the last, with `cat` at the other end."""
    with (
        subprocess.Popen(["cat", rows], stdout=subprocess.PIPE) as cat,
        subprocess.Popen(command, stdin=cat.stdout, stdout=subprocess.PIPE) as program,
    ):
        assert program.stdout
        program.stdout.readline()
        started = time.perf_counter()
        program.stdout.read()
        duration_s = time.perf_counter() - started
    if program.returncode:
        sys.exit(f"{shlex.join(command)} failed.")
    return duration_s


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.speed.stream", description=__doc__)
    parser.add_argument("model", metavar="MODEL.onnx")
    parser.add_argument("data", help="a data set of numbers that the model takes")
    parser.add_argument("--rows", type=int, default=50_000, help="to pour through the pipe")
    parser.add_argument("--peer", metavar="COMMAND", help="another program, such as an old release")
    args = parser.parse_args(argv)

    with tempfile.TemporaryDirectory() as scratch:
        made = compile_model(args.model, Path(scratch, "native"))
        sizes = {path.name: path.stat().st_size for path in made.header.parent.iterdir()}
        X, rows = load_dataset(args.data).X, Path(scratch, "rows.csv")
        np.savetxt(rows, np.resize(X, (args.rows, X.shape[1])), "%.6g", ",")
        lines = rows.read_bytes().splitlines(keepends=True)[:_N_SINGLE_ROWS]
        predict = [
            sys.executable,
            "-m",
            "spikeldl",
            "predict",
            args.model,
            "-",
            "--engine",
            "event",
        ]
        commands = {"`stream`": [str(made.stream)], "`predict -`": predict}
        commands |= {"Peer": shlex.split(args.peer)} if args.peer else {}
        turns = [
            [(*converse(command, lines), pour(command, rows)) for command in commands.values()]
            for _ in range(_N_TURNS)
        ]
    table = []
    for name, found in zip(commands, zip(*turns, strict=True), strict=True):
        first_s, row_s, peak_bytes, pour_s = map(median, zip(*found, strict=True))
        table.append(
            {
                "Program": name,
                "First answer, ms": f"{first_s * 1e3:,.1f}",
                "Peak MB": f"{peak_bytes / 1e6:.1f}",
                "Row by row, µs": f"{row_s * 1e6:.1f}",
                "Rows a second": f"{args.rows / pour_s:,.0f}",
            }
        )
    print(tabulate(table, "keys", "github", disable_numparse=True))
    print("\nBytes:", ", ".join(f"{name} {size:,}" for name, size in sorted(sizes.items())))


if __name__ == "__main__":
    main()
