"""Results as a terminal table, Markdown, LaTeX, CSV or JSON. Names stay text in each."""

import io
import json
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import asdict
from statistics import fmean

from tabulate import tabulate

from spikeldl.benchmarks.accuracy.summary import SIGNIFICANCE, Result, Statistic
from spikeldl.benchmarks.markup import escape_latex, escape_markdown, one_line
from spikeldl.data import write_table
from spikeldl.metrics import HIGHER_IS_BETTER, METRICS

SUFFIXES = {".txt": "text", ".md": "markdown", ".tex": "latex", ".csv": "csv", ".json": "json"}

# A terminal is too narrow for all ten.
_BRIEF = ("kl", "chebyshev", "cosine", "spearman")
_MARKS = {"better": " +", "worse": " -", None: ""}
_LEGEND = (
    "Mean ± std over folds (rank). A + or - means better or worse than the method under "
    f"'against', by a paired t-test at {SIGNIFICANCE}."
)


def render(results: Sequence[Result], form: str, metrics: Sequence[str] | None = None) -> str:
    """Return `results` in one of the forms of `SUFFIXES`. JSON always holds every metric."""
    if form == "json":
        return json.dumps({"results": [asdict(result) for result in results]}, indent=1) + "\n"
    present = list(dict.fromkeys(name for result in results for name in result.metrics))
    brief = [*_BRIEF, *(name for name in present if name not in METRICS)]
    names = [n for n in metrics or (brief if form == "text" else present) if n in present]
    if form == "csv":
        return _csv(results, names)
    style, escape, comment = _STYLES[form]
    tables = [_scores(results, names)]
    if len({r.data for r in results}) > 1 and len({r.method for r in results}) > 1:
        tables.append(_mean_ranks(results, names))
    blocks = []
    for table in tables:
        header, *rows = [[escape(cell) for cell in row] for row in table]
        blocks.append(tabulate(rows, header, style, disable_numparse=True))
    if any(result.against for result in results):
        blocks.append(comment + _LEGEND)
    return "\n\n".join(blocks) + "\n"


def _scores(results: Sequence[Result], names: Sequence[str]) -> list[list[str]]:
    compared = any(result.against for result in results)
    arrows = [f"{name} {'↑' if name in HIGHER_IS_BETTER else '↓'}" for name in names]
    table = [["data", "method", *arrows, "fit CPU s", "against"]]
    for result in results:
        cells = [_cell(result.metrics.get(name), compared) for name in names]
        seconds = f"{result.fit_cpu_s:.2f}"
        table.append([result.data, result.method, *cells, seconds, result.against or ""])
    return table if compared else [row[:-1] for row in table]


def _cell(statistic: Statistic | None, compared: bool) -> str:
    if statistic is None or statistic.mean is None:
        return ""
    spread = f" ± {statistic.std:.4f}" if len(statistic.folds) > 1 else ""
    standing = f" ({statistic.rank}){_MARKS[statistic.verdict]}" if compared else ""
    return f"{statistic.mean:.4f}{spread}{standing}"


def _mean_ranks(results: Sequence[Result], names: Sequence[str]) -> list[list[str]]:
    ranks: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for result in results:
        for name, statistic in result.metrics.items():
            ranks[result.method][name] += [statistic.rank] if statistic.rank else []
    rows = [
        [method, *(f"{fmean(own[name]):.2f}" if own[name] else "" for name in names)]
        for method, own in ranks.items()
    ]
    return [["mean rank", *names], *rows]


def _csv(results: Sequence[Result], names: Sequence[str]) -> str:
    parts = ("mean", "std", "rank", "p")
    header = ["data", "method", "against", "fit_cpu_s", *(f"{n}_{p}" for n in names for p in parts)]
    rows = [
        [r.data, r.method, r.against, r.fit_cpu_s]
        + [getattr(r.metrics.get(name), part, None) for name in names for part in parts]
        for r in results
    ]
    stream = io.StringIO()
    write_table(stream, header, rows)
    return stream.getvalue()


# form: (tabulate's style, how to escape a cell, how to start the legend)
_STYLES: dict[str, tuple[str, Callable[[str], str], str]] = {
    "text": ("simple", one_line, ""),
    "markdown": ("github", escape_markdown, ""),
    "latex": ("latex_raw", escape_latex, "% "),
}
