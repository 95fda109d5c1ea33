"""Stated limits, well above real use, so that an absurd input is refused before it is loaded."""

import zipfile
from pathlib import Path
from typing import IO

from spikeldl.errors import DataError

MAX_ROWS = 100_000_000
MAX_FEATURES = 100_000
# A feature may have several inputs. Up to here, a sum of 7-bit products fits 32 bits.
MAX_INPUTS = 130_000
MAX_LABELS = 1_000
MAX_WIDTH = 8_192
MAX_DEPTH = 64
# Spike counts must fit a signed byte, which is what every CPU's dot product takes.
MAX_STEPS = 127
MAX_STATIC_ROWS = 4_096
MAX_UNPACKED_BYTES = 16 * 2**30
# Protocol buffers, and so ONNX files, end here.
MAX_MODEL_BYTES = 2 * 2**30


def check_limit(subject: str, found: int, limit: int, unit: str) -> None:
    """Refuse a `subject` that has more than `limit` of `unit`."""
    if found > limit:
        raise DataError(
            f"{subject} has {found:,} {unit}, but the limit is {limit:,}. Use fewer {unit}."
        )


def open_zip(file: Path | IO[bytes], source: str) -> zipfile.ZipFile:
    """Open an archive, unless it would unpack past the limit."""
    archive = zipfile.ZipFile(file)
    n_bytes = sum(member.file_size for member in archive.infolist())
    check_limit(source, n_bytes, MAX_UNPACKED_BYTES, "unpacked bytes")
    return archive
