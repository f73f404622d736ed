"""Metamorphic testing of a learning algorithm: `check_learner`."""
