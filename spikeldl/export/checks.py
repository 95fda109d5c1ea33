"""Synthetic rows, and the check of a written file against the simulated network."""

import numpy as np

from spikeldl.errors import ExportError
from spikeldl.network import TOP_LEVEL, Network, decode

_CONCENTRATION = 12


def synthetic_rows(network: Network, n_rows: int) -> np.ndarray:
    """Draw raw features around each column's mean level. No training row is involved."""
    encoding, schema = network.encoding, network.schema
    share = np.clip(encoding.mean / TOP_LEVEL, 1e-3, 1 - 1e-3)
    rng = np.random.default_rng(0)
    shape = n_rows, share.size
    levels = TOP_LEVEL * rng.beta(_CONCENTRATION * share, _CONCENTRATION * (1 - share), shape)
    rows = np.ascontiguousarray(decode(encoding, levels)[:, : encoding.n_features])
    for feature, names in schema.categories.items():
        rows[:, feature] = rng.integers(len(names), size=n_rows)
    for turn, feature in enumerate(schema.gaps):
        rows[1 + turn % 3 :: 4, feature] = np.nan
    return rows


def check_against(found: np.ndarray, expected: np.ndarray, *, exact: bool) -> None:
    """Refuse a file whose distributions are not the network's.

    An exact graph may differ only by float32 rounding. One that rounds weights or activations
    may move a twentieth of the mass in the average row; a wrong graph moves far more.
    """
    moved = np.abs(found - expected).sum(axis=1) / 2
    gap, allowed = (moved.max(), 1e-3) if exact else (moved.mean(), 0.05)
    if not gap <= allowed:
        raise ExportError(
            f"The exported model moves {gap:.2%} of a distribution's mass away from the trained "
            f"network's answer ({allowed:.1%} is allowed), so nothing was written. "
            "Try precision float32."
        )
