"""A RUN folder: the trained networks, the exported models and the summary of one training."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from spikeldl.runs.writing import train_run

__all__ = ["train_run"]


def __getattr__(name: str) -> Any:
    """Load `train_run` on first use, so that reading a run does not import torch."""
    if name != "train_run":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from spikeldl.runs.writing import train_run

    return train_run
