"""The shapes that one fit may try."""

from dataclasses import replace

import torch

from spikeldl.errors import SettingError
from spikeldl.network import Network
from spikeldl.network.integer import to_integers
from spikeldl.train.fit.trainer import Trainer
from spikeldl.train.shapes import LADDER, Shape, projected_if_cheaper

# The share of neurons that fire in a trained SNN, at least and at most. It decides the code.
_FIRING_SHARES = (0.05, 1.0)


def candidate_shapes(trainer: Trainer) -> list[Shape]:
    """Return the recipe's shapes, fitted to the inputs and to the cap on the size."""
    recipe = trainer.recipe
    shapes = [_fitted(trainer, shape) for shape in recipe.shapes]
    if recipe.max_kb is None:
        return list(dict.fromkeys(shapes))
    fitting = []
    for shape, original in zip(shapes, recipe.shapes, strict=True):
        # On sparse inputs a projection saves no reads, but it does save room.
        sizes = {each: _size_kb(trainer, each) for each in dict.fromkeys([shape, original])}
        if min(sizes.values()) > recipe.max_kb:
            break
        fitting.append(next(each for each, size in sizes.items() if size <= recipe.max_kb))
    if not fitting:
        raise SettingError(
            f"The smallest model for these {trainer.sample.shape[1]:,} features takes "
            f"{min(sizes.values()):.1f} kB, but max_kb is {recipe.max_kb:g}. Allow more, or use "
            "fewer features."
        )
    return list(dict.fromkeys(fitting))


def smaller_shapes(trainer: Trainer, own: Shape) -> list[Shape]:
    """Return the plain shapes of the ladder that cost less than `own`, for the SNN's rival."""
    n_inputs, ladder = trainer.rows.n_active_inputs, (_fitted(trainer, each) for each in LADDER)
    smaller = (each for each in ladder if each.n_weights(n_inputs) < own.n_weights(n_inputs))
    return list(dict.fromkeys(smaller))


def fits(trainer: Trainer, shape: Shape) -> bool:
    """Return whether a model of this shape stays under the cap on the size."""
    return trainer.recipe.max_kb is None or _size_kb(trainer, shape) <= trainer.recipe.max_kb


def compiled_kb(network: Network) -> float:
    """Return the flash memory that `network` takes on a Cortex-M4, code included."""
    from spikeldl.runtime.engines.event.compiler import compiled_bytes

    return compiled_bytes(to_integers(network)) / 1_000


def _fitted(trainer: Trainer, shape: Shape) -> Shape:
    if shape in trainer.recipe.shapes and trainer.recipe.is_projection_fixed:
        return shape
    if trainer.recipe.views:
        return replace(shape, projection=0)
    return projected_if_cheaper(shape, trainer.rows.n_active_inputs)


def _size_kb(trainer: Trainer, shape: Shape) -> float:
    rows, n_steps = trainer.rows, trainer.recipe.steps[-1]
    with torch.random.fork_rng(devices=[]):
        ann = trainer.new_model(shape).fold(rows.schema, torch.from_numpy(rows.levels))
    snn, first = trainer.convert(ann, n_steps), trainer.rows.n_active_inputs / rows.levels.shape[1]
    densities = ((first, *[share] * shape.depth) for share in _FIRING_SHARES)
    return max(compiled_kb(replace(snn, densities=each)) for each in densities)
