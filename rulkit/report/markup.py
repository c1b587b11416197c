"""A table as LaTeX and as Markdown. Whatever it holds stays text."""

import re
from collections.abc import Sequence

from rulkit.report.page import TextTable
from rulkit.report.wording import printable

PREAMBLE = r"% Needs \usepackage{booktabs,graphicx}."
GREEK = (
    "α alpha, β beta, γ gamma, δ delta, ε epsilon, η eta, θ theta, κ kappa, λ lambda, μ mu, "
    "ν nu, π pi, ρ rho, σ sigma, τ tau, φ phi, χ chi, ψ psi, ω omega, Δ Delta, Σ Sigma, Ω Omega"
)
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
    }
    | {letter: f"$\\{name}$" for letter, name in map(str.split, GREEK.split(", "))}
    | {"±": r"$\pm$", "²": "$^2$", "−": "$-$"}
    | {"↑": r"$\uparrow$", "↓": r"$\downarrow$", "†": r"$^\dagger$", "‡": r"$^\ddagger$"}
)


def latex_text(text: str) -> str:
    r"""Make LaTeX print text as it is.

    >>> print(latex_text(r"50% a_b \x --y"))
    50\% a\_b \textbackslash{}x -{}-y
    """
    return re.sub("-(?=-)", "-{}", printable(text).translate(SPELLINGS))


def markdown_text(text: str) -> str:
    r"""Make Markdown print text as it is.

    >>> print(markdown_text("a|b *c* <d> snake_case _e_"))
    a\|b \*c\* &lt;d> snake_case \_e\_
    """
    special = r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\."
    return re.sub(special, r"\\\g<0>", printable(text)).replace("&", "&amp;").replace("<", "&lt;")


def latex(table: TextTable, label: str) -> str:
    r"""A float for ``\input``, which ``\ref{tab:LABEL}`` cites."""

    def cell(text: str, row: int, column: int) -> str:
        if column < table.left or row < 0:
            return latex_text(text)
        # A mark hangs in the margin, so that the digits stay in line.
        number = latex_text(text.removesuffix("†").replace("-", "−"))
        number = rf"\textbf{{{number}}}" if (row, column) in table.bold else number
        return number + r"\rlap{$^\dagger$}" if text.endswith("†") else number or "--"

    header, *rows = (
        " & ".join(cell(text, row, column) for column, text in enumerate(cells)) + r" \\"
        for row, cells in enumerate([table.header, *table.rows], -1)
    )
    lines = [
        r"\begin{table*}",
        r"\centering\footnotesize",
        rf"\caption{{{latex_text(_caption(table))}}}",
        rf"\label{{tab:{label}}}\smallskip",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{'l' * table.left}{'r' * (len(table.header) - table.left)}}}",
        r"\toprule",
        header,
        r"\midrule",
        *rows,
        r"\bottomrule",
        r"\end{tabular}}",
        r"\end{table*}",
    ]
    return "\n".join(lines) + "\n"


def markdown(table: TextTable) -> str:
    """A pipe table, with its caption below."""

    def line(cells: Sequence[str], row: int = -1) -> str:
        texts = [markdown_text(text) or "–" for text in cells]
        marked = (f"**{t}**" if (row, c) in table.bold else t for c, t in enumerate(texts))
        return f"| {' | '.join(marked)} |"

    rule = "|---" * table.left + "|--:" * (len(table.header) - table.left) + "|"
    rows = [line(cells, row) for row, cells in enumerate(table.rows)]
    return "\n".join([line(table.header), rule, *rows, "", markdown_text(_caption(table))]) + "\n"


def _caption(table: TextTable) -> str:
    return f"{table.title}. {table.caption}".strip()
