"""A `Network` as an .npz file: its arrays by name, and the rest as JSON."""

import hashlib
import json
import zipfile
import zlib
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

import numpy as np

from spikeldl.errors import FormatError, SpikeLDLError
from spikeldl.formats import PathLike, atomic_path, parse_stamped, stamp
from spikeldl.limits import open_zip
from spikeldl.network.parts import Affine, Encoding, Head, Layer, Network, Uncertainty
from spikeldl.runs import files
from spikeldl.schema import Schema

_READOUT, _PROJECTION = "projection", "input_projection"  # As stored.
# The unpacked size is checked first, so only a false array header can exhaust the memory.
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    KeyError,
    TypeError,
    ValueError,
    MemoryError,
    RuntimeError,
)


def save_network(network: Network, path: PathLike) -> None:
    """Write `network` atomically."""
    head = network.head
    description = {
        "schema": asdict(network.schema),
        "n_steps": network.n_steps,
        "key_width": head.key_width,
        "output": head.output,
        "ceilings": [float(layer.ceiling) for layer in network.layers],
        "densities": network.densities,
    }
    arrays: dict[str, Any] = {"views": network.views, **vars(network.encoding)}
    if network.uncertainty is not None:
        arrays |= {f"uncertainty.{name}": each for name, each in vars(network.uncertainty).items()}
    affines = {_READOUT: head.readout, _PROJECTION: network.projection, "matrix": head.matrix}
    for index, layer in enumerate(network.layers):
        affines[f"layer{index}"] = layer.affine
        arrays[f"layer{index}.shortcut"] = layer.shortcut
    for name, affine in affines.items():
        if affine is not None:
            arrays |= {f"{name}.weight": affine.weight, f"{name}.bias": affine.bias}
    arrays = {name: array for name, array in arrays.items() if array is not None}
    description["arrays_sha256"] = _digest(arrays)
    arrays["description"] = np.array(json.dumps(stamp("network", description)).encode())
    with atomic_path(path) as scratch, scratch.open("wb") as file:
        np.savez(file, **arrays)


def load_network(path: PathLike) -> Network:
    """Read a file that `save_network` wrote."""
    if Path(path).is_dir():
        raise FormatError(f"{path} is a folder. Give a network, such as {Path(path, files.SNN)}.")
    try:
        open_zip(Path(path), str(path)).close()
        with np.load(path, allow_pickle=False) as archive:
            arrays = dict(archive)
        description = parse_stamped("network", arrays.pop("description").item(), path)
        # The archive's own checksums cover each array, but not the list of them.
        if description.get("arrays_sha256") not in (None, _digest(arrays)):
            raise ValueError("its checksum is wrong")
        return _assemble(description, arrays)
    except SpikeLDLError:
        raise
    except _DAMAGE as error:
        raise FormatError(
            f"{path} is not a spikeldl network file, or it is damaged ({error}). "
            "Give the snn.npz, ann.npz or mlp.npz that `spikeldl train` wrote."
        ) from error


def _digest(arrays: dict[str, np.ndarray]) -> str:
    digest = hashlib.sha256()
    for name in sorted(arrays):
        digest.update(name.encode() + arrays[name].tobytes())
    return digest.hexdigest()


def _assemble(description: dict[str, Any], arrays: dict[str, np.ndarray]) -> Network:
    def affine(name: str) -> Affine:
        return Affine(arrays[f"{name}.weight"], arrays[f"{name}.bias"])

    layers = tuple(
        Layer(affine(f"layer{index}"), arrays.get(f"layer{index}.shortcut"), ceiling)
        for index, ceiling in enumerate(description["ceilings"])
    )
    matrix = affine("matrix") if "matrix.weight" in arrays else None
    uncertainty = None
    if "uncertainty.knots" in arrays:
        uncertainty = Uncertainty(*(arrays[f"uncertainty.{f.name}"] for f in fields(Uncertainty)))
    return Network(
        Encoding(
            **{each.name: arrays[each.name] for each in fields(Encoding) if each.name in arrays}
        ),
        layers,
        Head(affine(_READOUT), description["key_width"], description["output"], matrix),
        Schema(**description["schema"]),
        description["n_steps"],
        arrays.get("views"),
        affine(_PROJECTION) if f"{_PROJECTION}.weight" in arrays else None,
        description.get("densities"),
        uncertainty,
    )
