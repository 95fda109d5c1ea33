"""The options with which doctor, deploy and bench name a device."""

import argparse
import getpass
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from spikeldl.cli.power import METER_NAMES, add_meter_options
from spikeldl.devices.device import Device, SshOptions, connect
from spikeldl.devices.profiles import BUILT_IN, load_profile


def add_device_options(parser: argparse.ArgumentParser, many_hosts: bool = False) -> None:
    """Add the options. With `many_hosts`, `args.host` is a list, or None."""
    group = parser.add_argument_group("device")
    group.add_argument(
        "--device",
        default="local",
        metavar="PROFILE",
        help=f"{', '.join(BUILT_IN)}, or your own TOML file (default: local)",
    )
    group.add_argument(
        "--host",
        action="append" if many_hosts else "store",
        metavar="[USER@]HOST[:PORT]",
        help="an SSH host or alias, an adb serial, or 'local'"
        + ("; repeat it to run on several side by side" if many_hosts else ""),
    )
    group.add_argument(
        "--no-python", action="store_true", help="use only sh and native code on the device"
    )
    group.add_argument("--meter", metavar="NAME", help=f"auto, none, {METER_NAMES}")
    add_meter_options(parser)
    group.add_argument("--meter-host", metavar="HOST", help="where the meter is, if elsewhere")
    group.add_argument("--ssh-config", type=Path, metavar="FILE", help="in place of ~/.ssh/config")
    group.add_argument(
        "--trust-host-key",
        action="append",
        default=[],
        metavar="SHA256:...",
        help="accept an unknown SSH host if its key has this fingerprint",
    )


@contextmanager
def open_device(args: argparse.Namespace, host: str | None) -> Iterator[Device]:
    """Connect to `host`, asking questions only where a terminal can answer them."""
    interactive = sys.stdin is not None and sys.stdin.isatty()

    def trust(name: str, fingerprint: str) -> bool:
        if fingerprint in args.trust_host_key:
            return True
        if not interactive:
            return False
        question = f"{name} is new. Its key is {fingerprint}.\nType yes to trust it: "
        print(question, end="", file=sys.stderr, flush=True)
        return sys.stdin.readline().strip().lower() == "yes"

    profile = load_profile(args.device)
    if args.meter_host:
        profile = replace(profile, meter_host=args.meter_host)
    ssh = SshOptions(args.ssh_config, trust, getpass.getpass if interactive else None)
    with connect(profile, host, ssh) as device:
        # Only now, so that what was typed also wins over the settings for this board.
        fitted = device.profile
        meter = (args.meter or fitted.meter).lower()
        kept = fitted.meter_options if fitted.meter in (meter, "auto") else {}
        options = {**kept, **dict(args.meter_option)}
        python = False if args.no_python else fitted.python
        typed = replace(fitted, meter=meter, meter_options=options, python=python)
        yield replace(device, profile=typed)
