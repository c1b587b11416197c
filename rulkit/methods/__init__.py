"""Whole recipes, from feature tables to predictions."""

from rulkit.core import Method, Prediction, clone, rul_from_fraction
from rulkit.methods.clock import Clock, PooledClock
from rulkit.methods.estimator import Estimator
from rulkit.methods.forecast import Forecast
from rulkit.methods.health_states import HealthStates
from rulkit.methods.life_fraction import LifeFraction
from rulkit.methods.neural import Neural
from rulkit.methods.threshold import Threshold

__all__ = [
    "Clock",
    "Estimator",
    "Forecast",
    "HealthStates",
    "LifeFraction",
    "Method",
    "Neural",
    "PooledClock",
    "Prediction",
    "Threshold",
    "clone",
    "rul_from_fraction",
]
