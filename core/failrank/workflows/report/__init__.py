"""The report of how accurate a model is, and what is wrong with it."""
