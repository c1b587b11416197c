"""Runs -> feature tables, in bounded batches, through a cache."""

from rulkit.extraction.end_of_life import cut_at_20g
from rulkit.extraction.feature_set import Features, FeatureSet
from rulkit.extraction.spectra import LogSpectrum, RawSnapshots
from rulkit.extraction.stream import extract, extract_each, extraction_key

__all__ = [
    "FeatureSet",
    "Features",
    "LogSpectrum",
    "RawSnapshots",
    "cut_at_20g",
    "extract",
    "extract_each",
    "extraction_key",
]
