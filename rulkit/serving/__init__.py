"""A fitted method in service: checking its input, monitoring, saving and loading."""
