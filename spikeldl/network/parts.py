"""A trained, folded model as frozen arrays. Shapes are checked once, on construction."""

from dataclasses import dataclass, field

import numpy as np

from spikeldl.errors import FormatError
from spikeldl.limits import (
    MAX_DEPTH,
    MAX_FEATURES,
    MAX_INPUTS,
    MAX_LABELS,
    MAX_STEPS,
    MAX_WIDTH,
    check_limit,
)
from spikeldl.schema import Schema

# Features become levels from 0 to here. With 7 bits, no CPU's byte dot product saturates.
TOP_LEVEL = 127
# A projection's output is a level too, which stands for zero here.
PROJECTED_MEAN = 64
# Added to every label by Lnf, which as printed gives the smallest label exactly zero.
LNF_FLOOR = 1e-2
# Scaled features stop here before they are bent, so that the quotient cannot overflow.
BEND_LIMIT = 1e9
# Added to both sides of a degree's odds, which keeps their logarithm finite.
ODDS_FLOOR = 1e-3

OUTPUTS = ("softmax", "lnf")


def require(condition: object, problem: str) -> None:
    """Refuse a network that contradicts itself."""
    if not condition:
        raise FormatError(f"The network is not valid: {problem}. Train or export it again.")


def _hold(owner: object, name: str, *shape: int) -> None:
    """Store the field `name` as finite float32 of the given shape."""
    array = np.ascontiguousarray(getattr(owner, name), dtype=np.float32)
    require(array.shape == shape, f"{name} has shape {array.shape}, not {shape}")
    require(np.isfinite(array).all(), f"{name} holds NaN or infinity")
    object.__setattr__(owner, name, array)


@dataclass(frozen=True, eq=False)
class Affine:
    weight: np.ndarray  # (n_out, n_in)
    bias: np.ndarray  # (n_out,)

    def __post_init__(self) -> None:
        require(np.ndim(self.weight) == 2 and np.size(self.weight), "a weight is not a matrix")
        _hold(self, "weight", *np.shape(self.weight))
        _hold(self, "bias", self.n_out)

    @property
    def n_in(self) -> int:
        return self.weight.shape[1]

    @property
    def n_out(self) -> int:
        return self.weight.shape[0]


@dataclass(frozen=True, eq=False)
class Encoding:
    """Maps P raw features to I ≥ P inputs, each a level in [0, TOP_LEVEL]. Fields are (I,).

    Input i reads the feature x = `source[i]`. The first P read one feature each, in order; the
    rest give a feature further inputs, for a tail, a cluster, a category or a gap. With
    t = (x − centre)·scale, the level is clip(t / (1 + bend·|t|) + zero, 0, TOP_LEVEL), or `gap`
    where x is NaN. `bend` compresses heavy tails. Integer networks round the level. The first
    layer sees level − `mean`. Inference is fastest where `bend` and `zero` are 0 throughout.
    """

    centre: np.ndarray
    scale: np.ndarray
    bend: np.ndarray
    zero: np.ndarray
    mean: np.ndarray
    source: np.ndarray = field(default_factory=lambda: np.empty(0))  # Empty: one input a feature.
    gap: np.ndarray = field(default_factory=lambda: np.empty(0))  # Empty: all 0.

    def __post_init__(self) -> None:
        size = np.size(self.centre)
        if not np.size(self.gap):
            object.__setattr__(self, "gap", np.zeros(size))
        for name in ("centre", "scale", "bend", "zero", "mean", "gap"):
            _hold(self, name, size)
        source = np.asarray(self.source if np.size(self.source) else np.arange(size))
        require(source.shape == (size,) and source.dtype.kind == "i", "source lists no features")
        require(size and 0 <= source.min() <= source.max() < size, "an input reads no feature")
        object.__setattr__(self, "source", source.astype(np.int32))
        own = np.arange(self.n_features)
        require(np.array_equal(source[: len(own)], own), "a feature has no input of its own")
        require((self.bend >= 0).all(), "bend is negative")
        require((self.gap == np.rint(self.gap).clip(0, TOP_LEVEL)).all(), "gap holds no level")

    @property
    def n_features(self) -> int:
        return int(self.source.max()) + 1

    @property
    def n_inputs(self) -> int:
        return self.source.size

    @property
    def is_linear(self) -> bool:
        return not (self.bend.any() or self.zero.any())


@dataclass(frozen=True, eq=False)
class Layer:
    """One trunk layer: current = affine(previous layer) + shortcut · (the layer before that).

    An ANN applies ReLU to the current. In a spiking network the threshold is 1 and a layer's
    output is its firing rate, in [0, 1].
    """

    affine: Affine
    shortcut: np.ndarray | None = None  # (n_out,)
    ceiling: float = 1.0  # Largest output to represent when an ANN is exported as int8.

    def __post_init__(self) -> None:
        if self.shortcut is not None:
            _hold(self, "shortcut", self.affine.n_out)
        require(0 < self.ceiling < np.inf, "a layer's ceiling is not a positive number")


@dataclass(frozen=True, eq=False)
class Head:
    """The lookup and self-attention, with all their constant products folded into `readout`.

    Reshaped to (2·key_width + 2, L), the readout's output holds the queries (already divided
    by √key_width), the keys, one value per label and one direct term per label. Label l scores
    direct[l] + Σ_k softmax_k(query[l]·key[k])·value[k]. With `key_width` 0 there is no attention
    and the readout gives the L scores itself. `output` turns scores into a distribution.
    """

    readout: Affine
    key_width: int
    output: str = "softmax"
    matrix: Affine | None = None  # The label distribution matrix, as (L, n_points) row by row.

    def __post_init__(self) -> None:
        require(self.output in OUTPUTS, f"the output is {self.output!r}, not one of {OUTPUTS}")
        require(isinstance(self.key_width, int) and self.key_width >= 0, "key_width is no count")
        require(self.readout.n_out % head_rows(self.key_width) == 0, "the head is ragged")
        if self.matrix is not None:
            require(self.matrix.n_in == self.readout.n_in, "the matrix has another input")
            require(self.matrix.n_out % self.n_labels == 0, "the matrix is ragged")

    @property
    def n_labels(self) -> int:
        return self.readout.n_out // head_rows(self.key_width)


def head_rows(key_width: int) -> int:
    """Return how many numbers the readout gives for each label."""
    return 2 * key_width + 2 if key_width else 1


@dataclass(frozen=True, eq=False)
class Uncertainty:
    """How far a true degree lies from the predicted degree q, as calibrated on held-out rows.

    It gives three sizes: the standard deviation about q, and how far the 90% interval reaches
    below and above q. Their logarithms are the label's `offsets` plus `curves`, which run straight
    between `knots` on the log-odds of q, and level beyond them.
    """

    knots: np.ndarray  # (K,)
    curves: np.ndarray  # (K, 3)
    offsets: np.ndarray  # (L, 3)

    def __post_init__(self) -> None:
        _hold(self, "knots", np.size(self.knots))
        _hold(self, "curves", len(self.knots), 3)
        _hold(self, "offsets", np.size(self.offsets) // 3, 3)
        require(len(self.knots) > 1 and (np.diff(self.knots) > 0).all(), "knots do not rise")


@dataclass(frozen=True, eq=False)
class Network:
    """A folded model: spiking over `n_steps` steps, or an ANN where that is None.

    Neurons start at half their threshold and reset by subtraction. A spiking network always runs
    with its weights on an 8-bit grid (see `integer`), whatever precision stores them.

    A `projection` maps the centred levels to fewer numbers before the trunk. These are clipped to
    the levels' range about `PROJECTED_MEAN`, and an integer network rounds them.
    """

    encoding: Encoding
    layers: tuple[Layer, ...]
    head: Head
    schema: Schema
    n_steps: int | None = None
    views: np.ndarray | None = None  # (n_steps, I) of 0 and 1: the inputs that each step sees.
    projection: Affine | None = None
    # On training rows, the share that is not zero of the inputs, and of each trunk layer's output.
    # It changes no answer: the compiler uses it to choose where skipping zeros pays.
    densities: tuple[float, ...] | None = None
    uncertainty: Uncertainty | None = None

    def __post_init__(self) -> None:
        require(self.layers, "it has no layers")
        check_limit("The network", len(self.layers), MAX_DEPTH, "layers")
        check_limit("The network", self.n_features, MAX_FEATURES, "features")
        check_limit("The network", self.n_labels, MAX_LABELS, "labels")
        check_limit("A layer", max(self.widths), MAX_WIDTH, "neurons")
        inputs = [layer.affine.n_in for layer in self.layers] + [self.head.readout.n_in]
        check_limit("The network", self.encoding.n_inputs, MAX_INPUTS, "inputs")
        outputs = [self.encoding.n_inputs, *self.widths]
        if self.projection is not None:
            check_limit("The projection", self.projection.n_out, MAX_WIDTH, "outputs")
            require(self.views is None, "it has both views and a projection")
            inputs.insert(0, self.projection.n_in)
            outputs.insert(1, self.projection.n_out)
        require(inputs == outputs, "its layers do not fit together")
        if self.densities is not None:
            object.__setattr__(self, "densities", tuple(map(float, self.densities)))
            require(len(self.densities) == len(self.layers) + 1, "densities do not match")
        require(self.schema.fits(self.n_features), "its schema describes other features")
        for index, layer in enumerate(self.layers):
            if layer.shortcut is not None:
                fits = index >= 2 and self.widths[index - 2] == self.widths[index]
                require(fits, f"layer {index} has a shortcut but no layer to take it from")
        require(len(self.schema.label_names) == self.n_labels, "label names do not match")
        if self.uncertainty is not None:
            require(len(self.uncertainty.offsets) == self.n_labels, "offsets do not match")
        if self.n_steps is not None:
            require(isinstance(self.n_steps, int) and self.n_steps >= 1, "n_steps is no count")
            check_limit("The network", self.n_steps, MAX_STEPS, "steps")
        if self.views is not None:
            _hold(self, "views", self.n_steps or 0, self.encoding.n_inputs)
            require(np.isin(self.views, (0, 1)).all(), "views are not masks of 0 and 1")

    @property
    def n_features(self) -> int:
        return self.encoding.n_features

    @property
    def n_labels(self) -> int:
        return self.head.n_labels

    @property
    def widths(self) -> list[int]:
        return [layer.affine.n_out for layer in self.layers]
