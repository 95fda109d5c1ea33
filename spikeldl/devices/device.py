"""A connected device: its transport, its meter's transport and its fitted profile."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from spikeldl.devices.profiles import Profile
from spikeldl.devices.transports.adb import AdbTransport
from spikeldl.devices.transports.base import Transport, shell
from spikeldl.devices.transports.local import LocalTransport
from spikeldl.errors import DeviceError, SettingError, needs_extra

_IDENTIFY = r"""
board=$(cat /proc/device-tree/model 2>/dev/null | tr -d "\000")
[ -n "$board" ] || board=$(getprop ro.product.model 2>/dev/null)
[ -n "$board" ] || board=$(/usr/sbin/sysctl -n machdep.cpu.brand_string 2>/dev/null)
[ -n "$board" ] || board=$(uname -sm)
printf "%s\n" "$board" "$HOME"
"""


@dataclass(frozen=True)
class SshOptions:
    """How SSH may ask the user. Without a callback, the answer is no."""

    config: Path | None = None  # In place of ~/.ssh/config.
    trust: Callable[[str, str], bool] | None = None  # (host, key fingerprint) -> accept it?
    ask_secret: Callable[[str], str] | None = None  # prompt -> password or passphrase


@dataclass(frozen=True)
class Device:
    profile: Profile  # With the settings for this board applied.
    transport: Transport
    meter_transport: Transport
    board: str  # What the device calls itself, such as "Raspberry Pi 5 Model B Rev 1.0".
    directory: str  # The profile's directory, as an absolute path.


@contextmanager
def connect(
    profile: Profile, host: str | None = None, ssh: SshOptions | None = None
) -> Iterator[Device]:
    """Connect to `host`, or to the profile's own, and to the machine that has the meter."""
    ssh = ssh or SshOptions()
    kind, address = _locate(host or profile.host, profile.transport)
    with ExitStack() as stack:

        def reach(kind: str, address: str | None) -> Transport:
            return stack.enter_context(closing(_open(kind, address, ssh)))

        machine = reach(kind, address)
        # A launcher such as run-as enters the model's sandbox, where meters cannot be read.
        transport = machine.through(profile.launcher)
        done = transport.run(shell(_IDENTIFY), check=False, label="The first command")
        if done.status:
            raise DeviceError(
                f"{transport.name} runs no commands: {done.complaint}\nIts login shell must be a "
                "POSIX one, and the profile's launcher must work there. On Android, run-as needs "
                "Termux's debuggable build, from its GitHub releases."
            )
        if len(found := done.stdout.splitlines()) != 2:
            raise DeviceError(
                f"The shell of {transport.name} prints text of its own ({found[:1]}), which would "
                "mix with results. Make its start-up files silent for non-interactive logins."
            )
        board, home = found
        profile = profile.for_board(board)
        if profile.meter_host:
            machine = reach(*_locate(profile.meter_host, "ssh"))
        directory = PurePosixPath(home, profile.directory.removeprefix("~/"))
        yield Device(profile, transport, machine, board, str(directory))


def _locate(host: str | None, default: str) -> tuple[str, str | None]:
    """Return the kind of transport that `host` asks for, and the address on it."""
    if host is None:
        return default, None
    if host in ("local", "adb"):
        return host, None
    if host.startswith(("adb:", "ssh:")):
        return host[:3], host[4:].removeprefix("//")
    return ("ssh" if default == "local" else default), host


def _open(kind: str, address: str | None, ssh: SshOptions) -> Transport:
    if kind == "local":
        return LocalTransport()
    if kind == "adb":
        return AdbTransport(address)
    if not address:
        raise SettingError(
            "This profile needs a host. Add --host [USER@]HOST[:PORT], "
            "or --host local if this machine is the device."
        )
    with needs_extra("devices"):
        from spikeldl.devices.transports.ssh import SshTransport
    return SshTransport(address, ssh.config, ssh.trust, ssh.ask_secret)
