"""spikeldl deploy: install a model and the runtime on a device."""

import argparse
import logging
from pathlib import Path

from spikeldl.cli.device_options import add_device_options, open_device

log = logging.getLogger(__name__)


def configure(parser: argparse.ArgumentParser) -> None:
    what = parser.add_mutually_exclusive_group(required=True)
    what.add_argument("model", nargs="?", type=Path, metavar="MODEL.onnx")
    what.add_argument("--rollback", action="store_true", help="return to the previous model")
    parser.add_argument(
        "--batch",
        type=int,
        default=1,
        metavar="ROWS",
        help="where engines compete, keep the fastest on this many rows a call (default: 1)",
    )
    parser.add_argument(
        "--force", action="store_true", help="replace a model that has other inputs or labels"
    )
    add_device_options(parser)


def run(args: argparse.Namespace) -> None:
    from spikeldl.devices.deployment import deploy
    from spikeldl.devices.releases import predict_command, roll_back
    from spikeldl.runtime import read_info

    if args.model:
        read_info(args.model)  # A wrong file should fail before any password is typed.
    with open_device(args, args.host) as device:
        if args.rollback:
            log.info("Rolled back to release %s.", roll_back(device))
        else:
            deployment = deploy(device, args.model, args.batch, force=args.force)
            log.info("The check rows pass on the %s engine.", deployment.engine)
            if deployment.has_stream and deployment.has_python:
                log.info("%s/current/stream answers plain rows without Python.", device.directory)
        log.info("To predict on %s, send CSV rows to:", device.transport.name)
        print(predict_command(device))
