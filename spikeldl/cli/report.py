"""`spikeldl report`: turn benchmark results into a report."""

import argparse
from pathlib import Path

from spikeldl.benchmarks.report.writer import RATES, write_report


def configure(parser: argparse.ArgumentParser) -> None:
    def rates(text: str) -> list[float]:
        return [float(rate) for rate in text.split(",")]

    parser.add_argument(
        "results", nargs="+", type=Path, metavar="RESULT.json", help="what `bench` wrote"
    )
    parser.add_argument(
        "--out", type=Path, required=True, metavar="REPORT.html", help="or .md, .tex or .csv"
    )
    parser.add_argument(
        "--rate",
        type=rates,
        default=RATES,
        metavar="1,100",
        help="rows a second, for the energy a day (default: 1,100,10000)",
    )
    parser.add_argument("--force", action="store_true", help="replace a file that is no report")


def run(args: argparse.Namespace) -> None:
    write_report(args.results, args.out, rates=args.rate, force=args.force)
    print(args.out)
