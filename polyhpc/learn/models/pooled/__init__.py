"""The `grain` models of several conditions or targets. Start reading at `trunk.PooledModel`."""
