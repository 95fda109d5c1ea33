"""Print, as Markdown, the KL of the default model and of tuned peers on real tables."""

import argparse
import logging
import sys
from collections.abc import Sequence
from pathlib import Path

from threadpoolctl import threadpool_limits

from spikeldl.errors import SpikeLDLError
from spikeldl.train import SpikingLDL
from tools.accuracy.comparison import N_FOLDS, compare, report
from tools.accuracy.tables import DEVELOPMENT, TABLES, UNTOUCHED, load


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.accuracy", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(DEVELOPMENT))
    parser.add_argument(
        "--untouched", action="store_true", help=f"the tables set aside: {', '.join(UNTOUCHED)}"
    )
    parser.add_argument(
        "--first", type=int, choices=range(1, N_FOLDS + 1), default=N_FOLDS, help="folds to run"
    )
    parser.add_argument("--peers-only", action="store_true", help="do not train spikeldl")
    parser.add_argument(
        "--cache", type=Path, default=".bench/accuracy", help="where the peers' answers are kept"
    )
    args = parser.parse_args(argv)

    offered = UNTOUCHED if args.untouched else DEVELOPMENT
    if others := [name for name in args.names if name not in offered]:
        parser.error(f"{others[0]} is not among these tables. Choose from {', '.join(offered)}.")
    tables = [load(name) for name in args.names or offered]
    model = None if args.peers_only else SpikingLDL
    with threadpool_limits(1):
        print(report([compare(data, model, args.cache, args.first) for data in tables]))
    print("\nSources:\n", *(f"- {one.name}: {TABLES[one.name].credit}" for one in tables), sep="\n")


if __name__ == "__main__":
    logging.basicConfig(format="%(message)s")
    logging.getLogger("tools").setLevel(logging.INFO)
    try:
        main()
    except ModuleNotFoundError as error:
        sys.exit(f"{error}. Run: pip install '.[accuracy]'")
    except SpikeLDLError as error:
        sys.exit(str(error))
