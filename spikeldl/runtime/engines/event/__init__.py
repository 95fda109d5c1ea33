"""The event engine, which numba compiles for the CPU at hand."""

from spikeldl.runtime.engines.event.engine import EventEngine
from spikeldl.runtime.engines.event.kernel import kernel_assembly
from spikeldl.runtime.engines.event.layout import backbone_of

__all__ = ["EventEngine", "backbone_of", "kernel_assembly"]
