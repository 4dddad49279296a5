"""Attributing a prediction to the grains, and the file that holds the result."""
