"""Read, check and write users' data. Importing this package costs numpy only."""

from spikeldl.data.checks import check_distributions
from spikeldl.data.dataset import Dataset
from spikeldl.data.demo import demo_dataset
from spikeldl.data.frames import check_features, model_features, model_labels, training_data
from spikeldl.data.labels.targets import make_labels
from spikeldl.data.loading import load_dataset
from spikeldl.data.names import DataWarning
from spikeldl.data.readers.table import FileOptions
from spikeldl.data.writing import write_dataset, write_table

__all__ = [
    "DataWarning",
    "Dataset",
    "FileOptions",
    "check_distributions",
    "check_features",
    "demo_dataset",
    "load_dataset",
    "make_labels",
    "model_features",
    "model_labels",
    "training_data",
    "write_dataset",
    "write_table",
]
