"""Compare the methods of one job or of many: in the terminal, CSV, Markdown, LaTeX and a page."""

import argparse
from pathlib import Path

from rulkit.errors import InputError, one_message
from rulkit.report.wording import SCORES, printable


def parser() -> argparse.ArgumentParser:
    """The command's options."""
    parser = argparse.ArgumentParser(prog="rulkit report", description=__doc__)
    add = parser.add_argument
    add("sweep", type=Path, metavar="SWEEP_DIR", help="a job's folder, or one that holds jobs")
    add(
        "--output",
        type=Path,
        metavar="DIR",
        help="for the summary.* and comparisons.* files; by default, SWEEP_DIR",
    )
    add(
        "--measures",
        nargs="+",
        choices=SCORES,
        metavar="NAME",
        help=f"the table's columns; the first gets a table of differences: {', '.join(SCORES)}",
    )
    add(
        "--models",
        nargs="+",
        metavar="NAME",
        help="the table's rows, as metrics.csv names them; the correction counts only their pairs",
    )
    add(
        "--ignore-code",
        action="store_true",
        help="average seeds although the code changed between them, if no result depends on that",
    )
    return parser


def _report(options: argparse.Namespace) -> None:
    # Imported here, so that --help is quick.
    from rulkit.report.sweep.jobs import gather
    from rulkit.report.sweep.page import write_summary_page
    from rulkit.report.sweep.summary import Summary

    sweep = options.sweep.expanduser()
    output = (options.output or sweep).expanduser()
    jobs, missing = gather(sweep)
    absences = [printable(f"Missing: {name}, {why}") for name, why in missing.items()]
    if not jobs:
        raise InputError("\n".join([f"{sweep}: no finished job, which has a run.json", *absences]))
    if output.is_file():
        raise InputError(f"{output}: is a file; name a folder")
    if options.ignore_code:
        for job in jobs:
            job.code = ""
    summary = Summary(jobs, missing, options.measures, options.models)
    summary.write(output)
    write_summary_page(output / "summary.html", summary)
    summary.print()
    if len(summary.shown) > 1 and any(job.is_partial for job in jobs):
        print(
            "Jobs that answer different snapshots have different tables. "
            "+experiment=leaderboard scores all on the same snapshots."
        )
    written = f"Wrote summary.html, and summary and comparisons as .csv, .md and .tex, in {output}"
    print(*absences, printable(written), sep="\n")


def main(arguments: list[str] | None = None) -> None:
    """Run the command with these arguments, or else with those of the process."""
    options = parser().parse_args(arguments)
    with one_message():
        _report(options)


if __name__ == "__main__":
    main()
