"""CSV and its kin, read in bounded blocks and as soon as the lines arrive."""

import codecs
import csv
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, groupby

import numpy as np

from spikeldl.data.readers.cells import SWAP_MARKS, is_number
from spikeldl.data.readers.layout import find_separator, split_lines
from spikeldl.data.readers.records import Record, RecordTable
from spikeldl.data.readers.table import MAX_COLUMNS, Block, FileOptions
from spikeldl.errors import DataError, SettingError
from spikeldl.limits import check_limit

MAX_LINE = 64 * MAX_COLUMNS
_BYTES_AT_ONCE = 2**18
_FIRST_LINES = 100
_LONG_NUMBER = re.compile(r"\d{15}")


class DelimitedTable(RecordTable):
    def __init__(
        self, stream: io.BufferedReader, source: str, options: FileOptions, hints: Sequence[str]
    ) -> None:
        self._stream = stream
        self._chunks = _line_chunks(stream, source, options.encoding)
        self._head: list[str] = []
        first: list[Record] = []
        for lines in self._chunks:
            self._head += lines
            self._separator = find_separator(self._head[:_FIRST_LINES])
            reader = split_lines(self._head[:_FIRST_LINES], self._separator)
            first = []
            with suppress(csv.Error):  # Reported with its row once the rows are read.
                first.extend((reader.line_num, row) for row in reader)
            # A live stream waits for its first answer, so one row with a number must do.
            has_number = any(is_number(cell) for _, row in first for cell in row)
            enough = len(first) > 2 or not stream.seekable()
            full = len(self._head) >= _FIRST_LINES or sum(map(len, self._head)) > 2 * MAX_LINE
            if full or (has_number and enough):
                break
        super().__init__(source, first, options, hints)
        # Semicolons go with decimal commas, where 1.234 is over a thousand.
        self._trust_points = self._separator != ";"

    def count_rows(self) -> int:
        n_lines = len(self._head) - self._rows_above
        if self._stream.seekable():
            position = self._stream.tell()
            for chunk in iter(partial(self._stream.read, _BYTES_AT_ONCE), b""):
                n_lines += chunk.count(b"\n")
            self._stream.seek(position)
        return n_lines

    def blocks(self, numeric: Sequence[int], text: Sequence[int] = ()) -> Iterator[Block]:
        quick = _QuickReader(self.width, numeric, text)
        suits_quick = bool(numeric) and not set(numeric) & set(text)
        first_row = self._rows_above + 1
        for lines in chain([self._head[self._rows_above :]], self._chunks):
            block = self._quick_block(lines, first_row, quick) if suits_quick else None
            block = block or self._block(self._records(lines, first_row), numeric, text)
            first_row += len(lines)
            if block:
                yield block
        self._report_blanks()

    def _quick_block(self, lines: list[str], first_row: int, quick: "_QuickReader") -> Block | None:
        """Read regular lines in numpy's C parser. Anything unusual is left to `_block`."""
        if not lines or not lines[0].strip() or lines[-1].count('"') % 2:
            return None
        content, separator = "\n".join(lines), self._separator
        doubtful = self._decimal is None and not self._trust_points and "." in content
        if doubtful or ('"' in content and f'{separator} "' in content):
            return None
        swap = self._decimal == ","
        if swap:
            content, separator = content.translate(SWAP_MARKS), separator.translate(SWAP_MARKS)
        try:
            numbers, texts = quick.read(content, separator)
        except ValueError:
            return None
        if len(numbers) != len(lines):
            return None
        if swap:
            texts = ["\0".join(cells).translate(SWAP_MARKS).split("\0") for cells in texts]
        elif self._decimal is None and (numbers != np.rint(numbers)).any():
            self._decimal = "."
        return Block(first_row + np.arange(len(lines)), numbers, texts)

    def _records(self, lines: list[str], first_row: int) -> list[Record]:
        """Split `lines`, and extend them while a quoted cell runs on past their end."""

        def continuation() -> Iterator[str]:
            for more in self._chunks:
                lines.extend(more)
                yield from more

        reader = split_lines(chain(lines[:], continuation()), self._separator, strict=True)
        records = []
        while (index := reader.line_num) < len(lines):
            try:
                records.append((first_row + index, next(reader)))
            except csv.Error as error:
                raise DataError(
                    f"{self.source}, row {first_row + index}: a quotation mark is not closed, or "
                    f"a cell is far too long ({error}). Correct that row."
                ) from error
        return records


class _QuickReader:
    """One `numpy.loadtxt` call that also checks the width of every row."""

    def __init__(self, width: int, numeric: Sequence[int], text: Sequence[int]) -> None:
        kinds = dict.fromkeys(range(width), "U1") | dict.fromkeys(numeric, "f8")
        kinds |= dict.fromkeys(text, "O")
        runs = [(kind, len(list(run))) for kind, run in groupby(kinds.values())]
        self._dtype = np.dtype([("", kind, (length,)) for kind, length in runs])
        self._whole = np.dtype([("", kind.replace("f", "i"), (length,)) for kind, length in runs])
        self._kinds = [kind for kind, _ in runs]
        self._order = {"f8": np.argsort(np.argsort(numeric)), "O": np.argsort(np.argsort(text))}

    def read(self, content: str, separator: str) -> tuple[np.ndarray, list[list[str]]]:
        if "O" not in self._kinds and _LONG_NUMBER.search(content, 0, 1000):
            content = _shorten_numbers(content)
        lines = content.split("\n")
        delimiter = None if separator == " " else separator
        # Whole numbers parse faster as such. The letters are those of 1e-3, nan and inf.
        dtype = self._dtype if any(mark in content for mark in ".eEnN") else self._whole
        rows = np.loadtxt(lines, dtype, None, delimiter, ndmin=1, quotechar='"')
        texts = self._gather(rows, "O").T.tolist() if "O" in self._kinds else []
        numbers = self._gather(rows, "f8").astype(np.float64, copy=False)
        return numbers, [[cell.strip() for cell in cells] for cells in texts]

    def _gather(self, rows: np.ndarray, wanted: str) -> np.ndarray:
        runs = [rows[f"f{at}"] for at, kind in enumerate(self._kinds) if kind == wanted]
        return (np.hstack(runs) if runs[1:] else runs[0]).take(self._order[wanted], axis=1)


def _shorten_numbers(content: str) -> str:
    """Write zeros after the 14th digit of numbers, which Python then parses much faster."""
    codes = np.frombuffer(bytearray(content.encode()), np.uint8)
    in_run = codes - np.uint8(ord("0")) < 10
    for reach in (1, 2, 4, 7):
        in_run = in_run[:-reach] & in_run[reach:]
    surplus = in_run & (codes[:-14] != ord("0"))
    codes[14:] -= (codes[14:] - np.uint8(ord("0"))) * surplus
    return codes.tobytes().decode()


def _line_chunks(stream: io.BufferedReader, source: str, encoding: str) -> Iterator[list[str]]:
    """Yield the whole lines that have arrived, without waiting for more."""
    try:
        "".encode(encoding)
    except LookupError as error:
        raise SettingError(f"Unknown encoding {encoding!r}. Try cp1252 or utf-16.") from error
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(), translate=True)
    rest, more = "", True
    while more:
        data = stream.read1(_BYTES_AT_ONCE)
        more = bool(data)
        try:
            content = rest + decoder.decode(data, final=not more)
        except UnicodeError:
            content = "\0"
        if "\0" in content:
            raise DataError(
                f"{source} is not {encoding} text. Save it as CSV in UTF-8, or name its encoding, "
                "such as --encoding cp1252 (Excel's CSV) or --encoding utf-16 (Unicode Text)."
            )
        lines = content.removeprefix("\ufeff").split("\n")
        rest = lines.pop() if more or not lines[-1] else ""
        check_limit(f"A line of {source}", len(rest), MAX_LINE, "characters")
        if lines:
            yield lines
