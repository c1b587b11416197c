"""Hydra configs, installed as ``rulkit.conf``."""
