"""Running many cases into a store."""
