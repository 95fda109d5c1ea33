"""The shapes of network among which `auto` searches, cheapest first."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Shape:
    width: int
    depth: int
    projection: int = 0  # How many numbers the inputs are projected to before the trunk, if any.
    key_width: int = 0
    graph: str = "none"

    def n_weights(self, n_inputs: float) -> float:
        """Return how many weights of the trunk a row with `n_inputs` non-zero inputs reads."""
        first = n_inputs * self.width
        if self.projection:
            first = (n_inputs + self.width) * self.projection
        return first + (self.depth - 1) * self.width**2


# Each costs about 1.4 times the one before. Deep and narrow learnt most for its weights.
LADDER = tuple(
    Shape(width, depth, projection)
    for projection, depth, width in (
        (8, 2, 16),
        (8, 2, 32),
        (16, 2, 32),
        (16, 4, 32),
        (16, 4, 48),
        (16, 4, 64),
        (32, 4, 64),
        (32, 6, 64),
        (48, 6, 80),
        (48, 6, 96),
        (64, 6, 128),
        (64, 6, 160),
        (96, 6, 192),
    )
)


def projected_if_cheaper(shape: Shape, n_inputs: float) -> Shape:
    """Return `shape`, without its projection unless that makes the first layer clearly cheaper."""
    pays = (n_inputs + shape.width) * shape.projection < 0.85 * n_inputs * shape.width
    return shape if pays else replace(shape, projection=0)
