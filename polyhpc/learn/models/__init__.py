"""The networks, and the mean-field solve that the default one corrects. Start at `base.Model`."""
