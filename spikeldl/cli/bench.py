"""`spikeldl bench`: measure a run's spiking model against its rival."""

import argparse
import logging
import shlex
from contextlib import ExitStack
from pathlib import Path

from spikeldl.benchmarks.measure.protocol import Protocol
from spikeldl.cli.device_options import add_device_options, open_device

log = logging.getLogger(__name__)


def configure(parser: argparse.ArgumentParser) -> None:
    def sizes(text: str) -> list[int]:
        return [int(size) for size in text.split(",")]

    parser.add_argument("run", nargs="?", type=Path, metavar="RUN", help="the folder of `train`")
    parser.add_argument("--out", type=Path, required=True, metavar="RESULT.json")
    parser.add_argument("--force", action="store_true", help="replace an existing result")
    parser.add_argument(
        "--against",
        type=Path,
        metavar="MODEL.onnx",
        help="also run your own model, which maps the same features to probabilities",
    )
    method = parser.add_argument_group("method")
    method.add_argument("--batch", type=sizes, metavar="1,32", help="rows a call (default: 1,32)")
    method.add_argument("--rounds", type=int, metavar="N", help="default: 5 with a meter, else 10")
    method.add_argument(
        "--seconds",
        type=float,
        metavar="S",
        help="of a window (default: 10 with a meter, else 0.04)",
    )
    method.add_argument(
        "--protocol",
        choices=("standard", "paper"),
        default="standard",
        help="paper: float16, passes of 500 calls of 32 rows; without RUN, a Gene-shaped stand-in",
    )
    method.add_argument("--control", action="store_true", help="also run the SNN against itself")
    add_device_options(parser, many_hosts=True)


def run(args: argparse.Namespace) -> None:
    from spikeldl.benchmarks.bench import bench, check_request
    from spikeldl.benchmarks.report.cautions import cautions
    from spikeldl.benchmarks.report.headline import headlines, losses, remarks
    from spikeldl.benchmarks.summary import Summary

    pace = args.batch, args.rounds, args.seconds
    protocol = Protocol(args.protocol, *pace, args.control, args.against)
    check_request(args.run, args.out, protocol, args.force)  # Before any password is typed.
    with ExitStack() as stack:
        devices = [stack.enter_context(open_device(args, host)) for host in args.host or [None]]
        measurements = bench(args.run, args.out, devices, protocol, force=args.force)
    for summary in map(Summary, measurements):
        print(f"{summary.measurement.run.name} on {summary.measurement.host}")
        lines = [*headlines(summary), *remarks(summary)]
        lines += [f"Where it loses. {loss}" for loss in losses(summary)]
        for line in [*lines, *(f"Caution: {caution}" for caution in cautions(summary))]:
            print(f"  {line}")
    report = ["spikeldl", "report", str(args.out), "--out", str(args.out.with_suffix(".html"))]
    log.info("Wrote %s. For the report, run: %s", args.out, shlex.join(report))
