"""A campaign with a `learn` section: it solves and trains in rounds, until the model is good."""
