"""Write a `Network` as one ONNX file, of standard operators only."""

from spikeldl.export.writer import export
from spikeldl.runtime.info import PRECISIONS

__all__ = ["PRECISIONS", "export"]
