"""`Network`, the hand-over from training to export, and the rules by which it runs."""

from spikeldl.network.parts import (
    LNF_FLOOR,
    TOP_LEVEL,
    Affine,
    Encoding,
    Head,
    Layer,
    Network,
    Uncertainty,
)
from spikeldl.network.simulation import (
    Activity,
    decode,
    encode,
    feature_range,
    measure_activity,
    simulate,
    weights_read,
)
from spikeldl.network.storage import load_network, save_network

__all__ = [
    "LNF_FLOOR",
    "TOP_LEVEL",
    "Activity",
    "Affine",
    "Encoding",
    "Head",
    "Layer",
    "Network",
    "Uncertainty",
    "decode",
    "encode",
    "feature_range",
    "load_network",
    "measure_activity",
    "save_network",
    "simulate",
    "weights_read",
]
