"""Whole recipes, from feature tables to predictions."""

from rulkit.methods.base import Method, Prediction
from rulkit.methods.clock import Clock
from rulkit.methods.forecast import Forecast
from rulkit.methods.health_states import HealthStates
from rulkit.methods.life_fraction import LifeFraction

__all__ = ["Clock", "Forecast", "HealthStates", "LifeFraction", "Method", "Prediction"]
