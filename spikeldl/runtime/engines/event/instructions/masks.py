"""List a signal's events from bit masks, on CPUs that can shuffle bytes."""

import numpy as np

from spikeldl.runtime.engines.event.instructions.portable import Events, Instructions
from spikeldl.runtime.engines.event.ir import I8, I64, Index, Value, Variable, vector

_BITS = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1, bitorder="little")
# For each byte, the places of its set bits; and then for each byte their number.
_TABLE = np.r_[np.argsort(1 - _BITS, kind="stable").ravel(), _BITS.sum(axis=1, dtype=int)]
_TABLE_TEXT = "".join(f"\\{byte:02x}" for byte in _TABLE)


class MaskedListing(Instructions):
    def masks(self, signal: Value, size: int) -> list[Value]:
        """Return, as a word for every eight of `size` inputs, which are not zero."""
        raise NotImplementedError

    def shuffle(self, eight: Value, places: Value) -> Value:
        """Return the given ones of eight bytes."""
        raise NotImplementedError

    def append_events(self, signal: Value, events: Events, end: Variable, is_rare: bool) -> None:
        code = signal.code
        for first, size in code.tiles(events.n_in, 32):
            if is_rare:
                words = (signal + first).load(vector(I64, size // 8))
                with code.when(code.intrinsic("vector.reduce.or", I64, words).differs(0)):
                    self._append_by_table(signal, events, end, first, size)
            else:
                self._append_by_table(signal, events, end, first, size)

    def _append_by_table(
        self, signal: Value, events: Events, end: Variable, first: Index, size: int
    ) -> None:
        code, eight = signal.code, vector(I8, 8)
        table = code.address("set_bits", f'constant [{len(_TABLE)} x i8] c"{_TABLE_TEXT}", align 8')
        for group, mask in enumerate(self.masks(signal + first, size)):
            places = (table + mask * 8).load(eight)
            counts = self.shuffle((signal + first + 8 * group).load(eight), places)
            events.put(end.value, counts, places, first + 8 * group)
            end.value += code.word((table + _BITS.size + mask).load(I8))
