"""`spikeldl power`: the mean power in a meter's saved log."""

import argparse
import json
import logging
from pathlib import Path

from spikeldl.devices.meters import METERS, make_meter
from spikeldl.errors import MeterError
from spikeldl.limits import check_limit

logger = logging.getLogger(__name__)

MAX_LOG_BYTES = 2**30
METER_NAMES = ", ".join(METERS)


def add_meter_options(parser: argparse.ArgumentParser) -> None:
    """Add --meter-option, whose values arrive as a list of (key, value)."""

    def setting(text: str) -> tuple[str, str]:
        key, equals, value = text.partition("=")
        if not equals:
            raise argparse.ArgumentTypeError(f"write {text!r} as KEY=VALUE")
        return key, value

    parser.add_argument(
        "--meter-option",
        action="append",
        type=setting,
        default=[],
        metavar="KEY=VALUE",
        help="a setting of the meter, such as shunt_ohm=0.1; may be repeated",
    )


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("log", type=Path, metavar="LOG", help="the meter's saved output")
    parser.add_argument("--meter", required=True, metavar="NAME", help=METER_NAMES)
    add_meter_options(parser)
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def run(args: argparse.Namespace) -> None:
    meter = make_meter(args.meter, dict(args.meter_option))
    check_limit(str(args.log), args.log.stat().st_size, MAX_LOG_BYTES, "bytes")
    try:
        trace = meter.read(args.log)
    except MeterError as error:
        raise MeterError(f"{args.log}: {error}") from error
    power_w, duration_s = trace.mean_w(), trace.duration_s
    warnings = [
        f"For {sum(f.end_s - f.start_s for f in trace.flags if f.reason == reason):.1f} s "
        f"of the log: {reason}."
        for reason in dict.fromkeys(flag.reason for flag in trace.flags)
    ]
    for warning in warnings:
        logger.warning("Warning: %s", warning)
    if args.json:
        reading = {
            "meter": meter.name,
            "power_w": power_w,
            "duration_s": duration_s,
            "energy_j": duration_s and power_w * duration_s,
            "n_readings": len(trace.power_w),
            "covers": trace.covers,
            "parts_w": trace.parts_w,
            "notes": trace.notes,
            "warnings": warnings,
        }
        print(json.dumps(reading, indent=1))
        return
    span = f" over {duration_s:.6g} s, {power_w * duration_s:.6g} J" if duration_s else ""
    print(f"{power_w:.6g} W{span}\nIt covers {trace.covers}.", *trace.notes, sep="\n")
    for part, part_w in trace.parts_w.items():
        print(f"  {part:<20} {part_w:10.6f} W")
