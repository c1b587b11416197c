"""Independent versions of our numerical code, which tests compare with and benchmarks time."""
