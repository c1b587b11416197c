"""Score predictions from elsewhere with rulkit's metrics, and add them to a run's table."""

import argparse
from pathlib import Path

from rulkit.errors import one_message

DECIMAL_MARKS = {"point": ".", "comma": ","}


def parser() -> argparse.ArgumentParser:
    """The command's options."""
    parser = argparse.ArgumentParser(prog="rulkit score", description=__doc__)
    add = parser.add_argument
    add("run", type=Path, metavar="RUN_DIR", help="the folder of a leaderboard or another job")
    add(
        "file",
        type=Path,
        metavar="FILE.csv",
        help="a row per snapshot: bearing, age_s, and life_fraction or rul_s; optionally "
        "rul_low_s and rul_high_s (a 90%% interval) and alarm",
    )
    add("--name", help="the row's name; by default, the file's model column or its name")
    add(
        "--allow-missing",
        action="store_true",
        help="score the clock's answer for the bearings and snapshots that the file skips",
    )
    add("--decimal", choices=DECIMAL_MARKS, help="the decimal mark, if it is ambiguous")
    return parser


def main(arguments: list[str] | None = None) -> None:
    """Run the command with these arguments, or else with those of the process."""
    options = parser().parse_args(arguments)
    with one_message():
        from rulkit.report.outside import add_outside  # So that --help is quick.

        run = options.run.expanduser()
        file = options.file.expanduser()
        decimal = DECIMAL_MARKS.get(options.decimal)
        add_outside(run, file, options.name, options.allow_missing, decimal).print()
        print(f"Updated summary.* and comparisons.* in {run}")


if __name__ == "__main__":
    main()
