"""Read a model file once, so that a file replaced meanwhile cannot be half old and half new."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

from spikeldl.errors import FormatError
from spikeldl.formats import PathLike, parse_stamped
from spikeldl.limits import MAX_MODEL_BYTES, check_limit
from spikeldl.network import feature_range
from spikeldl.network.integer import IntegerNetwork
from spikeldl.runs import files
from spikeldl.runtime import wire
from spikeldl.runtime.info import METADATA_KEY, ModelInfo, damaged
from spikeldl.runtime.tensors import INITIALIZER, TENSOR_NAME, Tensors, read_encoding, read_network

BACKBONE_PREFIX = "backbone."
_CHECKSUM_KEY = b"spikeldl.sha256"
# Field numbers of onnx.proto: in a model, in its graph, in a node, and in an entry of metadata.
_GRAPH, _METADATA = 7, 14
_NODE, _GRAPH_NAME, _INPUT, _OUTPUT, _VALUE_INFO = 1, 2, 11, 12, 13
_NODE_OUTPUT = 2
_KEY, _VALUE = 1, 2


@dataclass(frozen=True, eq=False)
class ModelFile:
    path: Path
    content: bytes
    info: ModelInfo
    network: IntegerNetwork | None  # Where `info.is_integer`.


def read_model(path: PathLike) -> ModelFile:
    """Load and describe the file at `path`, refusing foreign, damaged and newer ones."""
    path = Path(path)
    if path.is_dir():
        raise FormatError(
            f"{path} is a folder. Give a model file, such as {path / files.SNN_MODEL}."
        )
    check_limit(str(path), path.stat().st_size, MAX_MODEL_BYTES, "bytes")
    content = path.read_bytes()
    try:
        metadata = _metadata(content)
    except ValueError as error:
        raise damaged(path, error) from error
    description = metadata.get(METADATA_KEY.encode(), b"")
    fields = parse_stamped("model", description, path)
    # Only version 1 may lack a checksum, and no single bit turns the digit 2 into 1.
    is_sealed = _CHECKSUM_KEY in metadata or json.loads(description)["version"] != 1
    if is_sealed and metadata.get(_CHECKSUM_KEY) != _checksum(content):
        raise damaged(path, "its checksum is wrong")
    try:
        (graph,) = wire.payloads(content, _GRAPH)
        tensors = Tensors(graph)
        encoding = read_encoding(tensors)
        info = ModelInfo.from_fields(fields, feature_range(encoding))
        network = read_network(tensors, encoding, info) if info.is_integer else None
    except (KeyError, TypeError, ValueError, OverflowError, RecursionError) as error:
        raise damaged(path, error) from error
    return ModelFile(path, content, info, network)


def read_info(path: PathLike) -> ModelInfo:
    """Return what the model file at `path` says about itself."""
    return read_model(path).info


def seal(content: bytes) -> bytes:
    """Return a model with the checksum that `read_model` demands, in place of any that it had."""
    kept = [field.whole for field in wire.fields(content) if _key(field) != _CHECKSUM_KEY]
    entry = wire.delimited(_KEY, _CHECKSUM_KEY) + wire.delimited(_VALUE, _checksum(content))
    return b"".join([*kept, wire.delimited(_METADATA, entry)])


def backbone_of(model: ModelFile) -> bytes:
    """Return the part of an image model that makes the features, which no kernel here runs."""
    (graph,) = wire.payloads(model.content, _GRAPH)
    prefix = BACKBONE_PREFIX.encode()
    kept: list[bytes | memoryview] = []
    for field in wire.fields(graph):
        if field.number == _NODE:
            output = wire.joined(field.payload, _NODE_OUTPUT)
            is_kept = output.startswith(prefix) or output == b"features"
        elif field.number == INITIALIZER:
            is_kept = wire.joined(field.payload, TENSOR_NAME).startswith(prefix)
        else:
            is_kept = field.number in (_GRAPH_NAME, _INPUT)
        if is_kept:
            kept.append(field.whole)
        elif field.number == _VALUE_INFO:  # The only one declares the features.
            kept.append(wire.delimited(_OUTPUT, field.payload))
    around = [field.whole for field in wire.fields(model.content) if field.number != _GRAPH]
    return b"".join([*around, wire.delimited(_GRAPH, b"".join(kept))])


def _metadata(content: bytes) -> dict[bytes, bytes]:
    entries = wire.payloads(content, _METADATA)
    return {wire.joined(entry, _KEY): wire.joined(entry, _VALUE) for entry in entries}


def _key(field: wire.Field) -> bytes | None:
    return wire.joined(field.payload, _KEY) if field.number == _METADATA else None


def _checksum(content: bytes) -> bytes:
    """Cover the whole file, but for the checksum itself and the metadata that users may add."""
    digest = hashlib.sha256()
    for field in wire.fields(content):
        if _key(field) in (None, METADATA_KEY.encode()):
            digest.update(field.whole)
    return digest.hexdigest().encode()
