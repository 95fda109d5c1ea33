"""Choose the report's format by its file name, and write it."""

import os
from collections.abc import Sequence
from pathlib import Path

import jinja2

from spikeldl.benchmarks.report.chapters import chapters
from spikeldl.benchmarks.report.latex import render_latex
from spikeldl.benchmarks.report.markdown import render_markdown
from spikeldl.benchmarks.report.spreadsheet import render_csv
from spikeldl.benchmarks.results import read_result
from spikeldl.benchmarks.summary import Summary
from spikeldl.data.writing import check_output
from spikeldl.errors import SettingError
from spikeldl.formats import PathLike, write_bytes

TITLE = "Spiking model against MLP"
# Every report of one format begins alike for at least this many bytes.
_OWN_BEGINNING = {".html": 50, ".md": 30, ".tex": 30, ".csv": 50}
RATES = (1.0, 100.0, 10_000.0)
_MOST_RATES, _MOST_ROWS_PER_S = 8, 1e9


def write_report(
    results: Sequence[PathLike],
    out: PathLike,
    *,
    rates: Sequence[float] = RATES,
    force: bool = False,
) -> None:
    """Report on the files `results`, as `out`'s ending says: .html, .md, .tex or .csv.

    `rates` are the rows a second for which a day's energy is projected. An earlier report is
    replaced, since it can be made again. Any other file needs `force`.
    """
    out, results = Path(out), [results] if isinstance(results, str | os.PathLike) else results
    if (suffix := out.suffix.lower()) not in _OWN_BEGINNING:
        raise SettingError(f"{out} names no format of report. End it in .html, .md, .tex or .csv.")
    if not results:
        raise SettingError("Give at least one result, as `spikeldl bench` writes it.")
    if not 0 < len(rates) <= _MOST_RATES or not all(0 < r <= _MOST_ROWS_PER_S for r in rates):
        raise SettingError(f"Give 1 to {_MOST_RATES} rates in rows a second, as in --rate 0.1,50.")
    summaries = [Summary(each) for path in results for each in read_result(path)]
    if suffix == ".csv":
        text = render_csv(summaries, rates)
    elif suffix == ".md":
        text = render_markdown(TITLE, chapters(summaries, rates))
    elif suffix == ".tex":
        text = render_latex(TITLE, chapters(summaries, rates))
    else:
        text = (
            _templates()
            .get_template("page.html")
            .render(title=TITLE, chapters=chapters(summaries, rates))
        )
    content = text.encode(errors="replace")  # A folder's name need not be Unicode.
    check_output(out, results, force or _begins_with(out, content[: _OWN_BEGINNING[suffix]]))
    write_bytes(out, content)


def _begins_with(path: Path, beginning: bytes) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(beginning)) == beginning


def _templates() -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
