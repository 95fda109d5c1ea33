"""Read a model file once, so that a file replaced meanwhile cannot be half old and half new."""

from dataclasses import dataclass
from pathlib import Path

from spikeldl.errors import FormatError
from spikeldl.formats import PathLike
from spikeldl.limits import MAX_MODEL_BYTES, check_limit
from spikeldl.runs import files
from spikeldl.runtime.engines.onnx import LOADING_ERRORS, open_session
from spikeldl.runtime.info import METADATA_KEY, ModelInfo, damaged


@dataclass(frozen=True, eq=False)
class ModelFile:
    path: Path
    content: bytes
    info: ModelInfo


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
        metadata = open_session(content, optimise=False).get_modelmeta().custom_metadata_map
    except LOADING_ERRORS as error:
        raise damaged(path, "onnxruntime cannot load it by itself") from error
    return ModelFile(path, content, ModelInfo.from_json(metadata.get(METADATA_KEY, ""), path))


def read_info(path: PathLike) -> ModelInfo:
    """Return what the model file at `path` says about itself."""
    return read_model(path).info
