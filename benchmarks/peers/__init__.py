"""The same work done by other means, to time ours against. More are in ``tests/oracles``."""
