"""Versions of the stored formats, and the one way in which files are written."""

import fcntl
import json
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from spikeldl.errors import FormatError, SettingError

PathLike = str | os.PathLike[str]

# Raise a version when older releases could misread the new files, and keep reading the old ones.
VERSIONS = {
    "network": 2,
    "model": 2,
    "summary": 1,
    "result": 2,
    "fold": 1,
}


_claimed: ContextVar[tuple[Path, ...]] = ContextVar("claimed", default=())


@contextmanager
def claim(path: PathLike) -> Iterator[None]:
    """Be the only writer of a file or folder during the block, or fail at once. Claims nest.

    Look for an earlier result inside the block: then none can arrive unseen and be lost.
    """
    target = Path(path).resolve()
    is_device = Path(path).exists() and not (target.is_file() or target.is_dir())
    if is_device or target in _claimed.get():
        yield
        return
    with ExitStack() as undo:
        for folder in reversed([folder for folder in target.parents if not folder.exists()]):
            undo.callback(_remove_if_empty, folder)
        target.parent.mkdir(parents=True, exist_ok=True)
        is_inside = target.is_dir() and not os.access(target.parent, os.W_OK)
        lock = (target if is_inside else target.parent) / f".{target.name}.lock"
        with _blaming(path, lock):
            file = undo.enter_context(lock.open("ab"))
        if not _take(file.fileno(), lock):
            raise SettingError(f"Another command is writing {path}. Wait, or choose another --out.")
        undo.callback(lock.unlink, missing_ok=True)
        undo.callback(_claimed.reset, _claimed.set((*_claimed.get(), target)))
        yield


def _take(descriptor: int, lock: Path) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        # Its last holder may have removed it since it was opened.
        return os.path.samestat(os.fstat(descriptor), lock.stat())
    except (BlockingIOError, FileNotFoundError):
        return False
    except OSError:  # Some network file systems have no locks.
        return True


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


@contextmanager
def atomic_path(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path, which replaces `path` only if the block succeeds, in its mode."""
    target = Path(path).resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = target.with_name(f".{os.urandom(4).hex()}.{target.name}")
    try:
        with _blaming(path, scratch):
            if target.exists():
                scratch.touch(0o600)  # The file may be private, so this is too until it is whole.
            yield scratch
            with scratch.open("rb+") as written:
                os.fsync(written.fileno())
            with suppress(FileNotFoundError):
                shutil.copymode(target, scratch)
            scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)


@contextmanager
def _blaming(path: PathLike, hidden: Path) -> Iterator[None]:
    """Make errors about a `hidden` file name the user's `path`."""
    try:
        yield
    except OSError as error:
        if error.errno and error.filename in (None, str(hidden)):
            raise OSError(error.errno, error.strerror, os.fspath(path)) from error
        raise


def write_bytes(path: PathLike, content: bytes) -> None:
    """Write `content` atomically."""
    with atomic_path(path) as scratch:
        scratch.write_bytes(content)


def write_text(path: PathLike, text: str) -> None:
    """Write UTF-8 text atomically."""
    write_bytes(path, text.encode())


def cache_folder(kind: str) -> Path:
    """Return where things of one kind are kept that can be made or fetched again."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "spikeldl", kind)


def stamp(kind: str, fields: Mapping[str, Any]) -> dict[str, Any]:
    """Return `fields` under the name and current version of the format `kind`."""
    return {"format": f"spikeldl-{kind}", "version": VERSIONS[kind], **fields}


def parse_stamped(kind: str, text: str | bytes, source: PathLike) -> dict[str, Any]:
    """Parse JSON made by `stamp`, refusing other formats and newer versions."""
    try:
        fields = json.loads(text)
        name, version = fields.pop("format"), int(fields.pop("version"))
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        name = None
    if name != f"spikeldl-{kind}":
        raise FormatError(
            f"{source} is not a spikeldl {kind} file, or it is damaged. "
            "Check the path, or make the file again."
        )
    if version > VERSIONS[kind]:
        raise FormatError(
            f"{source} uses {kind} format {version}, but this release reads up to "
            f"{VERSIONS[kind]}. Upgrade spikeldl on this machine."
        )
    return fields


def write_json(path: PathLike, kind: str, fields: Mapping[str, Any]) -> None:
    """Write `fields` atomically, as a JSON file of the format `kind`."""
    write_text(path, json.dumps(stamp(kind, fields), indent=1, allow_nan=False) + "\n")


def read_json(path: PathLike, kind: str) -> dict[str, Any]:
    """Read the fields that `write_json` wrote."""
    return parse_stamped(kind, Path(path).read_bytes(), path)
