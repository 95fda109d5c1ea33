"""Prove who the user is: with the agent, key files, and last a typed password."""

import logging
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from pathlib import Path

import paramiko

from spikeldl.devices.transports.ssh.config import Endpoint
from spikeldl.errors import DeviceError

log = logging.getLogger(__name__)


def log_in(
    link: paramiko.Transport, endpoint: Endpoint, ask_secret: Callable[[str], str] | None
) -> None:
    account = f"{endpoint.user}@{endpoint.alias}"
    with closing(paramiko.Agent()) as agent:
        for key in _keys(agent, endpoint, ask_secret):
            with suppress(paramiko.AuthenticationException):
                link.auth_publickey(endpoint.user, key)
            if link.is_authenticated():
                return
            if not link.is_active():  # The server has had enough attempts.
                break
    if ask_secret and link.is_active() and _takes_passwords(link, endpoint.user):
        with suppress(paramiko.AuthenticationException):
            link.auth_password(endpoint.user, ask_secret(f"Password of {account}: "))
    if not link.is_authenticated():
        raise DeviceError(
            f"{account} refused the login. Check the user name, load your key with `ssh-add`, or "
            f"install it with `ssh-copy-id {account}`. Passwords are asked for only in a terminal."
        )


def _keys(
    agent: paramiko.Agent, endpoint: Endpoint, ask_secret: Callable[[str], str] | None
) -> Iterator[paramiko.PKey]:
    """Yield the keys that need no typing first. Servers allow only a few attempts."""
    files = list(filter(Path.is_file, endpoint.identities))
    halves = [Path(f"{file}".removesuffix(".pub") + ".pub") for file in endpoint.identities]
    named = " ".join(half.read_text(errors="replace") for half in halves if half.is_file())
    yield from (key for key in agent.get_keys() if key.get_base64() in named)
    locked = []
    for file in files:
        try:
            yield paramiko.PKey.from_path(file)
        except (TypeError, paramiko.PasswordRequiredException):
            locked.append(file)
        except (ValueError, paramiko.SSHException, paramiko.UnknownKeyType):
            log.debug("%s is not a private key of a kind that paramiko reads.", file)
    if not endpoint.identities_only:
        yield from (key for key in agent.get_keys() if key.get_base64() not in named)
    for file in locked:
        if ask_secret and (passphrase := ask_secret(f"Passphrase of {file}: ")):
            try:
                yield paramiko.PKey.from_path(file, passphrase.encode())
            except (ValueError, paramiko.SSHException):
                log.warning("That passphrase does not open %s.", file)


def _takes_passwords(link: paramiko.Transport, user: str) -> bool:
    try:
        link.auth_none(user)
    except paramiko.BadAuthenticationType as refusal:
        return bool({"password", "keyboard-interactive"} & set(refusal.allowed_types))
    return False
