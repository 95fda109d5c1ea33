"""Devices over SSH, set up as the user's own `ssh` is."""

from spikeldl.devices.transports.ssh.transport import SshTransport

__all__ = ["SshTransport"]
