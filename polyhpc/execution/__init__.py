"""Running items on Dask workers; start at `pool`. Nothing here knows what an item computes."""
