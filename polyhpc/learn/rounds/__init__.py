"""A model that is trained in rounds as its labels come in. Only `training` needs torch."""
