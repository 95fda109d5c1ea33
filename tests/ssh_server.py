"""A real OpenSSH server on loopback, with its own keys, settings and home."""

import getpass
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import pytest


def find_program(name, package=None):
    """Return the path of a program that stands in for a device. CI may not go without it."""
    if not (path := shutil.which(name, path="/usr/sbin:/usr/local/sbin:/usr/bin:/bin")):
        report = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        report(f"needs {name}: apt-get install {package or name}")
    return path


def make_key(path, kind="ed25519", passphrase=""):
    """Write a key pair, and return the public half as known_hosts lists it."""
    subprocess.run(["ssh-keygen", "-q", "-t", kind, "-N", passphrase, "-f", path], check=True)
    return " ".join(Path(f"{path}.pub").read_text().split()[:2])


def wait_until(condition, timeout_s=30):
    deadline = time.monotonic() + timeout_s
    while not condition():
        assert time.monotonic() < deadline, "the awaited state never came"
        time.sleep(0.02)


def processes_with(marker):
    """List the running commands that mention `marker`."""
    listing = subprocess.run(["ps", "-eww", "-o", "args="], capture_output=True, text=True).stdout
    return [line for line in listing.splitlines() if marker in line]


@contextmanager
def running_until(progress, words):
    """Start `spikeldl WORDS`, and yield it once a line of its notes begins with `progress`."""
    with subprocess.Popen(
        [sys.executable, "-m", "spikeldl", *words],
        stderr=subprocess.PIPE,
        text=True,
        # Tests that were started in the background would pass on an ignored Ctrl-C.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as command:
        try:
            said = ""
            while not (line := command.stderr.readline()).startswith(progress):
                assert line, said
                said += line
            yield command
            command.wait(60)
        finally:
            command.kill()


@dataclass
class Server:
    folder: Path
    port: int
    host_keys: dict  # kind: public key

    @property
    def home(self):
        return self.folder / "pi's home"

    @property
    def user(self):
        return getpass.getuser()

    def client_config(self, port=None, identity=None):
        return (
            f"Host pi\n  HostName 127.0.0.1\n  Port {port or self.port}\n  User {self.user}\n"
            f'  IdentityFile "{identity or self.folder / "user_key"}"\n'
        )

    def write_client_files(self, folder, port=None):
        """Write a config that `ssh -F` also takes, and return its path."""
        (folder / "known_hosts").write_text(self.known_host(port))
        known = f'  UserKnownHostsFile "{folder}/known_hosts"\n  GlobalKnownHostsFile /dev/null\n'
        (folder / "config").write_text(self.client_config(port) + known)
        return folder / "config"

    def known_host(self, port=None, kind="ed25519"):
        return f"[127.0.0.1]:{port or self.port} {self.host_keys[kind]}\n"


@contextmanager
def running_server(folder, only_programs=None):
    """Yield a server. With `only_programs`, that folder holds its shell and all that it can run."""
    sshd = find_program("sshd", "openssh-server")
    if os.geteuid() == 0:
        Path("/run/sshd").mkdir(exist_ok=True)  # sshd insists on it, and containers lack it.
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    keys = {kind: make_key(folder / f"host_{kind}", kind) for kind in ("ed25519", "ecdsa")}
    server = Server(folder, port, keys)
    server.home.mkdir()
    (folder / "authorized_keys").write_text(make_key(folder / "user_key") + "\n")
    confined = f'PATH={only_programs} exec {only_programs}/sh -c "$SSH_ORIGINAL_COMMAND"'
    # The device has no internet: its pip may use no index, and none of this machine's settings.
    (folder / "sshd_config").write_text(f"""
ListenAddress 127.0.0.1:{port}
HostKey {folder}/host_ed25519
HostKey {folder}/host_ecdsa
AuthorizedKeysFile {folder}/authorized_keys
AllowUsers {server.user}
PidFile none
StrictModes no
UsePAM no
PasswordAuthentication no
KbdInteractiveAuthentication no
PermitUserRC no
PermitOpen 127.0.0.1:{port}
SetEnv "HOME={server.home}" PIP_NO_INDEX=1 PIP_CONFIG_FILE=/dev/null OMP_NUM_THREADS=1
{f"ForceCommand {confined}" if only_programs else ""}
""")
    log = folder / "sshd.log"
    log.touch()
    with subprocess.Popen([sshd, "-D", "-f", folder / "sshd_config", "-E", log]) as daemon:
        try:
            wait_until(lambda: "listening" in log.read_text() or daemon.poll() is not None)
            assert daemon.poll() is None, log.read_text()
            yield server
        finally:
            daemon.terminate()


class Relay:
    """Carries one connection to a loopback port, until `cut` or `limit_bytes` have gone there."""

    def __init__(self, target_port, limit_bytes=float("inf")):
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port, self._ends = self._listener.getsockname()[1], []
        threading.Thread(target=self._serve, args=(target_port, limit_bytes), daemon=True).start()

    def cut(self):
        for end in self._ends:
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
            end.close()

    def _serve(self, target_port, limit_bytes):
        with self._listener:
            near = self._listener.accept()[0]
        far = socket.create_connection(("127.0.0.1", target_port))
        self._ends = [near, far]
        threading.Thread(target=self._carry, args=(far, near, float("inf")), daemon=True).start()
        self._carry(near, far, limit_bytes)

    def _carry(self, source, target, limit_bytes):
        with suppress(OSError):
            target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while limit_bytes > 0 and (chunk := source.recv(2**16)):
                target.sendall(chunk)
                limit_bytes -= len(chunk)
        self.cut()
