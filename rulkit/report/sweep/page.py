"""``summary.html``."""

from pathlib import Path

from rulkit.report import tables
from rulkit.report.page import TextTable, write_page
from rulkit.report.results import Results
from rulkit.report.sweep.summary import Summary
from rulkit.report.wording import SCORES


def write_summary_page(path: Path, summary: Summary) -> None:
    """Write one self-contained page."""
    write_page(
        path,
        "sweep.html",
        caveats=[],
        groups=summary.groups,
        sections=list(map(section, summary.shown)),
        missing=TextTable("Missing jobs", ["Folder", "Why"], list(summary.missing.items()), 2),
    )


def section(results: Results) -> dict[str, object]:
    """One table of results for a page: all its means, and the differences from the best."""
    others = [name for name in SCORES if name not in results.measures and results.has(name)]
    return {
        "means": tables.means(results, results.measures),
        "others": others and tables.means(results, others),
        "differences": tables.differences(results, results.measures[0]),
    }
