"""A table of names and numbers as LaTeX and as Markdown. Whatever it holds stays text."""

import re

from rulkit.report.page import BEST, TIED, TextTable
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
    header = " & ".join(map(latex_text, table.header))
    rows = "".join(
        " & ".join([latex_text(name), *map(_latex_number, numbers)]) + " \\\\\n"
        for name, *numbers in table.rows
    )
    return rf"""\begin{{table*}}
\centering\footnotesize
\caption{{{latex_text(_caption(table))}}}
\label{{tab:{label}}}\smallskip
\resizebox{{\ifdim\width>\linewidth\linewidth\else\width\fi}}{{!}}{{%
\begin{{tabular}}{{l{"r" * (len(table.header) - 1)}}}
\toprule
{header} \\
\midrule
{rows}\bottomrule
\end{{tabular}}}}
\end{{table*}}
"""


def _latex_number(cell: str) -> str:
    number = latex_text(cell.rstrip(f"{BEST}{TIED} ").replace("-", "−"))
    if cell.endswith(BEST):
        return rf"\textbf{{{number}}}"
    # The mark hangs in the margin, so that the digits stay in line.
    return number + r"\rlap{$^\dagger$}" if cell.endswith(TIED) else number or "--"


def markdown(table: TextTable) -> str:
    """A pipe table, with its caption below."""
    header = list(map(markdown_text, table.header))
    rows = [[markdown_text(name), *map(_markdown_number, numbers)] for name, *numbers in table.rows]
    first, *others = (f"| {' | '.join(cells)} |" for cells in (header, *rows))
    rule = "|---" + "|--:" * (len(header) - 1) + "|"
    return "\n".join([first, rule, *others, "", markdown_text(_caption(table)), ""])


def _markdown_number(cell: str) -> str:
    number = markdown_text(cell.rstrip(f"{BEST} "))
    return f"**{number}**" if cell.endswith(BEST) else number or "–"


def _caption(table: TextTable) -> str:
    return f"{table.title}. {table.caption}".strip()
