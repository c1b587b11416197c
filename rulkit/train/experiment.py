"""One job: read, extract, evaluate, write."""

from pathlib import Path

from rulkit.devices import resolve_device
from rulkit.errors import InputError, check_count
from rulkit.evaluation.fitting import resuming
from rulkit.evaluation.metrics import add_capped
from rulkit.evaluation.pricing import price
from rulkit.files import cache_folder
from rulkit.report.run.page import per_bearing
from rulkit.report.tables import against_the_clock
from rulkit.report.terminal import print_lines, print_table
from rulkit.serving.model import Model
from rulkit.train import building, leaderboard, outputs
from rulkit.train.fits import FitFolder, dependencies
from rulkit.train.loading import Data

METHOD_SECTIONS = ("method", "model", "baselines", "methods")


def train(
    config: building.Config, folder: Path, resume: bool = False, sweeper: str | None = None
) -> float | None:
    """Run the job that a resolved config describes, and write its files into ``folder``.

    With ``resume``, nothing is run if ``folder`` holds this job's results already. ``sweeper``
    names the sweeper, such as Optuna, that proposed these settings. Return the method's mean
    validation error, if it has one.
    """
    check_count("seed", seed := config["seed"], least=0)
    device = resolve_device(config["device"])
    cache_dir = cache_folder(config["cache_dir"])
    features = building.features(config)
    costs = building.built("cost", {"_target_": "rulkit.evaluation.cost.Costs", **config["cost"]})
    is_leaderboard = "methods" in config
    entries = leaderboard.entries(config) if is_leaderboard else {}
    methods = [] if is_leaderboard else building.methods(config)
    data = Data(config, device, cache_dir)
    tables, tested = data.tables(features)
    of_methods = dependencies([config.get(key) for key in METHOD_SECTIONS])
    fits = FitFolder(cache_dir / "fits", device, seed, config["refit"], of_methods)
    yours = of_methods | dependencies(config["protocol"])
    record = outputs.record(config, device, tables + tested, yours) | {"sweeper": sweeper}
    if resume and not config["refit"] and (stored := outputs.finished(folder, record)):
        print(f"Already done: {folder}; refit=true runs it again")
        return stored["validation_error"]
    failed = sum(table.bearing.failed for table in tables)
    print(f"Bearings: {failed} failed, {len(tables) - failed} running")
    with resuming(fits):
        if is_leaderboard:
            result, faults = leaderboard.run(entries, data, features, fits, seed)
        else:
            result = data.evaluate(methods, tables, tested)
            faults = []
    fits.report_reuse()
    price(result, tables, costs)
    add_capped(result.outcomes, config["cap_s"])
    models = {
        label: Model.of(fit, features, data.source, result.final_tables)
        for label, fit in result.final.items()
    }
    # The job's own method comes before its baselines. A leaderboard has no one method to tune.
    own_means = {} if is_leaderboard else result.means().get(next(iter(result.seconds)), {})
    record["validation_error"] = error = own_means.get("validation_error")
    summary, faults = outputs.write(folder, result, models, record, faults)
    if not is_leaderboard:  # A leaderboard keeps its fits, for the day that a method joins it.
        fits.clear()
        table = per_bearing(result)
        print_table(table.title, table.header, table.rows, table.left)
        print_lines(*against_the_clock(summary.results[0]), "")
    summary.print()
    print_lines(f"Results are in {folder}")
    if faults:
        raise InputError(f"the results are written, but {'; '.join(faults)}")
    return error
