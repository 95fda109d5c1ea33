"""What a report is made of. Every string is plain text, which each format escapes for itself."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

Tone = Literal["win", "loss", "tie", "quiet", "figure", ""]


@dataclass(frozen=True)
class Cell:
    text: str
    detail: str = ""
    tone: Tone = ""


Row = Sequence[Cell | str]


@dataclass(frozen=True)
class Text:
    text: str
    style: Literal["", "verdict", "note"] = ""


@dataclass(frozen=True)
class Points:
    title: str
    items: Sequence[str]
    style: Literal["", "loss", "caution"] = ""


@dataclass(frozen=True)
class ReportTable:
    header: Sequence[str]
    rows: Sequence[Row]
    style: Literal["figures", "scorecard", "facts"] = "figures"

    @property
    def cells(self) -> list[list[Cell]]:
        return [[c if isinstance(c, Cell) else Cell(c) for c in row] for row in self.rows]


@dataclass(frozen=True)
class Bar:
    """Lengths are percentages of the chart's width."""

    contender: str
    label: str
    text: str
    length: float
    solid: float  # The rest of the bar is pale.
    whisker: tuple[float, float] | None


@dataclass(frozen=True)
class Bars:
    panels: dict[str, list[Bar]]
    caption: str


@dataclass(frozen=True)
class Mark:
    """A dot at (x, y), or a band from x to `end`. All are percentages of the plot, y from below."""

    contender: str
    label: str
    x: float
    y: float = 0
    end: float = 0
    detail: str = ""
    chosen: bool = False


@dataclass(frozen=True)
class Plot:
    caption: str
    x_title: str
    y_title: str
    x_ticks: dict[float, str]
    y_ticks: dict[float, str]
    line: Sequence[tuple[float, float]] = ()
    bands: Sequence[Mark] = ()
    dots: Sequence[Mark] = ()

    @property
    def legend(self) -> dict[str, str]:
        return {mark.contender: mark.label for mark in (*self.dots, *self.bands)}


Block = Text | Points | ReportTable | Bars | Plot


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]
    folded: bool = False  # Closed until the reader opens it.


@dataclass(frozen=True)
class Chapter:
    title: str
    subtitle: str
    sections: Sequence[Section]
