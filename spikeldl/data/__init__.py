"""Read, check and write users' data. Importing this package costs numpy only."""

from spikeldl.data.checks import check_distributions, check_features
from spikeldl.data.dataset import Dataset
from spikeldl.data.demo import demo_dataset
from spikeldl.data.labels.targets import make_labels
from spikeldl.data.loading import load_dataset
from spikeldl.data.readers.table import FileOptions
from spikeldl.data.writing import write_dataset, write_table

__all__ = [
    "Dataset",
    "FileOptions",
    "check_distributions",
    "check_features",
    "demo_dataset",
    "load_dataset",
    "make_labels",
    "write_dataset",
    "write_table",
]
