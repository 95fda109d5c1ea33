"""Versions of the stored formats, and the one way in which files are written."""

import json
import os
import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from spikeldl.errors import FormatError

PathLike = str | os.PathLike[str]

# Raise a version when older releases could misread the new files, and keep reading the old ones.
VERSIONS = {
    "network": 2,
    "model": 2,
    "summary": 1,
    "result": 1,
    "fold": 1,
}


@contextmanager
def atomic_path(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path, which replaces `path` only if the block succeeds."""
    target = Path(path).resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = target.with_name(f".{secrets.token_hex(4)}.{target.name}")
    try:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.replace(target)
    except OSError as error:
        if error.errno and error.filename in (None, str(scratch)):
            raise OSError(error.errno, error.strerror, os.fspath(path)) from error
        raise
    finally:
        scratch.unlink(missing_ok=True)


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
