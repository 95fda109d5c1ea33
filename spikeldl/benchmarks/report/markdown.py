"""The report as Markdown. Its tables hold the figures that the HTML also draws."""

from collections.abc import Iterator, Sequence

from spikeldl.benchmarks.markup import escape_markdown as escape
from spikeldl.benchmarks.markup import markdown_row
from spikeldl.benchmarks.report.blocks import Block, Cell, Chapter, Points, ReportTable, Text


def render_markdown(title: str, chapters: Sequence[Chapter]) -> str:
    parts = [f"# {title}"]
    for chapter in chapters:
        parts += [f"## {escape(chapter.title)}", escape(chapter.subtitle)]
        for section in chapter.sections:
            parts.append(section.title and f"### {escape(section.title)}")
            for block in section.blocks:
                parts += _paragraphs(block)
    return "\n\n".join(filter(None, parts)) + "\n"


def _paragraphs(block: Block) -> Iterator[str]:
    if isinstance(block, Text):
        yield f"**{escape(block.text)}**" if block.style == "verdict" else escape(block.text)
    elif isinstance(block, Points):
        yield block.title and f"**{escape(block.title)}**"
        yield "\n".join(f"- {escape(item)}" for item in block.items)
    elif isinstance(block, ReportTable):
        lines = [map(escape, block.header), ["---"] * len(block.header)]
        yield "\n".join(map(markdown_row, [*lines, *(map(_cell, row) for row in block.cells)]))


def _cell(cell: Cell) -> str:
    text = f"**{escape(cell.text)}**" if cell.tone == "loss" else escape(cell.text)
    return f"{text} ({escape(cell.detail)})" if cell.detail else text
