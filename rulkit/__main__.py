"""Remaining-useful-life prediction for rolling bearings."""

import argparse
from importlib import import_module
from importlib.metadata import version

COMMANDS = {
    "demo": ("rulkit.demo", "run the main job and judge a plant, both on simulated bearings"),
    "inspect": ("rulkit.inspect", "show how your files are understood"),
    "predict": ("rulkit.predict", "say which bearing is failing, how, and how long it has left"),
    "train": ("rulkit.train.__main__", "train and score a method; takes Hydra's overrides"),
    "score": ("rulkit.score", "score predictions that were made elsewhere"),
    "report": ("rulkit.report.__main__", "compare the methods of one job or of a sweep"),
}
"""Each command's module and its purpose. Only the chosen module is imported, which is quick."""


def main(arguments: list[str] | None = None) -> None:
    """Run the ``rulkit`` command."""
    parser = argparse.ArgumentParser(
        prog="rulkit",
        description=__doc__,
        epilog="\n".join(f"  {name:9}{purpose}" for name, (_, purpose) in COMMANDS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"rulkit {version('rulkit')}")
    parser.add_argument("command", choices=COMMANDS, metavar="COMMAND", help="one of those below")
    parser.add_argument("rest", nargs=argparse.REMAINDER, help="see rulkit COMMAND --help")
    options = parser.parse_args(arguments)
    module, _ = COMMANDS[options.command]
    import_module(module).main(options.rest)


if __name__ == "__main__":
    main()
