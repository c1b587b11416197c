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


def main(arguments: list[str] | None = None) -> None:
    """Run the command with these arguments, or else with those of the process."""
    options = parser().parse_args(arguments)
    # Imported here, so that --help is quick.
    from rulkit.report.sweep.jobs import gather
    from rulkit.report.sweep.summary import Summary

    sweep = options.sweep.expanduser()
    output = (options.output or sweep).expanduser()
    with one_message():
        jobs, missing = gather(sweep)
        if not jobs:
            lines = [f"{sweep}: no finished job, which has a run.json, lies there", *missing]
            raise InputError("\n".join(map(printable, lines)))
        if options.ignore_code:
            for job in jobs:
                job.settings["code"] = ""
        summary = Summary(jobs, missing, options.measures, options.models)
        summary.write(output)
        summary.print()
        print(printable(f"Wrote summary.* and comparisons.* in {output}"))


if __name__ == "__main__":
    main()
