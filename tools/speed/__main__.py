"""Print the tables of docs/performance.md as Markdown."""

import argparse
import logging
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from tabulate import tabulate
from threadpoolctl import threadpool_limits

from spikeldl.errors import SpikeLDLError
from tools.speed.cases import CASES, train_once
from tools.speed.commands import commands
from tools.speed.tables import TABLES, Row, Subject


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="make bench BENCH=...", description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=CASES)
    tables = [*TABLES, "commands"]
    parser.add_argument("--tables", nargs="+", choices=tables, default=tables)
    parser.add_argument("--runs", type=Path, default=".bench", help="where the models are kept")
    parser.add_argument("--seconds", type=float, default=0.05, help="of one contender's turn")
    args = parser.parse_args(argv)

    rows: dict[str, list[Row]] = {table: [] for table in args.tables if table in TABLES}
    cases = args.cases if rows else []
    for name in cases:
        train_once(CASES[name], args.runs / name)
    with threadpool_limits(1), tempfile.TemporaryDirectory() as scratch:
        for name in cases:
            subject = Subject(args.runs / name, Path(scratch), args.seconds)
            for table, found in rows.items():
                found += [{"Model": CASES[name].title, **row} for row in TABLES[table](subject)]
        if "commands" in args.tables:
            rows["commands"] = list(commands(Path(scratch)))
    for table, found in rows.items():
        print(f"{table}\n\n{tabulate(found, 'keys', 'github', disable_numparse=True)}\n")


if __name__ == "__main__":
    logging.basicConfig(format="%(message)s")
    logging.getLogger("spikeldl").setLevel(logging.INFO)
    try:
        main()
    except SpikeLDLError as error:
        sys.exit(str(error))
