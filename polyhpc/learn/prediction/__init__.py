"""Predicting with a trained model: λeff, its 90% interval, and flags for unfamiliar cases."""
