"""Ranking features: tensors in, tensors out."""

from rulkit.selection.rrelieff import rrelieff
from rulkit.selection.separability import analytic_gamma, separability

__all__ = ["analytic_gamma", "rrelieff", "separability"]
