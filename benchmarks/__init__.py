"""Timings are in ``speed``. Each script beside it is a study of accuracy that the manual cites."""
