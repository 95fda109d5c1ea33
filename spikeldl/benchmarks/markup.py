"""Keep any text as it is in Markdown and in LaTeX."""

import re
from collections.abc import Iterable

# Each match ends in a character to escape. These include what GitHub would turn into a link, a
# mention, an emoji or a formula. An underscore inside a word is no emphasis.
_MARKDOWN = re.compile(
    r"[\\`*\[\]<>|#&~!$@]|(?<![^\W_])_|_(?![^\W_])|:(?=[/a-z_+-]|\d+:(?!\d))|www\."
    r"|^[-+=]|^\d+[.)](?= |$)",
    re.IGNORECASE,
)
_LATEX_MATH = {"±": r"\pm", "↑": r"\uparrow", "↓": r"\downarrow", "→": r"\rightarrow"}
_LATEX_MATH |= {"×": r"\times", "µ": r"\mu", "−": "-", "·": r"\cdot", "°": r"^\circ"}
_LATEX = str.maketrans(
    {
        **{char: "\\" + char for char in "&%$#_{}"},
        # Braces keep a row's first character from being read as an argument of the \\ before it.
        **{char: "{" + char + "}" for char in "[]*"},
        **{char: f"${name}$" for char, name in _LATEX_MATH.items()},
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
    }
)


def one_line(text: str) -> str:
    """Replace line breaks and control characters with single spaces."""
    return " ".join("".join(char if char.isprintable() else " " for char in text).split())


def escape_markdown(text: str) -> str:
    return _MARKDOWN.sub(lambda found: f"{found[0][:-1]}\\{found[0][-1]}", one_line(text))


def escape_latex(text: str) -> str:
    return one_line(text).translate(_LATEX)


def markdown_row(escaped_cells: Iterable[str]) -> str:
    return f"| {' | '.join(escaped_cells)} |"
