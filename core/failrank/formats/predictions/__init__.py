"""A model's saved predictions, in every form that users keep them in."""
