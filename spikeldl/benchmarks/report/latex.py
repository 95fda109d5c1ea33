"""The report's tables as LaTeX, to be `\\input`. They need the booktabs and graphicx packages."""

from collections.abc import Iterable, Iterator, Sequence

from spikeldl.benchmarks.markup import escape_latex
from spikeldl.benchmarks.report.blocks import Block, Cell, Chapter, Points, ReportTable, Text


def render_latex(title: str, chapters: Sequence[Chapter]) -> str:
    lines = [f"% {title}. It needs \\usepackage{{booktabs, graphicx}}."]
    for chapter in chapters:
        for section in chapter.sections:
            # A table is quoted apart from its page, so its caption holds what qualifies it.
            caption = [f"{each}." for each in (chapter.title, section.title) if each]
            caption += _sentences(section.blocks)
            for block in section.blocks:
                if isinstance(block, ReportTable) and block.style != "facts":
                    lines += ["", *_table(block, " ".join(caption))]
    return "\n".join(lines) + "\n"


def _sentences(blocks: Sequence[Block]) -> Iterator[str]:
    for block in blocks:
        if isinstance(block, Text):
            yield block.text
        elif isinstance(block, Points) and block.style == "caution":
            yield from block.items


def _table(table: ReportTable, caption: str) -> Iterator[str]:
    yield r"\begin{table}[htbp]\centering"
    yield rf"\caption{{{escape_latex(caption)}}}"
    yield r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"
    yield rf"\begin{{tabular}}{{l{'r' * (len(table.header) - 1)}}}"
    yield r"\toprule"
    yield _row(map(escape_latex, table.header))
    yield r"\midrule"
    yield from (_row(map(_cell, row)) for row in table.cells)
    yield from (r"\bottomrule", r"\end{tabular}}", r"\end{table}")


def _row(cells: Iterable[str]) -> str:
    return " & ".join(cells) + r" \\"


def _cell(cell: Cell) -> str:
    detail = rf" {{\scriptsize ({escape_latex(cell.detail)})}}" if cell.detail else ""
    return escape_latex(cell.text) + detail
