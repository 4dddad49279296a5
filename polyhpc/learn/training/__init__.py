"""Training a model, with checkpoints. Start reading at `train.train`."""
