"""What a model file says about itself."""

import json
import zlib
from base64 import b64decode, b64encode
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from spikeldl.errors import FormatError
from spikeldl.formats import PathLike, stamp
from spikeldl.limits import (
    MAX_DEPTH,
    MAX_FEATURES,
    MAX_LABELS,
    MAX_STATIC_ROWS,
    MAX_STEPS,
    MAX_WIDTH,
)
from spikeldl.network.integer import SCHEDULES
from spikeldl.network.parts import OUTPUTS
from spikeldl.schema import Schema

METADATA_KEY = "spikeldl"
PRECISIONS = ("float16", "int8", "float32")
SPREAD_OUTPUTS = ("uncertainty", "low", "high")
CHECK_IMAGE_SHAPE = (8, 8, 3)
_MAX_PACKED_BYTES = 2**26


@dataclass(frozen=True, eq=False)
class ModelInfo:
    schema: Schema
    n_features: int
    widths: tuple[int, ...]
    key_width: int
    output: str
    n_steps: int | None  # None for an ANN, as is the schedule.
    schedule: str | None
    precision: str
    static_rows: int | None  # The only batch size of a graph for accelerators.
    has_uncertainty: bool
    feature_range: np.ndarray  # (2, P): the raw values below and above which nothing changes.
    check_rows: np.ndarray  # Synthetic: (n, P), or pixels for an image model.
    check_outputs: np.ndarray  # (n, L), what the exporting host got for them
    image_side: int | None = None  # Set where the file takes pixels and holds their backbone.
    is_integer: bool = False  # Whether the graph is an `IntegerNetwork`, which can be compiled.
    densities: tuple[float, ...] | None = None  # As in `Network`.
    has_interval: bool = False  # Whether the uncertainty is calibrated, and has `low` and `high`.

    def __post_init__(self) -> None:
        """Check every size here, since engines allocate and index by them."""
        sizes = [(self.n_features, MAX_FEATURES), (self.n_labels, MAX_LABELS)]
        sizes += [(width, MAX_WIDTH) for width in (*self.widths, self.key_width + 1)]
        sizes += [(len(self.widths), MAX_DEPTH), (len(self.check_rows), MAX_STATIC_ROWS)]
        if self.n_steps is not None:
            sizes.append((self.n_steps, MAX_STEPS))
        if self.static_rows is not None:
            sizes.append((self.static_rows, MAX_STATIC_ROWS))
        if not all(isinstance(size, int) and 1 <= size <= limit for size, limit in sizes):
            raise ValueError("a size is out of range")
        if self.output not in OUTPUTS or (self.n_steps and self.schedule not in SCHEDULES):
            raise ValueError("its head or schedule is unknown")
        if self.feature_range.shape != (2, self.n_features):
            raise ValueError("its feature ranges do not fit it")
        if not self.schema.fits(self.n_features):
            raise ValueError("its schema describes other features")
        if self.densities is not None and len(self.densities) != len(self.widths) + 1:
            raise ValueError("its densities do not fit it")
        n_rows = len(self.check_rows)
        row_shape = CHECK_IMAGE_SHAPE if self.image_side else (self.n_features,)
        shapes = self.check_rows.shape, self.check_outputs.shape
        if shapes != ((n_rows, *row_shape), (n_rows, self.n_labels)):
            raise ValueError("its check rows do not fit it")

    @property
    def n_labels(self) -> int:
        return len(self.schema.label_names)

    @property
    def spread_outputs(self) -> tuple[str, ...]:
        """The graph's outputs beside the distribution."""
        return SPREAD_OUTPUTS if self.has_interval else SPREAD_OUTPUTS[: self.has_uncertainty]

    @property
    def tolerance(self) -> float:
        """How far another machine's degrees may lie from `check_outputs`."""
        # These round real-valued sums, whose last bits depend on the CPU.
        is_quantised = self.precision == "int8" and not self.is_integer
        return 0.05 if self.static_rows or self.image_side or is_quantised else 1e-4

    def to_json(self) -> str:
        """What other programs need stays readable. The bulk is packed, or follows from tensors."""
        fields = asdict(self)
        del fields["feature_range"]
        fields["check_rows"] = _pack(self.check_rows.tobytes())
        fields["check_outputs"] = _pack(self.check_outputs.tobytes())
        fields["schema"]["columns"] = _pack(json.dumps(fields["schema"]["columns"]).encode())
        return json.dumps(stamp("model", fields), separators=(",", ":"))

    @classmethod
    def from_fields(cls, fields: dict[str, Any], feature_range: np.ndarray) -> "ModelInfo":
        """Build from a file's parsed JSON, and the range of the encoding in its tensors."""
        schema, densities = dict(fields["schema"]), fields.get("densities")
        if "columns" in schema:
            schema["columns"] = json.loads(_unpack(schema["columns"]))
        if fields["image_side"]:
            rows = _rows(fields["check_rows"], np.uint8, *CHECK_IMAGE_SHAPE)
        else:
            rows = _rows(fields["check_rows"], np.float32, fields["n_features"])
        typed: dict[str, Any] = {
            "schema": Schema(**schema),
            "widths": tuple(fields["widths"]),
            "feature_range": feature_range,
            "check_rows": rows,
            "check_outputs": _rows(fields["check_outputs"], np.float32, len(schema["label_names"])),
            "densities": None if densities is None else tuple(map(float, densities)),
        }
        # Version 1 does not say. Its int8 MLPs are quantised in onnxruntime's own way.
        if "is_integer" not in fields:
            typed["is_integer"] = bool(fields["n_steps"]) and fields["static_rows"] is None
        return cls(**fields | typed)


def _pack(content: bytes) -> str:
    return b64encode(zlib.compress(content, 9)).decode()


def _unpack(text: str) -> bytes:
    try:
        return zlib.decompressobj().decompress(b64decode(text), _MAX_PACKED_BYTES)
    except zlib.error as error:
        raise ValueError(error) from error


def _rows(stored: str | list[Any], dtype: type, *shape: int) -> np.ndarray:
    """Read packed rows, or the lists of version 1."""
    if isinstance(stored, list):
        return np.array(stored, dtype)
    return np.frombuffer(_unpack(stored), dtype).reshape(-1, *shape).copy()


def damaged(source: PathLike, cause: object) -> FormatError:
    """Return the error for a model file that cannot be used."""
    return FormatError(
        f"{source} is not a spikeldl model file, or it is damaged ({cause}). "
        "Copy it again, or make it with `spikeldl export`."
    )
