"""`spikeldl compile`: turn a model file into a C library and a program."""

import argparse
import logging
from pathlib import Path

from spikeldl.native.products import DEFAULT_PREFIX, compile_model
from spikeldl.runtime.engines.event.cpus import CPUS

logger = logging.getLogger(__name__)


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", type=Path, metavar="MODEL.onnx", help="a spiking model or an int8 MLP")
    add("--cpu", choices=CPUS, default="host", metavar="CPU", help=f"{', '.join(CPUS)} (host)")
    add("--out", type=Path, required=True, metavar="DIR", help="the folder to write to")
    add("--prefix", default=DEFAULT_PREFIX, metavar="NAME", help="of the files and C names (model)")
    add("--force", action="store_true", help="replace files of the same names")


def run(args: argparse.Namespace) -> None:
    made = compile_model(args.model, args.out, args.cpu, prefix=args.prefix, force=args.force)
    paths = made.header, made.archive, made.library, made.stream
    logger.info("Wrote %s to %s.", ", ".join(path.name for path in paths if path), args.out)
    logger.info(
        "On %s the model takes %s bytes of code and weights, and %s of scratch memory.",
        *(args.cpu, f"{made.model_bytes:,}", f"{made.scratch_bytes:,}"),
    )
