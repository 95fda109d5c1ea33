"""Train, and write the result as a RUN folder."""

import logging
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from spikeldl.data import Dataset
from spikeldl.errors import SettingError
from spikeldl.export import export
from spikeldl.formats import PathLike, atomic_path, claim, write_json
from spikeldl.network import save_network
from spikeldl.runs import files
from spikeldl.train import SpikingLDL

logger = logging.getLogger(__name__)


def _prepare_folder(folder: Path, force: bool) -> None:
    """Refuse, before any training, a folder that holds an earlier run or cannot be written."""
    if folder.exists() and not folder.is_dir():
        raise SettingError(f"{folder} is a file, but a run is a folder. Choose another name.")
    if not force and any((folder / name).exists() for name in files.ALL):
        raise SettingError(
            f"{folder} holds an earlier run. Choose another folder, or add --force to replace it."
        )
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryFile(dir=folder):
        pass


def train_run(
    dataset: Dataset, folder: PathLike, *, force: bool = False, **settings: Any
) -> dict[str, Any]:
    """Train the spiking model and its MLP baseline, write them to `folder`, return the summary.

    `settings` are the keywords of `SpikingLDL`. After Ctrl-C the best models so far are written,
    unless they would replace an earlier run.
    """
    folder, model = Path(folder), SpikingLDL(**settings)
    with claim(folder):
        _prepare_folder(folder, force)
        try:
            facts = {"groups": dataset.groups, "times": dataset.times}
            model.fit_with_baseline(dataset.X, dataset.D, dataset.schema, **facts)
        except KeyboardInterrupt:
            if hasattr(model, "network_"):
                place = folder / "interrupted" if (folder / files.SUMMARY).exists() else folder
                write_run(model, dataset, place)
                logger.warning("The best models so far are in %s.", place)
            raise
        return write_run(model, dataset, folder)


def write_run(model: SpikingLDL, dataset: Dataset, folder: Path) -> dict[str, Any]:
    """Write all files beside `folder`'s own and then move them in, so a failure mixes no runs."""
    summary = {"data": dataset.name, **model.summary_}
    networks = {
        files.SNN: model.network_,
        files.ANN: model.ann_network_,
        files.MLP: model.mlp_network_,
        files.HOLDOUT_SNN: model.holdout_.snn,
        files.HOLDOUT_ANN: model.holdout_.ann,
        files.HOLDOUT_MLP: model.holdout_.mlp,
    }
    (folder / files.VALIDATION).mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:

        def scratch(name: str) -> Path:
            return stack.enter_context(atomic_path(folder / name))

        # Entered first, the summary is moved last: a run that has one is whole.
        write_json(scratch(files.SUMMARY), "summary", summary)
        for name, network in networks.items():
            assert network is not None
            save_network(network, scratch(name))
        np.savez(
            scratch(files.VALIDATION_ROWS), features=model.validation_.X, labels=model.validation_.D
        )
        backbone = None
        if dataset.schema.backbone:
            from spikeldl.vision import save_backbone

            save_backbone(dataset.schema.backbone, backbone := scratch(files.BACKBONE))
        export(model.network_, scratch(files.SNN_MODEL), backbone=backbone)
        assert model.mlp_network_ is not None
        export(model.mlp_network_, scratch(files.MLP_MODEL), "int8", backbone=backbone)
    if backbone is None:
        (folder / files.BACKBONE).unlink(missing_ok=True)
    return summary
