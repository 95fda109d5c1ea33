"""A connected device: its transport, its meter's transport and its fitted profile."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from spikeldl.devices.profiles import Profile
from spikeldl.devices.system import System, identify
from spikeldl.devices.transports.adb import AdbTransport
from spikeldl.devices.transports.base import Transport
from spikeldl.devices.transports.local import LocalTransport
from spikeldl.errors import SettingError, needs_extra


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
    system: System
    directory: str  # The profile's directory, as an absolute path.

    @property
    def board(self) -> str:
        return self.system.board

    @property
    def cpu(self) -> str | None:
        """The name to compile for; None where no listed CPU fits."""
        return self.profile.cpu or ("host" if self.transport.is_local else self.system.cpu)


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
        system = identify(transport)
        profile = profile.for_board(system.board)
        if profile.meter_host:
            machine = reach(*_locate(profile.meter_host, "ssh"))
        directory = PurePosixPath(system.home, profile.directory.removeprefix("~/"))
        yield Device(profile, transport, machine, system, str(directory))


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
