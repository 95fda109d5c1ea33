"""One progress bar for a whole fit."""

import logging

from tqdm import tqdm

logger = logging.getLogger(__name__)

_LAYOUT = "{percentage:3.0f}%|{bar:20}| {elapsed} {desc}"


class Progress:
    """A bar, if `shown` on a terminal. Otherwise it logs each stage, unless `shown` is None."""

    def __init__(self, shown: bool | None = False) -> None:
        self._level = logging.DEBUG if shown is None else logging.INFO
        hidden = None if shown else True
        self._bar = tqdm(total=1.0, leave=False, disable=hidden, bar_format=_LAYOUT, miniters=0)
        self._end, self._pace = 0.0, 0.0

    def begin(self, title: str, end: float, n_trainings: float = 1) -> None:
        """Start a stage that takes the fit to the share `end`, in about so many trainings."""
        if self._bar.disable:
            logger.log(self._level, "%s.", title)
            return
        self._bar.n = self._end
        self._end, self._pace = end, (end - self._end) / n_trainings
        self._bar.set_description_str(title)

    def advance(self, share: float) -> None:
        """Note that `share` of one training is done."""
        if not self._bar.disable:
            self._bar.update(max(0, min(share * self._pace, self._end - self._bar.n)))

    def close(self) -> None:
        self._bar.close()
