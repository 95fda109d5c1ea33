"""Commands and files on a machine that has a POSIX shell.

A transport supplies one thing, `_open`: a channel to a shell command. Quoting, deadlines,
draining, cleaning up and moving files are built on that here, once for every transport.
"""

import copy
import hashlib
import io
import queue
import secrets
import shlex
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Protocol

from spikeldl.errors import DeviceError
from spikeldl.formats import PathLike

CHUNK_BYTES = 2**16
STDERR_KEPT_BYTES = 2**20
STOP_GRACE_S = 3
SLOWEST_LINK_BYTES_PER_S = 50_000

# Runs "$@" beside a feeder that passes standard input on. The host never closes that input while
# it wants the command, so its end means that the host has gone, however that came about, and the
# feeder then stops the command's process group. The second `cat` waits out a command that has
# stopped reading. The group is also stopped when the command ends: adb gives it one socket for
# input and output, and reports no status while the feeder holds that. The last kill gets a new
# shell, since a subshell of mksh would keep hidden copies of that socket. It leaves an interrupted
# command five seconds to clean up.
_GUARD = """
stop() { trap "" TERM; kill -TERM -$$; sh -c "sleep $1; kill -KILL -$$" <&- 3<&- >&- 2>&- & }
exec 3<&0
{ { exec 2>/dev/null; cat <&3; cat <&3 >/dev/null; stop 5; } & } | "$@" 3<&-
status=$?; stop 1; exit $status
"""
# A shell reports a stopped child, and with the host gone that write would end it before its trap.
CLEAN_UP = """trap 'rm -rf "$1"' EXIT; trap 'exit 1' TERM HUP; trap "" PIPE"""
_KEEP_FOLDER = CLEAN_UP + '; mkdir -p "$1" && echo && cat'
_RECEIVE = f"""{CLEAN_UP}
mkdir -p "$(dirname "$2")" && head -c "$3" >"$1" || exit
found=$(sha256sum <"$1" 2>/dev/null || shasum -a 256 <"$1")
[ "${{found%% *}}" = "$4" ] || {{ echo "The file arrived with another checksum." >&2; exit 1; }}
chmod "$5" "$1" && mv -f "$1" "$2"
"""


def shell(script: str, *arguments: str) -> list[str]:
    """Return the command that runs a fixed `script`, with `arguments` as "$1", "$2" and so on."""
    return ["sh", "-c", script, "sh", *arguments]


class Channel(Protocol):
    """The streams of one running command. Reads block, and give b"" at the end."""

    def send(self, data: bytes) -> None: ...
    def end_input(self) -> None: ...
    def read_stdout(self) -> bytes: ...
    def read_stderr(self) -> bytes: ...
    def wait(self) -> int: ...  # Negative if the command was killed or the connection lost.
    def close(self) -> None: ...


@dataclass(frozen=True)
class Completed:
    status: int
    output: bytes
    stderr: str

    @property
    def stdout(self) -> str:
        return self.output.decode(errors="replace")

    @property
    def complaint(self) -> str:
        """The last lines that the command printed, for an error message."""
        return "\n".join((self.stderr.strip() or self.stdout.strip()).splitlines()[-12:])


class Process:
    """A running command, both of whose streams are always being drained."""

    def __init__(self, channel: Channel, label: str) -> None:
        self._channel, self._label = channel, label
        self._unread, self._stderr = bytearray(), bytearray()
        self._status: int | None = None
        self._changed = threading.Condition()
        self._inputs: queue.SimpleQueue[BinaryIO | None] = queue.SimpleQueue()
        self._stderr_drain = threading.Thread(target=self._drain_stderr, daemon=True)
        self._stderr_drain.start()
        for work in (self._feed, self._drain_stdout):
            threading.Thread(target=work, daemon=True).start()

    @property
    def running(self) -> bool:
        return self._status is None

    @property
    def stderr(self) -> str:
        return self._stderr.decode(errors="replace")

    def write(self, data: bytes | BinaryIO) -> None:
        """Queue `data` for the command's standard input. This never blocks."""
        self._inputs.put(io.BytesIO(data) if isinstance(data, bytes) else data)

    def read_line(self, timeout_s: float) -> str:
        """Return the next line of output, or raise DeviceError if none comes."""
        with self._changed:
            self._changed.wait_for(lambda: b"\n" in self._unread or not self.running, timeout_s)
            if end := self._unread.find(b"\n") + 1:
                line = self._unread[:end]
                del self._unread[:end]
                return line.decode(errors="replace").rstrip("\r\n")
        raise self.failure(self.wait(0, timeout_s))

    def read_available(self) -> bytes:
        """Return the output that has come and has not been read yet."""
        with self._changed:
            output = bytes(self._unread)
            self._unread.clear()
        return output

    def wait(self, timeout_s: float, waited_s: float = 0) -> Completed:
        """Wait for the command to end by itself."""
        with self._changed:
            self._changed.wait_for(lambda: not self.running, timeout_s)
        if self._status is None:
            raise DeviceError(
                f"{self._label} gave no answer within {timeout_s + waited_s:.0f} s and was "
                "stopped. Check the device and its connection, then try again."
            )
        return Completed(self._status, self.read_available(), self.stderr)

    def failure(self, done: Completed) -> DeviceError:
        if done.status < 0:
            return DeviceError(
                f"{self._label} was cut off: the connection was lost or the command was killed. "
                f"Check the device and try again.\n{done.complaint}".strip()
            )
        return DeviceError(
            f"{self._label} ended with status {done.status}.\n{done.complaint}".strip()
        )

    def stop(self) -> None:
        """End the command and its children. What it printed can still be read."""
        self._inputs.put(None)
        try:
            with self._changed:
                self._changed.wait_for(lambda: not self.running, STOP_GRACE_S)
        finally:
            self._channel.close()

    def _feed(self) -> None:
        # A failed write means that the command has gone, which its status reports.
        with suppress(OSError, EOFError, ValueError):
            while (source := self._inputs.get()) is not None:
                while chunk := source.read(CHUNK_BYTES):
                    self._channel.send(chunk)
        with suppress(OSError, EOFError):
            self._channel.end_input()

    def _drain_stdout(self) -> None:
        while chunk := self._channel.read_stdout():
            with self._changed:
                self._unread += chunk
                self._changed.notify_all()
        self._stderr_drain.join()
        status = self._channel.wait()
        with self._changed:
            self._status = status
            self._changed.notify_all()

    def _drain_stderr(self) -> None:
        while chunk := self._channel.read_stderr():
            self._stderr += chunk
            del self._stderr[:-STDERR_KEPT_BYTES]


class Transport(ABC):
    """A machine. Commands are argument lists, and paths on it are strings."""

    is_local = False

    def __init__(self, name: str) -> None:
        self.name = name
        self.launcher: Sequence[str] = ()

    def through(self, launcher: Sequence[str]) -> "Transport":
        """Return a view of this connection that puts `launcher` before every command."""
        view = copy.copy(self)
        view.launcher = launcher
        return view

    @abstractmethod
    def _open(self, command_line: str) -> Channel:
        """Have a shell, which leads its own process group, run `command_line`."""

    @abstractmethod
    def login(self) -> list[str]:
        """Return what a user types before a command line to run it on this machine."""

    def close(self) -> None:  # noqa: B027 (only some transports hold a connection)
        """Drop the connection."""

    @contextmanager
    def start(self, argv: Sequence[str], label: str | None = None) -> Iterator[Process]:
        """Run `argv` until it ends, the block ends or the connection is lost."""
        line = "exec " + shlex.join([*self.launcher, *shell(_GUARD, *argv)])
        process = Process(self._open(line), f"{label or Path(argv[0]).name} on {self.name}")
        try:
            yield process
        finally:
            process.stop()

    def run(
        self,
        argv: Sequence[str],
        timeout_s: float = 60,
        *,
        stdin: bytes = b"",
        check: bool = True,
        label: str | None = None,
    ) -> Completed:
        """Run `argv` to its end. A missed deadline or lost connection always raises."""
        feed = f'head -c {len(stdin)} | "$@"' if stdin else '"$@" </dev/null'
        # The final `exit` turns death by a signal into an ordinary status.
        with self.start(shell(f"{feed}; exit", *argv), label or Path(argv[0]).name) as process:
            process.write(stdin)
            done = process.wait(timeout_s)
        if done.status < 0 or (check and done.status):
            raise process.failure(done)
        return done

    def upload(self, source: PathLike, target: str, *, executable: bool = False) -> None:
        """Copy a file over. `target` appears only once its SHA-256 has been confirmed there."""
        with Path(source).open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
            size = file.tell()
            file.seek(0)
            part = f"{target}.{secrets.token_hex(4)}.part"
            receive = shell(
                _RECEIVE, part, target, str(size), digest, "+x" if executable else "u+w"
            )
            with self.start(receive, f"The upload of {Path(source).name}") as process:
                process.write(file)
                done = process.wait(60 + size / SLOWEST_LINK_BYTES_PER_S)
        if done.status:
            raise process.failure(done)

    @contextmanager
    def scratch_folder(self, parent: str) -> Iterator[str]:
        """Yield a new folder in `parent`, which is removed even if the connection is lost."""
        folder = f"{parent}/scratch-{secrets.token_hex(4)}"
        with self.start(shell(_KEEP_FOLDER, folder), f"Making {folder}") as process:
            process.read_line(60)
            yield folder
