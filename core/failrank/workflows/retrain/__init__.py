"""Rounds of retraining, real and simulated, and the model versions that they leave."""
