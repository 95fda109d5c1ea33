"""`Predictor`: check the rows, then hand them to an engine."""

from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from spikeldl.data import model_features
from spikeldl.errors import FormatError, SettingError
from spikeldl.formats import PathLike
from spikeldl.runtime.engines import ENGINES, Engine, cpu_engines, fastest, open_engine
from spikeldl.runtime.engines.event.engine import EventEngine
from spikeldl.runtime.engines.onnx import OnnxEngine, loading_errors
from spikeldl.runtime.images import check_pixels
from spikeldl.runtime.info import damaged
from spikeldl.runtime.model_file import read_model

# `auto` times the engines on one row and on `_BATCH_ROWS`; calls from `_MANY_ROWS` up are batches.
_BATCH_ROWS = 32
_MANY_ROWS = 8
_FLOAT32 = np.dtype(np.float32)


@np.errstate(over="ignore")
def _narrowed(X: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(X, np.float32)


class Predictor:
    """Predicts label distributions with an exported model. Threads may share one.

    Parameters
    ----------
    path
        The ONNX file. Its check rows are run on loading, so a damaged file gives no answers.
    engine
        `onnx`, `event`, or `auto`, which times both and takes the faster for each batch size.
        `coreml` and `lynxi` need their hardware.
    threads
        How many cores one call may use.
    library
        This model's library from `spikeldl compile`. The event engine then runs it, and needs
        numpy alone. It is machine code, so give only one that you trust.
    skip_zeros
        Makes the event engine's hidden layers all skip their zero inputs, or none, for
        comparisons. By default an SNN's do wherever that is faster.
    """

    def __init__(
        self,
        path: PathLike,
        engine: str = "auto",
        threads: int = 1,
        *,
        library: PathLike | None = None,
        skip_zeros: bool | None = None,
    ) -> None:
        if engine not in ENGINES:
            raise SettingError(f"Unknown engine {engine!r}. Choose from {', '.join(ENGINES)}.")
        if threads < 1:
            raise SettingError(f"threads is {threads}. Give 1 or more.")
        if library is not None or skip_zeros is not None:
            if engine not in ("auto", "event"):
                raise SettingError(
                    f"A library and skip_zeros are for the event engine, not {engine}. Drop one."
                )
            if library is not None and skip_zeros is not None:
                raise SettingError("A library is already compiled. Leave out skip_zeros.")
            engine = "event"
        model = read_model(path)
        self.path, self.info = model.path, model.info
        self._options = engine, threads
        self._event_options: dict[str, Any] = {
            "library": library and Path(library).resolve(),
            "skip_zeros": skip_zeros,
        }
        self._row_shape = None if self.info.image_side else (self.info.n_features,)
        self._content = model.content if self.info.has_uncertainty else None

        names = [engine]
        if engine == "auto":
            # A backbone takes a thousand times as long as the head, on either engine.
            names = ["onnx"] if self.info.image_side else cpu_engines(self.info) or ["onnx"]
        try:
            self._engines = {
                name: open_engine(name, model, threads, library, skip_zeros) for name in names
            }
            self.verify()
        except loading_errors() as error:
            raise damaged(path, "it cannot run its own check rows") from error
        batch = np.resize(self.info.check_rows, (_BATCH_ROWS, *self.info.check_rows.shape[1:]))
        self._chosen = fastest(self._engines, batch[:1]), fastest(self._engines, batch)
        self._engines = {name: self._engines[name] for name in self._chosen}
        self._for_few, self._for_many = (self._engines[name] for name in self._chosen)
        # A call through Python takes as long as a small model, so plain rows go to the kernel.
        is_plain = threads == 1 and type(self).predict is Predictor.predict
        if is_plain and self._for_few is self._for_many and isinstance(self._for_few, EventEngine):
            vars(self)["predict"] = self._for_few.entry(self.predict)

    def __reduce__(self) -> tuple[Any, ...]:
        """Let a process pool open the file again; engines hold native resources."""
        return partial(type(self), **self._event_options), (self.path.resolve(), *self._options)

    def predict(self, X: Any) -> np.ndarray:
        """Return float32 distributions, (n, L), for unscaled features, (n, P).

        A data frame's columns are matched by name. A wrong width, infinity, an unknown category
        and NaN in a feature that had no gaps in training are refused.
        An image model takes uint8 RGB pixels of any size, (h, w, 3) or (n, h, w, 3).
        """
        if type(X) is np.ndarray and X.shape[1:] == self._row_shape and X.dtype.kind == "f":
            rows = np.ascontiguousarray(X) if X.dtype is _FLOAT32 else _narrowed(X)
        else:
            rows = self._checked(X)
        n_rows = len(rows)
        if not n_rows:
            return np.empty((0, self.info.n_labels), np.float32)
        try:
            return (self._for_few if n_rows < _MANY_ROWS else self._for_many)(rows)
        except FloatingPointError:
            pass
        # Engines only notice a bad value; finding its row and column can take its time.
        self._checked(X)
        raise FloatingPointError("The features changed during the call.")

    def uncertainty(self, X: Any) -> np.ndarray:
        """Return the standard deviation of each true degree about the predicted one, (n, L).

        Without `info.has_interval` it is the spread in the label distribution matrix instead.
        """
        return self.spread(X)[0]

    def interval(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return the low and high ends, each (n, L), of each label's 90% interval."""
        if self.info.has_uncertainty and not self.info.has_interval:
            raise SettingError(
                f"{self.path} has no interval, since its network was never calibrated. "
                "Train it again, with 100 rows or more, and export it with --uncertainty."
            )
        _, low, high = self.spread(X)
        return low, high

    def spread(self, X: Any) -> list[np.ndarray]:
        """Return `uncertainty` and, where the file has them, the ends of `interval`, in one run."""
        engine, rows = self._spread_engine, self._checked(X)
        n_tables = len(self.info.spread_outputs)
        if not len(rows):
            return [self.predict(rows)] * n_tables
        return np.hsplit(engine(rows), n_tables)

    def engine_for(self, n_rows: int) -> str:
        """Name the engine that answers a call with `n_rows` rows."""
        return self._chosen[n_rows >= _MANY_ROWS]

    def verify(self) -> None:
        """Run the file's check rows, and refuse answers other than the exporting host's."""
        info = self.info
        for name, engine in self._engines.items():
            found = engine(info.check_rows)
            if found.shape != info.check_outputs.shape:
                raise damaged(self.path, "its graph and its label names disagree")
            gap = np.abs(found - info.check_outputs).max()
            if not gap <= info.tolerance:
                raise FormatError(
                    f"{self.path} fails its check rows on the {name} engine: a degree is off by "
                    f"{gap:.2g}. Copy or export the file again, or try another engine."
                )

    def _checked(self, X: Any) -> np.ndarray:
        if self.info.image_side:
            return check_pixels(X)
        return model_features(X, self.info.schema, self.info.n_features)

    @cached_property
    def _spread_engine(self) -> Engine:
        if self._content is None:
            raise SettingError(
                f"{self.path} has no uncertainty output. Export it again with --uncertainty."
            )
        threads, outputs = self._options[1], self.info.spread_outputs
        return OnnxEngine(self._content, self.info, threads, outputs=outputs)
