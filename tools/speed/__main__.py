"""Print the tables of docs/performance.md as Markdown."""

import argparse
import logging
import sys
import tempfile
from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path

from threadpoolctl import threadpool_limits

from spikeldl.errors import SpikeLDLError
from tools.speed.cases import SETS, load_case
from tools.speed.commands import commands
from tools.speed.tables import N_SETS, TABLES


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="make bench BENCH=...", description=__doc__)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=SETS)
    tables = [*TABLES, "commands"]
    parser.add_argument("--tables", nargs="+", choices=tables, default=tables)
    parser.add_argument("--runs", type=Path, default=".bench", help="where the runs are kept")
    parser.add_argument("--seconds", type=float, default=0.03, help="of one contender's turn")
    args = parser.parse_args(argv)

    case = cache(partial(load_case, runs=args.runs))
    for table in args.tables:
        if table == "commands":
            with tempfile.TemporaryDirectory() as scratch:
                rows = list(commands(Path(scratch)))
        else:
            cases = {name: case(name) for name in args.sets[: N_SETS.get(table)]}
            with threadpool_limits(1):
                rows = [
                    {"Data": name, **row}
                    for name, each in cases.items()
                    for row in TABLES[table](each, args.seconds)
                ]
        lines = [list(rows[0]), ["---"] * len(rows[0]), *(row.values() for row in rows)]
        print(table, "", *(f"| {' | '.join(cells)} |" for cells in lines), "", sep="\n", flush=True)


if __name__ == "__main__":
    logging.basicConfig(format="%(message)s")
    try:
        main()
    except SpikeLDLError as error:
        sys.exit(str(error))
