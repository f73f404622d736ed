"""Two-dimensional maps of a pool."""
