"""Protocols, which say who trains and who is tested, and metrics."""
