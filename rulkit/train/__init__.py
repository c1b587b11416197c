"""The command ``python -m rulkit.train``: the only part of rulkit that knows Hydra."""
