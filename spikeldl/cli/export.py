"""`spikeldl export`: write a trained network as an ONNX file."""

import argparse
import logging
from pathlib import Path

from spikeldl.devices.profiles import BUILT_IN, load_profile
from spikeldl.errors import FormatError, SettingError
from spikeldl.export import PRECISIONS, export
from spikeldl.network import load_network
from spikeldl.network.integer import SCHEDULES
from spikeldl.runs import files
from spikeldl.runtime import read_info

logger = logging.getLogger(__name__)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("network", type=Path, help="snn.npz, ann.npz or mlp.npz of a run")
    parser.add_argument("--out", type=Path, required=True, metavar="MODEL.onnx")
    parser.add_argument("--force", action="store_true", help="replace a file that is no model")
    parser.add_argument("--precision", choices=PRECISIONS, help="of the stored weights (float16)")
    parser.add_argument(
        "--schedule",
        choices=SCHEDULES,
        help="count spikes layer by layer (the default), or advance all layers step by step",
    )
    parser.add_argument(
        "--target",
        default="local",
        metavar="PROFILE",
        help=f"take the defaults from a device profile: {', '.join(BUILT_IN)} or a TOML file",
    )
    parser.add_argument(
        "--uncertainty", action="store_true", help="add each label's deviation and 90%% interval"
    )
    parser.add_argument(
        "--features-only", action="store_true", help="leave out an image model's backbone"
    )


def run(args: argparse.Namespace) -> None:
    network, profile = load_network(args.network), load_profile(args.target)
    backbone = args.network.with_name(files.BACKBONE)
    _check_out(args.out, args.force)
    export(
        network,
        args.out,
        args.precision or profile.precision,
        args.schedule or profile.schedule,
        uncertainty=args.uncertainty,
        static_rows=profile.static_rows,
        backbone=backbone if network.schema.backbone and not args.features_only else None,
    )
    logger.info("Wrote and checked %s (%s bytes).", args.out, f"{args.out.stat().st_size:,}")


def _check_out(out: Path, force: bool) -> None:
    """Models can be exported again at will; nothing else may be lost to a slip of the hand."""
    if out.suffix.lower() != ".onnx":
        raise SettingError(
            f"export writes ONNX, but {out} does not end in .onnx. Choose another --out. "
            "For C, give the exported file to `spikeldl compile`."
        )
    if out.is_dir():
        raise SettingError(f"{out} is a folder. Give --out the name of a file.")
    if out.exists() and not force:
        try:
            read_info(out)
        except FormatError as error:
            raise SettingError(
                f"{out} exists and is no spikeldl model that this release can read. "
                "Choose another --out, or replace it with --force."
            ) from error
