"""The formulas, written once for every back end."""
