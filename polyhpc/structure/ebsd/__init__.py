"""From the points of an EBSD map to its grains. `formats` has the readers of the files."""
