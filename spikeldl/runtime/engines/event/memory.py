"""Where things lie: in the block of constants, and in the caller's scratch."""

import numpy as np

from spikeldl.runtime.engines.event.instructions import Instructions


def rounded_up(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple


def padded(array: np.ndarray, *sizes: int) -> np.ndarray:
    """Pad the last axes with zeros to `sizes`."""
    result = np.zeros((*array.shape[: -len(sizes)], *sizes), array.dtype)
    result[tuple(map(slice, array.shape))] = array
    return result


class Memory:
    """Hands out offsets, each aligned to a register."""

    def __init__(self, instructions: Instructions) -> None:
        self.alignment = 4 * instructions.lanes
        self.constants = bytearray()
        self.scratch_bytes = 0

    def place(self, *arrays: np.ndarray) -> int:
        """Append `arrays` to the constants, end to end, and return where they start."""
        self.constants += bytes(-len(self.constants) % self.alignment)
        start = len(self.constants)
        for array in arrays:
            self.constants += array.tobytes()
        return start

    def reserve(self, n_bytes: int) -> int:
        start = self.scratch_bytes
        self.scratch_bytes += rounded_up(n_bytes, self.alignment)
        return start
