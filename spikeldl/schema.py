"""What a model's columns mean. It travels from the data file to the device."""

from dataclasses import dataclass, field
from typing import Any

from spikeldl.errors import DataError

TASKS = ("distribution", "classes", "ordered")
ROLES = ("feature", "category", "label", "group", "time", "unused")


@dataclass(frozen=True)
class Column:
    """A column of the training file, and what was made of it."""

    name: str
    role: str
    reason: str

    def __post_init__(self) -> None:
        if self.role not in ROLES:
            raise DataError(f"Unknown role {self.role!r}. Choose one of {', '.join(ROLES)}.")


@dataclass(frozen=True)
class Schema:
    label_names: tuple[str, ...]
    feature_names: tuple[str, ...] | None = None  # None where the training columns had no names.
    task: str = "distribution"
    label_values: tuple[float, ...] | None = None  # What each label stands for, if "ordered".
    backbone: str | None = None  # The timm model that made the features from images.
    # The names in each feature that is a category, by feature number. Its value is a name's index.
    categories: dict[int, tuple[str, ...]] = field(default_factory=dict, hash=False)
    gaps: tuple[int, ...] = ()  # The features that may be NaN, by number.
    columns: tuple[Column, ...] = ()  # Every column of the training file, where there was one.

    def __post_init__(self) -> None:
        kinds: dict[str, Any] = {"label_names": str, "feature_names": str, "label_values": float}
        kinds["gaps"] = int
        # JSON turns numbers into text where they are keys, and a `Column` into a dict.
        kinds["columns"] = lambda column: Column(**column) if isinstance(column, dict) else column
        categories = {int(at): tuple(map(str, of)) for at, of in dict(self.categories).items()}
        object.__setattr__(self, "categories", categories)
        for name, kind in kinds.items():
            if getattr(self, name) is not None:
                object.__setattr__(self, name, tuple(map(kind, getattr(self, name))))
        if self.task not in TASKS:
            raise DataError(f"Unknown task {self.task!r}. Choose one of {', '.join(TASKS)}.")
        n_values = len(self.label_names) if self.task == "ordered" else 0
        if len(self.label_values or ()) != n_values:
            raise DataError("Give one label value for each label of an ordered task, else none.")

    def fits(self, n_features: int) -> bool:
        """Return whether this can describe rows of `n_features` features."""
        is_named = self.feature_names is None or len(self.feature_names) == n_features
        return is_named and all(0 <= at < n_features for at in (*self.categories, *self.gaps))

    @classmethod
    def unnamed(cls, n_labels: int) -> "Schema":
        """Return the schema of plain distributions whose labels have no names."""
        return cls(tuple(f"label_{number}" for number in range(1, n_labels + 1)))
