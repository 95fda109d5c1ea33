"""Run an exported model. Needs numpy, and onnxruntime, llvmlite or a compiled library."""

from spikeldl.runtime.engines import ENGINES, available_engines
from spikeldl.runtime.info import ModelInfo
from spikeldl.runtime.model_file import read_info
from spikeldl.runtime.predictor import Predictor

__all__ = ["ENGINES", "ModelInfo", "Predictor", "available_engines", "read_info"]
