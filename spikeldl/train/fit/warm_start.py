"""Start from a trained network, with new input and output layers where the columns differ."""

from pathlib import Path

from spikeldl.errors import SettingError
from spikeldl.formats import PathLike
from spikeldl.network import Network, load_network
from spikeldl.runs import files
from spikeldl.schema import Schema
from spikeldl.train.model.head import AttentionHead
from spikeldl.train.model.idr import IDR


def load_start(source: PathLike | Network) -> Network:
    """Return the ANN that `source` is, or holds as a RUN folder or an .npz file."""
    if isinstance(source, Network):
        network = source
    else:
        network = load_network(Path(source, files.ANN) if Path(source).is_dir() else source)
    if network.n_steps is not None or len(set(network.widths)) > 1 or not network.head.matrix:
        raise SettingError("A warm start needs a trained ANN. Give a RUN folder or its ann.npz.")
    return network


def has_same_features(start: Network, n_features: int, schema: Schema) -> bool:
    """Return whether the first layer of `start` reads these columns."""
    names = start.schema.feature_names, schema.feature_names
    return start.n_features == n_features and (None in names or names[0] == names[1])


def take_over(model: IDR, start: Network, schema: Schema) -> None:
    """Copy the hidden layers of `start` into `model`, and its two ends where they fit."""
    model.trunk.load(start.layers, first=model.encoding is start.encoding)
    head = start.head
    same_form = (head.key_width, head.output) == (model.head.key_width, model.head.output)
    if same_form and start.schema.label_names == schema.label_names:
        model.head = AttentionHead.unfold(head)
