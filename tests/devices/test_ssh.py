"""Logging in to a real OpenSSH server, and losing it."""

import os
import secrets
import shutil
import socket
import subprocess
import tempfile
import threading
from contextlib import ExitStack, closing
from pathlib import Path

import paramiko
import pytest
from ssh_server import Relay, make_key, processes_with, wait_until

from spikeldl.devices.device import SshOptions, connect
from spikeldl.devices.profiles import Profile
from spikeldl.devices.transports.base import shell
from spikeldl.devices.transports.ssh import SshTransport
from spikeldl.errors import DeviceError, SettingError

PI = Profile("test", transport="ssh")


def reaches(server, host="pi", **options):
    with connect(PI, host, SshOptions(**options)) as device:
        return device.directory == f"{server.home}/.spikeldl"


def test_user_host_and_port_work_without_a_config(server, dot_ssh):
    (dot_ssh / "config").unlink()
    shutil.copy(server.folder / "user_key", dot_ssh / "id_ed25519")
    assert reaches(server, f"{server.user}@127.0.0.1:{server.port}")


def test_a_typed_port_wins_over_the_config(server, dot_ssh):
    (dot_ssh / "config").write_text(server.client_config(port=1))
    assert reaches(server, f"pi:{server.port}")


def test_included_files_are_read(server, dot_ssh):
    (dot_ssh / "config").rename(dot_ssh / "boards.conf")
    (dot_ssh / "config").write_text(f"Include {dot_ssh}/*.conf\nHost other\n  Port 1\n")
    assert reaches(server)


def test_settings_are_read_as_ssh_reads_them(server, dot_ssh):
    shutil.copy(server.folder / "user_key", dot_ssh / "key of 127.0.0.1")
    known = (dot_ssh / "known_hosts").rename(dot_ssh / "known hosts")
    (dot_ssh / "config").write_text(
        "Match Host work.example\n  Port 1\n"
        f"HOST pi\n  hostname 127.0.0.1 # the board\n  Port={server.port}\n"
        f'  IdentityFile "%d/.ssh/key of %h"\n  UserKnownHostsFile /dev/null "{known}"\n'
    )
    assert reaches(server)


def test_a_mistake_in_the_settings_is_named(dot_ssh):
    (dot_ssh / "config").write_text("Hots pi\n")
    with pytest.raises(SettingError, match=r"config.*line 1.*hots"), connect(PI, "pi"):
        pass


@pytest.mark.parametrize("route", ["ProxyJump pi", "ProxyCommand {relay}"])
def test_a_device_behind_another_host_is_reached(server, dot_ssh, route):
    relay = (
        f"ssh -F {dot_ssh}/config -o BatchMode=yes -o UserKnownHostsFile={dot_ssh}/known_hosts "
        "-W %h:%p pi"
    )
    inner = server.client_config().replace("Host pi", f"Host inner\n  {route.format(relay=relay)}")
    (dot_ssh / "config").write_text(server.client_config() + inner)
    with connect(PI, "inner") as device:
        assert device.transport.run(["echo", "here"]).stdout == "here\n"
        logins = (server.folder / "sshd.log").read_text().count("Accepted publickey")
    assert reaches(server)
    with connect(PI, "inner"):
        assert (server.folder / "sshd.log").read_text().count("Accepted publickey") == logins + 3


def test_an_unknown_host_needs_a_yes_and_is_then_remembered(server, dot_ssh):
    known = dot_ssh / "known_hosts"
    known.write_text("# a last line with no newline")
    for trust in (None, lambda host, fingerprint: False):
        with pytest.raises(DeviceError, match="not a known host") as refusal:
            reaches(server, trust=trust)
    listing = ["ssh-keygen", "-lf", server.folder / "host_ed25519.pub"]
    real = subprocess.check_output(listing, text=True).split()[1]
    assert f"--trust-host-key {real}" in str(refusal.value)
    assert reaches(server, trust=lambda host, fingerprint: fingerprint == real)
    assert known.read_text() == "# a last line with no newline\n" + server.known_host()
    assert reaches(server)


@pytest.mark.parametrize("kind", ["ed25519", "rsa"])
def test_a_changed_host_key_is_refused_even_with_a_yes(server, dot_ssh, kind):
    line = f"[127.0.0.1]:{server.port} {make_key(dot_ssh / 'old', kind)}\n"
    (dot_ssh / "known_hosts").write_text(line)
    with pytest.raises(DeviceError, match=r"has changed.*ssh-keygen -R"):
        reaches(server, trust=lambda host, fingerprint: True)
    assert (dot_ssh / "known_hosts").read_text() == line


def test_a_revoked_host_key_is_refused(server, dot_ssh):
    revocation = f"@revoked * {server.host_keys['ed25519']}\n"
    (dot_ssh / "known_hosts").write_text(server.known_host() + revocation)
    with pytest.raises(DeviceError, match="revoked"):
        reaches(server)


def test_known_hosts_may_be_hashed_untidy_and_hold_only_another_kind_of_key(server, dot_ssh):
    known = dot_ssh / "known_hosts"
    known.write_text(server.known_host(kind="ecdsa"))
    subprocess.run(["ssh-keygen", "-q", "-H", "-f", known], check=True, capture_output=True)
    clutter = f"@cert-authority * {server.host_keys['ed25519']}\nrubbish\n|1|x|y a b\n\n"
    known.write_text(clutter + known.read_text())
    assert reaches(server)


def test_a_refused_login_says_what_to_do(server, dot_ssh):
    make_key(dot_ssh / "stranger")
    (dot_ssh / "config").write_text(server.client_config(identity=dot_ssh / "stranger"))
    with pytest.raises(DeviceError, match="ssh-copy-id"):
        reaches(server, ask_secret=lambda prompt: pytest.fail("the server takes no passwords"))


def test_a_passphrase_is_asked_for_and_never_logged(server, dot_ssh, caplog):
    key = shutil.copy(server.folder / "user_key", dot_ssh / "locked")
    lock = ["ssh-keygen", "-q", "-p", "-a", "1", "-P", "", "-N", "open sesame", "-f", key]
    subprocess.run(lock, check=True, capture_output=True)
    (dot_ssh / "config").write_text(server.client_config(identity=key))
    caplog.set_level("DEBUG", "paramiko")
    with pytest.raises(DeviceError, match="refused the login"):
        reaches(server, ask_secret=lambda prompt: "wrong")
    assert reaches(server, ask_secret=lambda prompt: "open sesame")
    assert "sesame" not in caplog.text


def test_the_agents_keys_are_used(server, dot_ssh, monkeypatch):
    (dot_ssh / "config").write_text(server.client_config(identity=dot_ssh / "absent"))
    with tempfile.TemporaryDirectory() as short:  # A socket's path must be short.
        path = Path(short, "agent")
        monkeypatch.setenv("SSH_AUTH_SOCK", str(path))
        with subprocess.Popen(["ssh-agent", "-D", "-a", path], stdout=subprocess.DEVNULL) as agent:
            try:
                wait_until(path.exists)
                subprocess.run(["ssh-add", "-q", server.folder / "user_key"], check=True)
                assert reaches(server)
            finally:
                agent.terminate()


@pytest.mark.parametrize("host", ["pi:hunter2@board", "-oProxyCommand=x", "a b", "pi:99999", "a;b"])
def test_a_malformed_host_is_refused_without_repeating_it(home, host):
    with pytest.raises(SettingError, match="not of the form") as refusal, connect(PI, host):
        pass
    assert host not in str(refusal.value)


def test_a_closed_port_says_to_turn_ssh_on(home):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        host = f"127.0.0.1:{unused.getsockname()[1]}"
        with pytest.raises(DeviceError, match="SSH is turned on"), connect(PI, host):
            pass


def test_a_lost_connection_ends_the_process_on_both_sides(server, dot_ssh):
    relay, marker = Relay(server.port), secrets.token_hex(8)
    (dot_ssh / "known_hosts").write_text(server.known_host(relay.port))
    with connect(PI, f"pi:{relay.port}") as device:
        with device.transport.start(shell("echo; sleep 600; :", marker)) as process:
            process.read_line(30)
            relay.cut()
            with pytest.raises(DeviceError, match="cut off"):
                process.read_line(30)
        with pytest.raises(DeviceError, match="was lost"):
            device.transport.run(["true"])
    wait_until(lambda: not processes_with(marker))


def test_a_cut_in_mid_upload_leaves_no_file(server, dot_ssh, tmp_path):
    relay = Relay(server.port, limit_bytes=1_000_000)
    (dot_ssh / "known_hosts").write_text(server.known_host(relay.port))
    (tmp_path / "big").write_bytes(os.urandom(8_000_000))
    with connect(PI, f"pi:{relay.port}") as device, pytest.raises(DeviceError, match="cut off"):
        device.transport.upload(tmp_path / "big", str(tmp_path / "far/big"))
    wait_until(lambda: (tmp_path / "far").is_dir() and not list((tmp_path / "far").iterdir()))


class PasswordServer(paramiko.ServerInterface):
    """STAND-IN for a server that takes a password: the real one would need a system account."""

    def check_auth_password(self, username, password):
        return paramiko.AUTH_SUCCESSFUL if password == "open sesame" else paramiko.AUTH_FAILED


@pytest.mark.parametrize("typed", ["open sesame", "wrong sesame"])
def test_a_password_is_asked_for_and_never_shown(home, caplog, typed):
    caplog.set_level("DEBUG", "paramiko")
    with socket.create_server(("127.0.0.1", 0)) as listener, ExitStack() as stack:

        def serve():
            link = stack.enter_context(paramiko.Transport(listener.accept()[0]))
            link.add_server_key(paramiko.ECDSAKey.generate())
            link.start_server(threading.Event(), PasswordServer())

        def log_in():
            address = f"pi@127.0.0.1:{listener.getsockname()[1]}"
            return SshTransport(address, None, lambda *key: True, lambda prompt: typed)

        threading.Thread(target=serve, daemon=True).start()
        if typed == "open sesame":
            shown = " ".join(stack.enter_context(closing(log_in())).login())
        else:
            with pytest.raises(DeviceError, match="refused the login") as refusal:
                log_in()
            shown = str(refusal.value)
    assert "sesame" not in shown + caplog.text
