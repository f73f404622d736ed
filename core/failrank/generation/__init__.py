"""Making images that a model gets wrong: transformations, DeepXplore and attacks."""
