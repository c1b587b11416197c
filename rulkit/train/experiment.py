"""One job: read, extract, evaluate, write."""

from pathlib import Path

from rulkit.core.digests import code_digest
from rulkit.devices import resolve_device
from rulkit.errors import InputError
from rulkit.evaluation.fitting import resuming
from rulkit.evaluation.pricing import price
from rulkit.evaluation.results import Evaluation
from rulkit.files import cache_folder
from rulkit.report.terminal import print_run
from rulkit.report.wording import printable
from rulkit.serving.model import Model
from rulkit.train import building, leaderboard, outputs
from rulkit.train.fits import FitFolder
from rulkit.train.loading import Data


def train(config: building.Config, folder: Path, resume: bool = False) -> Evaluation | None:
    """Run the job that a resolved config describes, and write its files into ``folder``.

    With ``resume``, return None at once if ``folder`` holds this job's results for these data.
    """
    device, cache_dir = resolve_device(config["device"]), cache_folder(config["cache_dir"])
    features, costs, seed = building.features(config), building.costs(config), building.seed(config)
    entries = leaderboard.entries(config) if "methods" in config else None
    methods = building.methods(config) if entries is None else []
    data = Data(config, device, cache_dir)
    tables, tested, evaluate = data.task(features)
    code = code_digest(*building.targets(config))
    record = outputs.record(config, device, [*tables, *tested], code)
    if resume and outputs.is_finished(folder, record):
        print(f"Already done: {folder}")
        return None
    failed = sum(table.bearing.failed for table in tables)
    print(f"Bearings: {failed} failed, {len(tables) - failed} running")
    fits = FitFolder(cache_dir / "fits", device, seed)
    faults: list[str] = []
    with resuming(fits):
        if entries is None:
            result = evaluate(methods)
        else:
            result, faults = leaderboard.run(entries, data, features, seed)
    price(result, tables, costs)
    models = {
        label: Model.of(fit, features, data.source, result.final_tables)
        for label, fit in result.final.items()
    }
    summary, faults = outputs.write(folder, result, models, record, faults)
    if entries is None:
        fits.clear()  # A leaderboard keeps its fits, for the day that another method joins it.
        print_run(result, folder, simulated=record["simulated"])
    elif summary:
        summary.print()
        print(printable(f"Results are in {folder}"))
    if faults:
        raise InputError(f"the results are written, but {'; '.join(faults)}")
    return result
