"""Making images that a model gets wrong: transformations, fuzzing, DeepXplore and attacks."""
