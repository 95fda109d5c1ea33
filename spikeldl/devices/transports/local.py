"""This machine, as a device."""

import os
import signal
import subprocess
from collections.abc import Sequence
from contextlib import suppress

from spikeldl.devices.transports.base import CHUNK_BYTES, Channel, Transport


class ChildChannel:
    """A child process in a group of its own, so that Ctrl-C reaches it only through us."""

    def __init__(self, argv: Sequence[str]) -> None:
        pipe = subprocess.PIPE
        self._child = subprocess.Popen(argv, stdin=pipe, stdout=pipe, stderr=pipe, process_group=0)
        assert self._child.stdin and self._child.stdout and self._child.stderr
        self._stdin, self._stdout = self._child.stdin, self._child.stdout
        self._stderr, self._closed = self._child.stderr, False

    def send(self, data: bytes) -> None:
        self._stdin.write(data)
        self._stdin.flush()

    def end_input(self) -> None:
        self._stdin.close()

    def read_stdout(self) -> bytes:
        if self._closed:  # A command under sudo ignores our signals, but ends at a broken pipe.
            self._stdout.close()
            return b""
        return os.read(self._stdout.fileno(), CHUNK_BYTES)

    def read_stderr(self) -> bytes:
        return os.read(self._stderr.fileno(), CHUNK_BYTES)

    def wait(self) -> int:
        self._stdout.close()
        self._stderr.close()
        return self._child.wait()

    def close(self) -> None:
        self._closed = True
        if self._child.poll() is None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._child.pid, signal.SIGKILL)


class LocalTransport(Transport):
    is_local = True

    def __init__(self) -> None:
        super().__init__("this machine")

    def _open(self, command_line: str) -> Channel:
        return ChildChannel(["sh", "-c", command_line])

    def login(self) -> list[str]:
        return []
