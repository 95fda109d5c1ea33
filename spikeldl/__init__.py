"""Label distribution learning with spiking inference on small devices."""

import os

__version__ = "0.3.0"

# onnxruntime reads this as it is imported; its API switch can come too late.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
