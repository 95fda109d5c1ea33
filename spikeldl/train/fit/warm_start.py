"""Start from a trained network, with new input and output layers where the columns differ."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from spikeldl.errors import SettingError
from spikeldl.formats import PathLike
from spikeldl.network import Affine, Network, load_network
from spikeldl.runs import files
from spikeldl.schema import Schema
from spikeldl.train.model.head import unfold_head
from spikeldl.train.model.idr import IDR


def load_start(source: PathLike | Network) -> Network:
    """Return the ANN that `source` is, or holds as a RUN folder or an .npz file."""
    if isinstance(source, Network):
        network = source
    else:
        network = load_network(Path(source, files.ANN) if Path(source).is_dir() else source)
    if network.n_steps is not None or len(set(network.widths)) > 1 or not network.head.matrix:
        raise SettingError(
            f"A warm start needs a trained ANN. Give a RUN folder or its {files.ANN}."
        )
    return network


def has_same_features(start: Network, n_features: int, schema: Schema) -> bool:
    """Return whether the first layer of `start` reads these columns."""
    names = start.schema.feature_names, schema.feature_names
    is_alike = start.n_features == n_features and start.schema.categories == schema.categories
    return is_alike and (None in names or names[0] == names[1])


def take_over(model: IDR, start: Network, schema: Schema) -> None:
    """Copy the hidden layers of `start` into `model`, and its two ends where they fit."""
    projection, (first, *later) = start.projection, start.layers
    if is_same := has_same_features(start, model.encoding.n_features, schema):
        # The encoding has kept the earlier inputs. Their means may have moved, and new ones follow.
        old, mean = projection or first.affine, model.encoding.mean
        bias = old.bias + old.weight @ (mean[: old.n_in] - start.encoding.mean)
        new = Affine(np.pad(old.weight, ((0, 0), (0, len(mean) - old.n_in))), bias)
        projection, first = (new, first) if projection else (None, replace(first, affine=new))
    model.trunk.load(projection, [first, *later], first=is_same)
    head = start.head
    same_form = (head.key_width, head.output) == (model.head.key_width, model.head.output)
    if same_form and start.schema.label_names == schema.label_names:
        model.head = unfold_head(head)
