"""Timings. Each module yields its work from ``cases(device)``, for ``python -m benchmarks``."""
