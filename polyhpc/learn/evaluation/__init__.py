"""The errors of a trained model, compared with those of simple baselines."""
