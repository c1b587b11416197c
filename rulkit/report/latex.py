"""A table for a paper."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from rulkit.files import replacing
from rulkit.report.wording import printable

SPELLINGS = str.maketrans(
    {char: f"\\{char}" for char in "&%$#_{}"}
    | {char: f"{{{char}}}" for char in "[]*`"}  # These would join a preceding \\, ! or ?.
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"$\pm$",
        "²": r"$^2$",
        "α": r"$\alpha$",
        "λ": r"$\lambda$",
    }
)


def escaped(text: str) -> str:
    r"""Make LaTeX print text as it is.

    >>> print(escaped(r"50% a_b \x --y"))
    50\% a\_b \textbackslash{}x -{}-y
    """
    return re.sub("-(?=-)", "-{}", printable(text).translate(SPELLINGS))


def write_table(
    path: Path, header: Sequence[str], rows: Iterable[Sequence[str]], left: int, caption: str
) -> None:
    """Write a float for ``\\input``. The first ``left`` columns are words, the others numbers."""

    def line(cells: Sequence[str]) -> str:
        numbers = (escaped(cell).replace("-", "$-$") for cell in cells[left:])
        return " & ".join([*map(escaped, cells[:left]), *numbers]) + r" \\"

    lines = [
        r"% Needs \usepackage{booktabs,graphicx}.",
        r"\begin{table*}",
        r"\centering\footnotesize",
        rf"\caption{{{escaped(caption)}}}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{'l' * left}{'r' * (len(header) - left)}}}",
        *(r"\toprule", line(header), r"\midrule", *map(line, rows), r"\bottomrule"),
        r"\end{tabular}}",
        r"\end{table*}",
    ]
    with replacing(path) as scratch:
        scratch.write_text("\n".join(lines) + "\n", "utf-8")
