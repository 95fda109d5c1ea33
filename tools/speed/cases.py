"""The benchmark's models, trained once as a user would train them."""

import logging
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from spikeldl.benchmarks.measure.stand_in import train_stand_in
from spikeldl.data import load_dataset
from spikeldl.runs import files, train_run

logger = logging.getLogger(__name__)

_LARGE = {"width": 1024, "depth": 8}


@dataclass(frozen=True)
class Case:
    title: str
    data: str | None  # A public data set, or None for synthetic rows of Gene's shape.
    settings: dict[str, Any] = field(default_factory=dict)


CASES = {
    "sbu-1024": Case("8×1024, SBU_3DFE", "SBU_3DFE", _LARGE),
    "movie-1024": Case("8×1024, Movie", "Movie", _LARGE),
    "sbu-default": Case("default, SBU_3DFE", "SBU_3DFE"),
    "gene": Case("Gene shape", None),
}


def train_once(case: Case, run: Path) -> None:
    """Train the case into the folder `run`, unless it is there."""
    if (run / files.SUMMARY).is_file():
        return
    logger.info("Training %s into %s.", case.title, run)
    if case.data is None:
        train_stand_in(run)
    else:
        train_run(load_dataset(case.data), run, random_state=0, progress=True, **case.settings)
