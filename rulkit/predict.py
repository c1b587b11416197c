"""Say what condition each bearing is in, what to do about it, and how long it has left."""

import argparse
import atexit
import gc
import logging
import re
import sys
from contextlib import ExitStack, suppress
from dataclasses import replace
from datetime import datetime, time, timedelta
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rulkit.errors import InputError, one_message, positive_number
from rulkit.files import cache_folder, replacing
from rulkit.progress import Once
from rulkit.report.wording import printable

if TYPE_CHECKING:
    from rulkit.core import Source
    from rulkit.serving.fleet import Fleet
    from rulkit.serving.model import Model

# The exit statuses. A wrong option gives 2.
UNREADABLE = 1
NEW_ALARM = 3
READER_OPTIONS = (
    "bearings", "sample_rate", "interval_s", "columns", "operating", "unit", "scale",
    "pattern", "decimal", "day_first", "time_format", "description",
)  # fmt: skip
SPAN = re.compile(r"([\d.]+) *(s|min|h|d|w|y)(ours?|ays?|eeks?|ears?)?", re.IGNORECASE)
SECONDS = {"s": 1, "min": 60, "h": 3600, "d": 86400, "w": 7 * 86400, "y": 365.25 * 86400}


def _positive(text: str) -> float:
    with suppress(ValueError):
        return positive_number("", float(text))
    raise argparse.ArgumentTypeError(f"{text}: expected a positive number")


def _duration_s(text: str) -> float:
    """Read a running time, which needs its unit.

    >>> _duration_s("2 h"), _duration_s("1.5d")
    (7200.0, 129600.0)
    """
    if not (found := SPAN.fullmatch(text)):
        raise argparse.ArgumentTypeError(f"{text}: expected a time such as 20000h, 400d or 3y")
    return _positive(found[1]) * SECONDS[found[2].lower()]


def _moment(text: str) -> datetime:
    try:
        return datetime.fromisoformat(text.strip())
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text}: expected a date such as 2024-03-01") from None


def _next_stop(text: str) -> datetime | timedelta:
    return timedelta(seconds=_duration_s(text)) if SPAN.fullmatch(text) else _moment(text)


def _as_of(text: str) -> datetime | str:
    """A day without a time counts whole."""
    if text.lower() == "newest":
        return "newest"
    moment = _moment(text)
    return moment if ":" in text else datetime.combine(moment, time(23, 59, 59))


def _path(text: str) -> Path:
    return Path(text).expanduser()


def parser() -> argparse.ArgumentParser:
    """Return the parser of the command's options."""
    parser = argparse.ArgumentParser(prog="rulkit predict", description=__doc__)
    add = parser.add_argument
    add("model", nargs="?", default="builtin", help="a run's model.safetensors; by default builtin")
    add("root", type=_path, metavar="data", help="a folder of recordings, or a table of trends")
    add(
        "--trust",
        nargs="+",
        action="extend",
        default=[],
        metavar="NAME",
        help="your classes in the model",
    )
    add(
        "--alarm-at",
        type=_positive,
        metavar="TIMES",
        help="the multiple of the baseline that alarms",
    )
    add("--device", default="auto", help="auto, cpu, cuda or cuda:N")
    add("--cache-dir", help="where the features of snapshots are cached")

    add = parser.add_argument_group("results").add_argument
    add("--output", type=_path, metavar="ROWS.csv", help="a row per reading")
    add(
        "--summary",
        type=_path,
        action="append",
        default=[],
        metavar="FLEET.csv",
        help="a row per bearing, as .csv or .json; may be repeated",
    )
    add("--page", type=_path, metavar="FILE.html", help="by default, beside the output or summary")
    add(
        "--next-stop",
        type=_next_stop,
        metavar="DATE",
        help="or 14d: gives the chance of failing first",
    )
    add("--as-of", type=_as_of, metavar="DATE", help="judge at this date, or at the 'newest' data")
    add("--since", type=_path, metavar="FILE", help="a summary to compare with, not the last run")
    add(
        "--fail-on-alarm",
        action="store_true",
        help=f"exit with {NEW_ALARM} on a new alarm or 'replace now'",
    )
    add = parser.add_mutually_exclusive_group().add_argument
    add(
        "--store",
        type=_path,
        metavar="FILE.db",
        help="remembers exports; by default, beside the summary",
    )
    add("--no-store", action="store_true", help="judge this export alone")

    add = parser.add_argument_group(
        "bearings", "These hold where runs.csv does not say."
    ).add_argument
    add("--condition", help="the operating condition")
    add("--shaft-rpm", type=_positive, metavar="RPM")
    add(
        "--geometry",
        nargs="+",
        type=float,
        metavar="N",
        help="ball count, ball diameter, pitch diameter, contact angle",
    )
    add(
        "--fault-orders",
        nargs=4,
        type=_positive,
        metavar=("BPFO", "BPFI", "FTF", "BSF"),
        help="as multiples of the shaft rate, in place of the geometry",
    )
    add("--machine-group", type=int, choices=[1, 2], help="of ISO 20816-3: 1 is over 300 kW")
    add("--mounting", type=str.lower, choices=["rigid", "flexible"])
    add(
        "--expected-life",
        dest="expected_life_s",
        type=_duration_s,
        metavar="TIME",
        help="in running time: 20000h, 3y",
    )
    for limit in "--stopped-below", "--watch-above", "--alarm-above":
        add(limit, metavar="LEVEL", help="your own limit, such as 4.5mm/s")

    add = parser.add_argument_group("reader", "As in training, unless given.").add_argument
    add("--description", metavar="FILE.toml", help="by default, the one that lies with the data")
    add("--data", metavar="READER", help="folder, table, pronostia, xjtu, or a trusted class")
    add("--bearings", nargs="+", metavar="NAME")
    add("--sample-rate", type=_positive, metavar="HZ")
    add("--interval-s", type=_positive, metavar="SECONDS")
    add("--columns", nargs="+", type=lambda text: int(text) if text.isdecimal() else text)
    add("--operating", nargs="+", metavar="COLUMN", help="speed, load and the like")
    add("--unit", help="of vibration that states none, such as g, m/s2 or mm/s")
    add("--scale", type=_positive, help="multiplies every sample")
    add("--pattern", help="picks the snapshot files")
    add("--decimal", choices=["point", "comma"])
    add("--day-first", action=argparse.BooleanOptionalAction)
    add("--time-format", metavar="STRPTIME")
    return parser


def _source(options: argparse.Namespace, model: "Model") -> tuple["Source", dict[str, Any]]:
    """Return the source, and the facts to set on its bearings if it takes no description."""
    from rulkit.data import Folder, Table
    from rulkit.data.description import FACTS, Description, stated_for
    from rulkit.serving.facts import bearing_fields

    given = {key: value for key in READER_OPTIONS if (value := getattr(options, key)) is not None}
    source = model.source(options.root, options.data, cache_folder(options.cache_dir), **given)
    facts: dict[str, Any] = {name: getattr(options, name, None) for name in FACTS}
    known = bearing_fields(facts)
    if not isinstance(source, Table | Folder):
        return source, known
    return replace(source, description=Description(**facts).over(stated_for(source))), {}


def _name_defaults(options: argparse.Namespace) -> None:
    """Name the page after the output or else the summary, and the store after the summary."""
    tables = [path for path in (options.output, *options.summary) if path and path.name]
    if tables and not options.page:
        options.page = tables[0].with_suffix(".html")
    if options.summary and not (options.store or options.no_store):
        options.store = options.summary[0].parent / f"{options.summary[0].stem}.db"


def _model(options: argparse.Namespace) -> "Model":
    from rulkit.methods import Forecast
    from rulkit.serving.model import Model

    model = Model.load(options.model, options.device, options.trust)
    if not options.alarm_at:
        return model
    if not isinstance(model.method, Forecast):
        raise InputError(
            f"--alarm-at is for the forecaster, and this model is {model.method.label}"
        )
    return replace(model, method=model.method.with_alarm_at(options.alarm_at))


class _Warnings(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return f"warning: {printable(record.getMessage())}"


def _run(options: argparse.Namespace, on_success: ExitStack) -> "Fleet":
    """Survey the fleet, and write the results. They get their names when ``on_success`` closes."""
    from rulkit.report.fleet.page import write_fleet_page
    from rulkit.report.fleet.summary import last_summary, read_summary, write_summary
    from rulkit.report.spreadsheet import column_writer
    from rulkit.serving.fleet import open_store, survey
    from rulkit.serving.fleet.survey import is_another_day

    model = _model(options)
    source, known = _source(options, model)
    store = on_success.enter_context(open_store(options.store, is_another_day(options.as_of)))
    # The file is opened with the first rows, so that a run without any leaves the old one.
    writer = cache(lambda: on_success.enter_context(column_writer(options.output)))
    fleet = survey(
        model,
        source,
        as_of=options.as_of,
        next_stop=options.next_stop,
        previous=read_summary(options.since)
        if options.since
        else last_summary(options.summary, store),
        known=known,
        cache_dir=cache_folder(options.cache_dir),
        store=store,
        on_rows=options.output and (lambda outcome: writer()(outcome.columns())),
    )
    if options.page:
        write_fleet_page(options.page, fleet)
    for path in options.summary:
        write_summary(on_success.enter_context(replacing(path)), fleet, path.suffix)
    return fleet


def predict(options: argparse.Namespace) -> int:
    """Write what was asked for, and return the exit status.

    The summaries and then the store change last, so that a run that fails uses up no news.
    """
    from rulkit.report.fleet.targets import check_targets
    from rulkit.report.fleet.terminal import print_fleet

    _name_defaults(options)
    targets = list(filter(None, [options.output, *options.summary, options.page, options.store]))
    check_targets(targets, options.summary, options.store, options.root, _path(options.model))
    with ExitStack() as on_success:
        fleet = _run(options, on_success)
        print_fleet(fleet)
        if results := [str(path) for path in targets if path != options.store]:
            print("Results:", printable(", ".join(results)))
        sys.stdout.flush()
    errors = dict.fromkeys([*fleet.failures.values(), *fleet.event_faults])
    for message in errors:
        print(f"error: {printable(message)}", file=sys.stderr)
    if options.fail_on_alarm and fleet.new_alarms:
        return NEW_ALARM
    return UNREADABLE if errors else 0


def main(arguments: list[str] | None = None) -> None:
    """Run the command with these arguments, or with the program's, and exit."""
    options = parser().parse_intermixed_args(arguments)
    gc.set_threshold(100_000)  # Frequent collections over PyTorch's objects cost 5% of a daily job.
    atexit.register(gc.freeze)  # The collections at exit would take over half a second more.
    handler = logging.StreamHandler()
    handler.setFormatter(_Warnings())
    handler.addFilter(Once())
    logging.basicConfig(handlers=[handler])
    with one_message():
        sys.exit(predict(options))


if __name__ == "__main__":
    main()
