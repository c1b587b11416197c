"""Run the main job and judge a plant, both on simulated bearings."""

import argparse
from pathlib import Path

from rulkit.errors import one_message


def _new_folder() -> Path:
    """Name a folder that does not exist yet, so that the demo overwrites nothing."""
    folder = Path("outputs/demo")
    number = 1
    while folder.exists():
        number += 1
        folder = Path(f"outputs/demo-{number}")
    return folder


def main(arguments: list[str] | None = None) -> None:
    """Run ``rulkit demo``."""
    parser = argparse.ArgumentParser(prog="rulkit demo", description=__doc__)
    parser.parse_args(arguments)

    # Imported here, so that --help answers without loading PyTorch.
    from rulkit import predict
    from rulkit.data import write_plant
    from rulkit.train import __main__ as train

    folder = _new_folder()
    job = ["+experiment=elm_grid", f"hydra.run.dir={(folder / 'elm_grid').as_posix()}"]
    print("$ rulkit train", *job, flush=True)
    train.main(job)

    plant = folder / "plant"
    with one_message():
        write_plant(plant)
    job = [str(plant), "--summary", str(folder / "fleet.csv"), "--next-stop", "14d"]
    print("\n$ rulkit predict", *job, flush=True)
    predict.main(job)
