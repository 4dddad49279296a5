"""Training data: samples from a store, graphs as tensors, and the split into parts."""
