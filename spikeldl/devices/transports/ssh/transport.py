"""One SSH connection, with a channel for each command."""

import logging
import socket
import threading
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any

import paramiko

from spikeldl.devices.transports.base import CHUNK_BYTES, Channel, Transport
from spikeldl.devices.transports.ssh.config import Endpoint, resolve
from spikeldl.devices.transports.ssh.host_keys import check_host_key, known_keys
from spikeldl.devices.transports.ssh.login import log_in
from spikeldl.errors import DeviceError

ANSWER_S = 30
KEEPALIVE_S = 15
SILENCE_MS = 60_000

_FAILURES = (paramiko.SSHException, OSError, EOFError)

# paramiko logs a traceback for each failure that it also raises.
logging.getLogger("paramiko").setLevel(logging.CRITICAL)


class SshChannel:
    def __init__(self, channel: paramiko.Channel) -> None:
        self._channel = channel

    def send(self, data: bytes) -> None:
        self._channel.sendall(data)

    def end_input(self) -> None:
        self._channel.shutdown_write()

    def read_stdout(self) -> bytes:
        return _receive(self._channel.recv)

    def read_stderr(self) -> bytes:
        return _receive(self._channel.recv_stderr)

    def wait(self) -> int:
        return self._channel.recv_exit_status()

    def close(self) -> None:
        # Closing sends a message, which on a dead link would block the caller.
        threading.Thread(target=self._close, daemon=True).start()

    def _close(self) -> None:
        with suppress(*_FAILURES):
            self._channel.close()


def _receive(read: Callable[[int], bytes]) -> bytes:
    try:
        return read(CHUNK_BYTES)
    except _FAILURES:  # Reading also acknowledges, which fails once the link is gone.
        return b""


class SshTransport(Transport):
    def __init__(
        self,
        address: str,
        config: Path | None,
        trust: Callable[[str, str], bool] | None,
        ask_secret: Callable[[str], str] | None,
    ) -> None:
        self._endpoint = resolve(address, config)
        super().__init__(address)
        hops = [*(resolve(jump, config) for jump in self._endpoint.jumps), self._endpoint]
        link = None
        with ExitStack() as stack:
            for hop in hops:
                try:
                    stream = stack.enter_context(closing(_dial(hop, link)))
                    link = stack.enter_context(paramiko.Transport(stream))
                    _greet(link, hop, trust)
                    log_in(link, hop, ask_secret)
                except _FAILURES as error:
                    raise DeviceError(
                        f"Cannot reach {hop.hostname} on port {hop.port} "
                        f"({str(error) or 'it closed the connection'}). Check the name, "
                        "that the device is on this network, and that SSH is turned on there."
                    ) from error
                link.set_keepalive(KEEPALIVE_S)
                self._link = link
            self._connections = stack.pop_all()

    def _open(self, command_line: str) -> Channel:
        try:
            session = self._link.open_session(timeout=ANSWER_S)
            channel = SshChannel(session)
            deadline = threading.Timer(ANSWER_S, channel.close)  # exec_command has none.
            deadline.start()
            try:
                session.exec_command(command_line)
            finally:
                deadline.cancel()
        except _FAILURES as error:
            raise DeviceError(
                f"The connection to {self.name} was lost ({str(error) or 'no answer'}). "
                "Check the device and try again."
            ) from error
        return channel

    def login(self) -> list[str]:
        return ["ssh", *self._endpoint.ssh_words]

    def close(self) -> None:
        with suppress(*_FAILURES):
            self._connections.close()


def _dial(hop: Endpoint, previous: paramiko.Transport | None) -> Any:
    """Return a socket, or something like one, that leads to `hop`."""
    target = (hop.hostname, hop.port)
    if previous:
        return previous.open_channel("direct-tcpip", target, ("", 0), timeout=hop.timeout_s)
    if hop.proxy_command:
        return paramiko.ProxyCommand(hop.proxy_command)
    stream = socket.create_connection(target, hop.timeout_s)
    # Without this, each short command waits some 40 ms for a delayed acknowledgement.
    stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if hasattr(socket, "TCP_USER_TIMEOUT"):  # Linux would retry a dead link for 15 minutes.
        stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, SILENCE_MS)
    return stream


def _greet(
    link: paramiko.Transport, hop: Endpoint, trust: Callable[[str, str], bool] | None
) -> None:
    # A server has several keys. Asking for a kind that we do not hold would look like a change.
    known = known_keys(hop)
    held = {key.kind for key in known if not key.revoked}
    if "ssh-rsa" in held:
        held |= {"rsa-sha2-256", "rsa-sha2-512"}
    options = link.get_security_options()
    options.key_types = sorted(options.key_types, key=lambda kind: kind not in held)
    link.banner_timeout = hop.timeout_s
    link.start_client(timeout=hop.timeout_s + ANSWER_S)
    check_host_key(hop, known, link.get_remote_server_key(), trust)
